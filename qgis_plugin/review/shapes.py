"""An object that is not in the layer, and when two polygons are the same object."""

from __future__ import annotations

from typing import Any, NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsProject,
)


class Found(NamedTuple):
    """A polygon in the CRS of the layer of objects, with the engine's columns."""

    geometry: QgsGeometry
    columns: dict[str, Any]


def between(
    source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsCoordinateTransform:
    """Return the transform that the map uses. It changes nothing if either CRS is missing."""
    return QgsCoordinateTransform(source, target, QgsProject.instance())


def moved(shape: QgsGeometry, transform: QgsCoordinateTransform) -> QgsGeometry:
    """Return a transformed copy."""
    copy = QgsGeometry(shape)
    if transform.isValid():
        copy.transform(transform)
    return copy


def class_of(feature: QgsFeature) -> str:
    """Return a feature's class, or "" if it has none."""
    index = feature.fieldNameIndex("class")
    return str(feature[index] or "") if index >= 0 else ""


def speaks_against(mistake: Found, name: str) -> bool:
    """Tell whether a mistake bears on a class. What was wrongly called a ship may be a roof."""
    return mistake.columns["class"] in (name, "", "other")


def shared_area(one: QgsGeometry, other: QgsGeometry) -> float:
    """Return the area of the intersection, even of a polygon that was drawn across itself."""
    shared = one.intersection(other)
    return (one.makeValid().intersection(other.makeValid()) if shared.isNull() else shared).area()


def same_object(one: QgsGeometry, other: QgsGeometry, same_class: bool) -> bool:
    """Tell whether two polygons mark one thing. A ship and the water around it do not."""
    smaller, larger = sorted((one.area(), other.area()))
    shared = shared_area(one, other)
    return shared > 0.3 * smaller and (same_class or shared > 0.1 * larger)
