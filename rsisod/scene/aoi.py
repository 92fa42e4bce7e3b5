"""The area of interest, on the working grid."""

import math
import threading
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyproj
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from rasterio.windows import Window

from rsisod.errors import InputError, SceneError
from rsisod.inputs import LayerLike, is_path
from rsisod.options import ReadOptions
from rsisod.scene.crs import Points, on_earth, transform_points
from rsisod.scene.georeference import Georeference, near_meridian
from rsisod.scene.layers import crs_on_earth, layer_name, read_layer
from rsisod.scene.shapes import polygon_parts, side_of_x_axis
from rsisod.scene.vector_files import name_features

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_LOCK = threading.Lock()  # Neither prepared geometries nor rasterio's rasteriser suit threads.
_NAME = "rsisod_aoi"  # Among a layer's attrs, it marks an AOI that has been read.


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

    def coarsened(self, scale: int) -> "Aoi":
        """Return the area on a coarser grid, drawn in so that no pixel reaches out of it."""
        return Aoi(shapely.transform(self.shape, lambda xy: xy / scale).buffer(-0.49))

    def touches(self, window: Window) -> bool:
        """Tell whether the area may hold the centre of a pixel of the window."""
        with _LOCK:
            shapely.prepare(self.shape)
            return bool(self.shape.intersects(_outline(window, inset=0.25)))

    def inside(self, window: Window) -> NDArray[np.bool_]:
        """Mark the pixels whose centres lie in the area."""
        size = window.height, window.width
        if not self.touches(window):
            return np.zeros(size, bool)
        # The small shift settles centres that lie on an edge the same way in every window.
        origin = Affine.translation(window.col_off + 2**-12, window.row_off + 2**-13)
        with _LOCK:
            if self.shape.covers(_outline(window, inset=0.25)):
                return np.ones(size, bool)
            near = shapely.clip_by_rect(self.shape, *_outline(window, inset=-1).bounds)
            return np.asarray(geometry_mask([near], size, origin, invert=True))


def _areas(aoi: LayerLike) -> "GeoDataFrame":
    """Read the polygons, and the areas that closed lines surround. Points are passed over."""
    if _NAME in getattr(aoi, "attrs", ()):
        return aoi
    name, frame = layer_name(aoi, "aoi"), read_layer(aoi, "aoi")
    name = f"the AOI {name}" if is_path(aoi) else name
    parts = frame.geometry.explode().explode()
    kinds = np.where(parts.is_empty, -1, shapely.get_dimensions(parts.to_numpy()))
    shapes = list(parts[kinds == 2])
    for number, lines in parts[kinds == 1].groupby(level=0):
        outline = shapely.union_all(lines.to_numpy())
        shapes.append(area := shapely.build_area(outline))
        if not area.covers(outline):
            raise InputError(
                f"{name} has a line that is not closed, in {name_features([number])}: "
                "close it, buffer it or remove it"
            )
    if not shapes:
        raise InputError(f"{name} has no polygons: draw areas, or buffer points")
    layer = type(frame)(geometry=shapes, crs=frame.crs)
    layer.attrs = {**frame.attrs, _NAME: name}
    return layer


def named_aoi(layer: LayerLike, name: str) -> "GeoDataFrame":
    """Return a layer of another option as an AOI, which messages call `name`."""
    areas = _areas(layer)
    areas.attrs[_NAME] = name
    return areas


def reading_aoi_once(options: ReadOptions) -> ReadOptions:
    """Return options with which any number of scenes share one reading of the AOI."""
    return options if options.aoi is None else replace(options, aoi=_areas(options.aoi))


def read_aoi(aoi: LayerLike, georef: Georeference) -> Aoi:
    """Read a layer's polygons onto a grid.

    Raises:
        InputError: The layer is unreadable or has no polygons.
        OutsideAoiError: They miss the grid.
    """
    layer = _areas(aoi)
    name = layer.attrs[_NAME]
    with _LOCK:  # Scenes open side by side, and share the layer.
        polygons, crs = for_grid(layer, georef)
    if crs and crs.is_geographic and not georef.on_earth:
        raise SceneError(
            f"it has no CRS on the Earth, so {name} cannot be placed: give one with --crs"
        )
    placed = to_grid(polygons, crs, georef)
    grid = shapely.box(0, 0, georef.width, georef.height)
    shape = shapely.union_all(polygon_parts(shapely.intersection(placed, grid)))
    if shape.area >= 0.5:
        return Aoi(shape)
    raise OutsideAoiError(
        f"{name} lies outside the scene: "
        + (cause_of_miss(polygons, crs, georef) or "check its place and its CRS")
    )


