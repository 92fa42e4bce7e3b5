"""From polygons on a working grid to the ground: their measures and their map coordinates."""

import numpy as np
import shapely
from numpy.typing import NDArray

from rsisod.scene import Georeference
from rsisod.vector.corners import Geometries
from rsisod.vector.measures import LONGEST_EDGE_PIXELS, Ground, Measures, measure_plane
from rsisod.vector.polygons import repair
from rsisod.vector.reprojection import unwrap


class Placement:
    """Takes polygons in pixels of one grid, whether or not that lies on the Earth."""

    def __init__(self, georef: Georeference) -> None:
        self._georef = georef
        self._ground = Ground(georef, georef.crs) if georef.crs and georef.on_earth else None

    def clip(self, polygons: Geometries) -> tuple[Geometries, NDArray[np.bool_]]:
        """Cut off what lies beyond the Earth's limb, as `Ground.clip` does."""
        if self._ground and len(polygons):
            return self._ground.clip(polygons)
        return polygons, np.zeros(len(polygons), bool)

    def measure(self, polygons: Geometries, symmetric: NDArray[np.bool_]) -> Measures:
        """Return the columns of sizes and the bearing."""
        if self._ground:
            return self._ground.measure(polygons, symmetric)
        return measure_plane(polygons, symmetric, self._georef)

    def to_map(self, polygons: Geometries) -> Geometries:
        """Return valid polygons in the grid's map coordinates."""
        georef = self._georef
        if georef.transform is not None:
            return repair(shapely.transform(polygons, georef.to_map))
        mapped = shapely.transform(shapely.segmentize(polygons, LONGEST_EDGE_PIXELS), georef.to_map)
        if georef.crs is not None and georef.crs.is_geographic:
            mapped = unwrap(mapped, georef.crs)
        return repair(mapped)
