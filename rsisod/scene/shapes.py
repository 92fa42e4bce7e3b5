"""The polygons in any geometry."""

import numpy as np
import shapely
from numpy.typing import NDArray


def polygon_parts(geometries: shapely.Geometry | NDArray[np.object_]) -> NDArray[np.object_]:
    """Repair geometries, and keep the polygons among their parts, without lines and points."""
    # The default method would turn the overlap of a multipolygon's parts into a hole.
    repaired = shapely.make_valid(shapely.force_2d(geometries), method="structure")
    parts = shapely.get_parts(shapely.get_parts(repaired))
    return np.asarray(parts[shapely.area(parts) > 0])


def side_of_x_axis(geometries: NDArray[np.object_]) -> int:
    """Return 1 or −1 if over three quarters of their extent is above or below y = 0, else 0."""
    _, bottom, _, top = shapely.total_bounds(geometries) if len(geometries) else np.zeros(4)
    return int(top > -3 * bottom and top > 0) - int(-bottom > 3 * top and bottom < 0)
