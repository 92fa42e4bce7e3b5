"""Keep polygons valid through overlays and changes of coordinates."""

import numpy as np
import shapely

from rsisod.vector.corners import Geometries


def repair(polygons: Geometries) -> Geometries:
    """Mend polygons whose rings have come to cross by a hair in a change of coordinates."""
    repaired = polygons.copy()
    for index in np.flatnonzero(~shapely.is_valid(polygons)):
        repaired[index] = largest_part(shapely.make_valid(polygons[index]))
    return repaired


def polygon_parts(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    """Return the polygons in the result of an overlay, without its stray lines and points."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if part.area]


def largest_part(geometry: shapely.Geometry) -> shapely.Polygon:
    """Return the largest polygon in the result of an overlay, or an empty one."""
    return max(polygon_parts(geometry), key=shapely.area, default=shapely.Polygon())
