"""From any polygon layer, a selection or a memory layer too, to a file for the engine."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsRectangle,
    QgsVectorFileWriter,
)


def read_features(
    source: QgsProcessingFeatureSource,
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
    points: bool = False,
) -> list[QgsFeature]:
    """Return a source's polygons, or with `points` those too, where the map shows them in `crs`."""
    request = QgsFeatureRequest()
    request.setDestinationCrs(crs, context.transformContext())
    # The engine repairs invalid polygons.
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    polygons = sorted(source.getFeatures(request, unchecked), key=QgsFeature.id)
    # QGIS hands over a damaged geometry, or one that it cannot transform, as none.
    lost = [polygon.id() for polygon in polygons if polygon.geometry().isEmpty()]
    if lost:
        raise QgsProcessingException(
            f"{source.sourceName()} has no usable geometry for {len(lost)} of its features, first "
            f'for feature {lost[0]}: check the file and its CRS, or run "Remove null geometries".'
        )
    name, kinds = source.sourceName(), {polygon.geometry().type() for polygon in polygons}
    wanted = "polygons or points" if points else "polygons"
    if kinds - {Qgis.GeometryType.Polygon, *([Qgis.GeometryType.Point] if points else [])}:
        raise QgsProcessingException(
            f"{name} has {'lines' if points else 'points or lines'}: give {wanted}."
        )
    if not polygons:
        raise QgsProcessingException(f"{name} has no {wanted}, or none is selected.")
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
    """Write geometries as `write_features` does."""
    features = [QgsFeature() for _ in polygons]
    for feature, polygon in zip(features, polygons):
        feature.setGeometry(polygon)
    return write_features(features, crs, path, context)


def write_features(
    features: list[QgsFeature],
    crs: QgsCoordinateReferenceSystem,
    path: Path,
    context: QgsProcessingContext,
) -> Path:
    """Write a GeoPackage of flat, straight-sided shapes with their fields; return its path."""
    for feature in features:
        is_point = feature.geometry().type() == Qgis.GeometryType.Point
        kind = Qgis.WkbType.MultiPoint if is_point else Qgis.WkbType.MultiPolygon
        feature.setGeometry(feature.geometry().coerceToType(kind)[0])
    kind = Qgis.WkbType.Unknown
    options = QgsVectorFileWriter.SaveVectorOptions()
    # The usual names may be those of fields, and a merged layer's "fid" repeats.
    options.layerOptions = ["FID=rsisod_fid", "GEOMETRY_NAME=rsisod_geometry"]
    writer = QgsVectorFileWriter.create(
        str(path), features[0].fields(), kind, crs, context.transformContext(), options
    )
    for feature in features:
        if not writer.addFeature(feature):
            raise QgsProcessingException(f"Cannot write {path}: {writer.errorMessage()}")
    return path
