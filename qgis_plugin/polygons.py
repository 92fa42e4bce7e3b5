"""From any polygon layer, a selection or a memory layer too, to a file for the engine."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsRectangle,
    QgsVectorFileWriter,
)


def read_polygons(
    source: QgsProcessingFeatureSource,
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
) -> list[QgsGeometry]:
    """Return a source's polygons in `crs`, where the map shows them."""
    request = QgsFeatureRequest().setNoAttributes()
    request.setDestinationCrs(crs, context.transformContext())
    # The engine repairs invalid polygons.
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    features = source.getFeatures(request, unchecked)
    polygons = [feature.geometry() for feature in features if not feature.geometry().isEmpty()]
    if any(polygon.type() != Qgis.GeometryType.Polygon for polygon in polygons):
        raise QgsProcessingException(f"{source.sourceName()} has points or lines: give polygons.")
    if not polygons:
        raise QgsProcessingException(f"{source.sourceName()} has no polygons, or none is selected.")
    return polygons


def clip(polygons: list[QgsGeometry], extent: QgsGeometry) -> list[QgsGeometry]:
    """Return the parts of the polygons that lie in the extent."""
    overlaps = (polygon.makeValid().intersection(extent) for polygon in polygons)
    parts = [part for each in overlaps for part in each.asGeometryCollection() if part.area() > 0]
    if not parts:
        raise QgsProcessingException("The extent misses the area of interest: clear one of them.")
    return parts


def bounds_of(polygons: list[QgsGeometry]) -> QgsRectangle | None:
    """Return the box around the polygons, or None if there are none."""
    return QgsGeometry.collectGeometry(polygons).boundingBox() if polygons else None


def write_polygons(
    polygons: list[QgsGeometry],
    crs: QgsCoordinateReferenceSystem,
    path: Path,
    context: QgsProcessingContext,
) -> Path:
    """Write a GeoPackage of flat, straight-sided polygons, and return its path."""
    kind = Qgis.WkbType.MultiPolygon
    options = QgsVectorFileWriter.SaveVectorOptions()
    writer = QgsVectorFileWriter.create(
        str(path), QgsFields(), kind, crs, context.transformContext(), options
    )
    for polygon in polygons:
        feature = QgsFeature()
        feature.setGeometry(polygon.coerceToType(kind)[0])
        if not writer.addFeature(feature):
            raise QgsProcessingException(f"Cannot write {path}: {writer.errorMessage()}")
    return path
