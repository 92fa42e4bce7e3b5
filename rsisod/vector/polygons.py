"""Keep polygons valid through overlays and changes of coordinates."""

import numpy as np
import shapely

from rsisod.scene.shapes import polygon_parts
from rsisod.vector.corners import Geometries


def repair(polygons: Geometries) -> Geometries:
    """Mend polygons whose rings have come to cross by a hair in a change of coordinates."""
    repaired = polygons.copy()
    for index in np.flatnonzero(~shapely.is_valid(polygons)):
        repaired[index] = largest_part(polygons[index])
    return repaired


def largest_part(geometry: shapely.Geometry) -> shapely.Polygon:
    """Return the largest valid polygon in a geometry, or an empty one."""
    return max(polygon_parts(geometry), key=shapely.area, default=shapely.Polygon())


def without_specks(polygon: shapely.Polygon, least: float) -> shapely.Polygon:
    """Fill the holes that have less than this area."""
    holes = shapely.get_rings(polygon)[1:]
    return shapely.Polygon(polygon.exterior, holes[shapely.area(shapely.polygons(holes)) >= least])