def cause_of_miss(
    polygons: NDArray[np.object_], crs: pyproj.CRS | None, georef: Georeference
) -> str | None:
    """Say why polygons miss a grid, if it is not just that they lie elsewhere."""
    if not (georef.crs and georef.on_earth):
        return "the scene has no CRS on the Earth, so give it one with --crs"
    if not crs:
        return "it names no CRS, so its coordinates count as the scene's: give it its own"
    try:
        transform_points(shapely.get_coordinates(polygons[0]), crs, georef.crs)
    except SceneError as error:
        return str(error)
    return None


def _outline(window: Window, inset: float) -> shapely.Polygon:
    left, top, width, height = window.flatten()
    return shapely.box(left + inset, top + inset, left + width - inset, top + height - inset)


def for_grid(
    layer: "GeoDataFrame", georef: Georeference
) -> tuple[NDArray[np.object_], pyproj.CRS | None]:
    """Return a layer's geometries and their CRS, as they are meant for one grid."""
    shapes = layer.geometry.to_numpy()
    if georef.on_earth:
        return shapes, crs_on_earth(layer)
    # QGIS draws a plain picture below y = 0, and other programs count its rows from 0 upwards.
    if georef.is_picture and side_of_x_axis(shapes) * georef.to_map(np.ones(2))[0, 1] < 0:
        shapes = shapely.transform(shapes, lambda xy: xy * (1, -1))
    return shapes, layer.crs


def to_grid(
    polygons: NDArray[np.object_], crs: pyproj.CRS | None, georef: Georeference
) -> NDArray[np.object_]:
    """Project what lies near a grid onto its pixels. The rest may have no place in its CRS."""
    degrees = crs is not None and crs.is_geographic

    def project(points: Points, source: pyproj.CRS | None, target: pyproj.CRS | None) -> Points:
        if not (source and target and on_earth(source) and on_earth(target)):
            return points
        # A scene across the antimeridian has longitudes that run on past 180°.
        return transform_points(points, source, target, force_over=degrees, strict=False)

    steps = np.linspace(0, 1, 33)
    lattice = np.stack(np.meshgrid(steps * georef.width, steps * georef.height), axis=-1)
    around = project(georef.to_map(lattice), georef.crs, crs)
    around = around[np.isfinite(around).all(axis=1)]
    if not len(around):
        return polygons[:0]
    near = _box_around(around, degrees)
    bounds, parts = shapely.bounds(polygons), []
    for turn in (-360, 0, 360) if degrees else (0,):
        low, high = bounds[:, :2] + (turn, 0), bounds[:, 2:] + (turn, 0)
        close = ((low <= near.bounds[2:]) & (high >= near.bounds[:2])).all(axis=1)
        parts.append(polygon_parts(shapely.transform(polygons[close], partial(np.add, (turn, 0)))))
    cut = polygon_parts(shapely.intersection(np.concatenate(parts), near))
    placed = shapely.transform(
        shapely.segmentize(cut, near.length / 512),
        lambda xy: georef.to_pixel(project(xy, crs, georef.crs)),
    )
    if not np.isfinite(shapely.get_coordinates(placed)).all():
        raise SceneError("a polygon reaches beyond the part of the Earth that it shows: trim that")
    return polygon_parts(placed)


def _box_around(points: Points, degrees: bool) -> shapely.Polygon:
    """Give a box with a margin around points; in degrees, on one side of the antimeridian."""
    centre = points[len(points) // 2, 0]
    if degrees:
        points = np.column_stack([near_meridian(points[:, 0], centre), points[:, 1]])
    margin = np.ptp(points, axis=0) / 32
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    if degrees and right - left > 330:  # Round the globe, or over a pole.
        left, right = centre - 180, centre + 180
    return shapely.box(left, bottom, right, top)
