"""The area of interest, on the working grid."""

import math
import os
from dataclasses import dataclass

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from rasterio.windows import Window

from rsisod.errors import InputError, SceneError
from rsisod.scene.files import display_name
from rsisod.scene.georeference import Georeference, Points, unwrap
from rsisod.scene.layers import read_layer


class OutsideAoiError(SceneError):
    """The area of interest does not touch the scene."""


@dataclass(frozen=True)
class Aoi:
    """Polygons in pixel coordinates, cut to the grid."""

    shape: shapely.Geometry

    @property
    def box(self) -> Window:
        """The smallest window that holds the area."""
        left, top, right, bottom = np.round(self.shape.bounds, 6)
        left, top = math.floor(left), math.floor(top)
        return Window(left, top, math.ceil(right) - left, math.ceil(bottom) - top)

    def touches(self, window: Window) -> bool:
        """Tell whether the area may hold the centre of a pixel of the window."""
        return bool(self.shape.intersects(_outline(window, inset=0.25)))

    def inside(self, window: Window) -> NDArray[np.bool_]:
        """Mark the pixels whose centres lie in the area."""
        size = window.height, window.width
        if not self.touches(window):
            return np.zeros(size, bool)
        if self.shape.covers(_outline(window, inset=0.25)):
            return np.ones(size, bool)
        # The small shift settles centres that lie on an edge the same way in every window.
        origin = Affine.translation(window.col_off + 2**-12, window.row_off + 2**-13)
        return np.asarray(geometry_mask([self.shape], size, origin, invert=True))


def read_aoi(path: str | os.PathLike[str], georef: Georeference) -> Aoi:
    """Read a vector file's polygons onto a grid.

    Raises:
        InputError: The file is unreadable or has no polygons.
        OutsideAoiError: They miss the grid.
    """
    name = display_name(os.fspath(path))
    frame = read_layer(path)
    polygons = _polygons(shapely.force_2d(frame.geometry.to_numpy()))
    if not len(polygons):
        raise InputError(f"the AOI {name} has no polygons: draw areas, or buffer points and lines")
    crs = frame.crs if frame.crs and (frame.crs.is_projected or frame.crs.is_geographic) else None
    if crs and crs.is_geographic and np.abs(shapely.total_bounds(polygons)).max() > 720:
        crs = None  # GeoJSON with map coordinates and no "crs" member passes for WGS 84.
    if crs and crs.is_geographic and not georef.crs:
        raise SceneError(f"it has no CRS, so the AOI {name} cannot be placed: give one with --crs")
    placed = _to_grid(polygons, crs if georef.crs else None, georef)
    grid = shapely.box(0, 0, georef.width, georef.height)
    shape = shapely.union_all(_polygons(shapely.intersection(placed, grid)))
    if shape.area >= 0.5:
        return Aoi(shape)
    if not georef.crs:
        remedy = "give the scene a CRS with --crs"
    elif not crs:
        remedy = "the AOI names no CRS for its coordinates, so save it with one"
    else:
        remedy = "check its place and its CRS"
    raise OutsideAoiError(f"the AOI {name} lies outside the scene: {remedy}")


def _outline(window: Window, inset: float) -> shapely.Polygon:
    left, top, width, height = window.flatten()
    return shapely.box(left + inset, top + inset, left + width - inset, top + height - inset)


def _polygons(geometries: NDArray[np.object_]) -> NDArray[np.object_]:
    """Repair geometries, and keep the polygons among their parts."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometries)))
    return np.asarray(parts[shapely.area(parts) > 0])


def _to_grid(
    polygons: NDArray[np.object_], crs: pyproj.CRS | None, georef: Georeference
) -> NDArray[np.object_]:
    """Project what lies near the grid. The rest of a continent may have no place in its CRS."""
    to_scene = pyproj.Transformer.from_crs(crs, georef.crs, always_xy=True) if crs else None

    def project(points: Points, direction: str) -> Points:
        if to_scene is None:
            return points
        return np.column_stack(to_scene.transform(*points.T, direction=direction))

    steps = np.linspace(0, 1, 33)
    lattice = np.stack(np.meshgrid(steps * georef.width, steps * georef.height), axis=-1)
    around = project(georef.to_map(lattice), "INVERSE")
    around = around[np.isfinite(around).all(axis=1)]
    if not len(around):
        return polygons[:0]
    if crs and crs.is_geographic:
        around[:, 0] = unwrap(around[:, 0], around[len(around) // 2, 0])
        turns = [
            shapely.transform(polygons, lambda xy, x=x: np.add(xy, (x, 0))) for x in (-360, 360)
        ]
        polygons = np.concatenate([polygons, *turns])
    size = np.ptp(around, axis=0)
    # A grid that goes round the globe gets no margin in longitude, which would wrap.
    margin = size / 32 * (not (crs and crs.is_geographic and size[0] > 330), 1)
    near = shapely.box(*around.min(axis=0) - margin, *around.max(axis=0) + margin)
    dense = shapely.segmentize(_polygons(shapely.intersection(polygons, near)), size.max() / 128)
    placed = shapely.transform(dense, lambda xy: georef.to_pixel(project(xy, "FORWARD")))
    if not np.isfinite(shapely.get_coordinates(placed)).all():
        raise SceneError("the AOI reaches beyond the part of the Earth that its CRS shows: trim it")
    return _polygons(placed)
