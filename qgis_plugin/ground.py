"""From map units to metres on the ground."""

from __future__ import annotations

import math

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsRectangle,
)


def is_on_earth(crs: QgsCoordinateReferenceSystem) -> bool:
    """Tell whether a CRS has an ellipsoid, which a picture's or a building site's has not."""
    return crs.isValid() and bool(crs.ellipsoidAcronym())


def ground_axes(
    shape: QgsGeometry, crs: QgsCoordinateReferenceSystem
) -> tuple[float, float, float, float]:
    """Return the metres east and north of a map unit along x, then along y, at the centroid."""
    ruler = QgsDistanceArea()
    ruler.setSourceCrs(crs, QgsCoordinateTransformContext())
    ruler.setEllipsoid(crs.ellipsoidAcronym())
    centre, step = shape.centroid().asPoint(), shape.boundingBox().width() / 100
    axes = []
    for x, y in ((step, 0), (0, step)):
        end = QgsPointXY(centre.x() + x, centre.y() + y)
        metres, bearing = ruler.measureLine(centre, end) / step, ruler.bearing(centre, end)
        axes += [metres * math.sin(bearing), metres * math.cos(bearing)]
    return tuple(axes)


def metres_per_unit(extent: QgsRectangle, crs: QgsCoordinateReferenceSystem) -> tuple[float, float]:
    """Return the ground length of one map unit along x and along y, at the extent's centre."""
    axes = ground_axes(QgsGeometry.fromRect(extent), crs)
    return math.hypot(*axes[:2]), math.hypot(*axes[2:])
