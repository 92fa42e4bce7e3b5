"""Keeping the measures of a layer of objects right while any tool of QGIS edits it.

Each measure becomes a default value that QGIS applies on update, so it changes within the edit's
own undo step. That cannot wait for the engine, so its rules are repeated here, and a test holds
the two together.
"""

from __future__ import annotations

import math
from functools import lru_cache

from qgis.core import (
    Qgis,
    QgsDefaultValue,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
    qgsfunction,
)
from qgis.PyQt.QtGui import QTransform

from .ground import ground_axes, is_on_earth

MEASURES = ("area_m2", "perim_m", "length_m", "width_m", "bearing")
PIXEL_MEASURES = ("area_px", "perim_px", "length_px", "width_px")
SYMMETRIC = "aircraft"  # The class that is measured along its axis of symmetry.
# Where the project is opened without the plugin, the column keeps its value.
DEFAULT = """coalesce(eval('rsisod_measure(''{0}'')'), "{0}")"""


def holds_objects(layer: object) -> bool:
    """Tell whether a layer has the polygons and the measures that the engine writes."""
    return (
        isinstance(layer, QgsVectorLayer)
        and layer.geometryType() == Qgis.GeometryType.Polygon
        and set(MEASURES) <= set(layer.fields().names())
    )


def keep_measured(layer: QgsVectorLayer) -> None:
    """Have QGIS fill the measures of each new or changed polygon, unless a user's rule does."""
    for name in (*MEASURES, *PIXEL_MEASURES):
        index = layer.fields().indexOf(name)
        if index >= 0 and not layer.defaultValueDefinition(index).isValid():
            layer.setFieldSplitPolicy(index, Qgis.FieldDomainSplitPolicy.DefaultValue)
            layer.setDefaultValueDefinition(index, QgsDefaultValue(DEFAULT.format(name), True))


@qgsfunction(group="rsisod", register=False, usesgeometry=True)
def rsisod_measure(
    column: str, feature: QgsFeature, parent: object, context: QgsExpressionContext
) -> float | None:
    """Returns a measure of the polygon as rsisod writes it, such as rsisod_measure('area_m2')."""
    layer = QgsProject.instance().mapLayer(context.variable("layer_id"))
    polygon = feature.geometry()
    if not polygon.area() > 0:
        return None
    in_pixels = column in PIXEL_MEASURES
    if is_on_earth(layer.crs()) and not in_pixels:
        axes = ground_axes(polygon, layer.crs())
    else:
        scale = _plane_scale(layer, in_pixels) or (1 if column == "bearing" else None)
        if scale is None:
            return None
        axes = (scale, 0, 0, scale)
    symmetric = "class" in feature.fields().names() and feature["class"] == SYMMETRIC
    values = _measure(bytes(polygon.asWkb()), axes, symmetric)
    return values[(PIXEL_MEASURES if in_pixels else MEASURES).index(column)]


def _plane_scale(layer: QgsVectorLayer, in_pixels: bool) -> float | None:
    """Return the metres or pixels in a map unit off the Earth, as the saved objects show them."""
    area = "area_px" if in_pixels else "area_m2"
    request = QgsFeatureRequest().setFilterExpression(f"{area} > 0 AND area($geometry) > 0")
    for saved in layer.dataProvider().getFeatures(request.setLimit(1)):
        return math.sqrt(saved[area] / saved.geometry().area())
    return 1 if in_pixels else None


@lru_cache(maxsize=4)  # QGIS asks for one column at a time.
def _measure(wkb: bytes, axes: tuple[float, ...], symmetric: bool) -> tuple[float, ...]:
    flat = QgsGeometry()
    flat.fromWkb(wkb)
    flat.convertToStraightSegment()
    centre = flat.centroid().asPoint()
    flat.translate(-centre.x(), -centre.y())
    flat.transform(QTransform(*axes, 0, 0))
    bearing = _axis_of_symmetry(flat) if symmetric else _long_side(flat)
    upright = QgsGeometry(flat)
    upright.transform(QTransform().rotate(bearing))
    box = upright.boundingBox()
    return flat.area(), flat.length(), box.height(), box.width(), round(bearing % 180, 2) % 180


def _long_side(flat: QgsGeometry) -> float:
    """Return the bearing of the smallest rectangle's long side."""
    a, b, c, *_ = flat.orientedMinimumBoundingBox()[0].asPolygon()[0]
    return a.azimuth(b) if a.distance(b) >= b.distance(c) else b.azimuth(c)


def _axis_of_symmetry(flat: QgsGeometry) -> float:
    """Return the bearing of the line in which a polygon's mirror image covers it best."""
    flat = flat.makeValid()

    def covered(bearing: float) -> float:
        cos, sin = math.cos(math.radians(2 * bearing)), math.sin(math.radians(2 * bearing))
        mirrored = QgsGeometry(flat)
        mirrored.transform(QTransform(-cos, sin, sin, cos, 0, 0))
        return flat.intersection(mirrored).area()

    rough = max(range(0, 180, 5), key=covered)
    return max((rough + step / 2 for step in range(-8, 9)), key=covered)
