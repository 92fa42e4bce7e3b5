"""Where the pixels of a grid lie on the ground."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from rsisod.errors import SceneError
from rsisod.options import QGIS_PICTURE
from rsisod.scene.crs import Points as Points
from rsisod.scene.crs import file_crs, on_earth, transform_points, unit_size, usable_crs


@dataclass(frozen=True, eq=False)
class Georeference:
    """Maps (col, row), with (0, 0) at the grid's top-left corner, to map (x, y) and back.

    Exactly one of `transform`, `gcps` and `rpcs` is set.

    Attributes:
        crs: The CRS of the map coordinates, which may be a local one, or None if it is unknown.
        transform: The mapping, if it is affine.
        width: The grid's width in pixels.
        height: The grid's height in pixels.
        gcps: Ground control points, each (col, row, x, y).
        rpcs: Rational polynomial coefficients, used at their mean terrain height.
        stated_size: The ground metres along a pixel's row and column, if given in place of a CRS.
    """

    crs: pyproj.CRS | None
    transform: Affine | None
    width: int = 1
    height: int = 1
    gcps: tuple[tuple[float, float, float, float], ...] = ()
    rpcs: RPC | None = None
    stated_size: tuple[float, float] | None = None

    @classmethod
    def from_dataset(cls, dataset: DatasetReader, crs: Any = None) -> "Georeference":
        """Read the georeference of a file's own grid; `crs` replaces the file's CRS.

        Raises:
            SceneError: The file has no coordinates that `crs` could apply to, or unusable ones.
        """
        size = dataset.width, dataset.height
        points, points_crs = dataset.gcps
        numbers = [*dataset.transform, *(n for p in points for n in (p.col, p.row, p.x, p.y))]
        if not np.isfinite(numbers).all():
            raise SceneError("its georeference has a number that is not finite: make it again")
        if crs == QGIS_PICTURE:
            hanging = Affine.scale(1, -1)
            if points or dataset.rpcs or dataset.transform not in (Affine.identity(), hanging):
                raise SceneError("it has coordinates of its own: leave out --crs qgis")
            return cls(None, hanging, *size)
        if dataset.transform.is_degenerate:
            raise SceneError("its geotransform has a pixel size of 0: georeference it again")
        if not dataset.transform.is_identity:
            return cls(usable_crs(crs or file_crs(dataset)), dataset.transform, *size)
        # Vendors ship RPCs with four rough corner GCPs, so the RPCs come first.
        if dataset.rpcs:
            return cls(pyproj.CRS.from_epsg(4326), None, *size, rpcs=dataset.rpcs)
        if points:
            known = usable_crs(crs or points_crs or dataset.crs)
            return cls(known, None, *size, gcps=_control_points(points, known))
        if crs:
            raise SceneError(
                "it has no map coordinates for --crs to apply to: put its world file beside it, "
                "or give an array its transform="
            )
        return cls(None, Affine.identity(), *size)

    def to_map(self, xy: Points) -> Points:
        """Turn N×2 pixel coordinates into map coordinates."""
        cols, rows = np.asarray(xy, np.float64).reshape(-1, 2).T
        if self.transform is not None or not len(cols):
            return _apply(self.transform or Affine.identity(), cols, rows)
        with rasterio.Env(), self._transformer() as transformer:
            return np.column_stack(transformer.xy(rows, cols, self._heights(cols), offset="ul"))

    def to_pixel(self, xy: Points) -> Points:
        """Turn N×2 map coordinates into pixel coordinates."""
        xs, ys = np.asarray(xy, np.float64).reshape(-1, 2).T
        if self.crs is not None and self.crs.is_geographic:
            xs = near_meridian(xs, self._centre[0])
        if self.transform is not None or not len(xs):
            return _apply(~(self.transform or Affine.identity()), xs, ys)
        with rasterio.Env(), self._transformer() as transformer:
            rows, cols = transformer.rowcol(xs, ys, self._heights(xs), op=np.positive)
        return np.column_stack([cols, rows])

    def profile(self) -> dict[str, Any]:
        """Give the keywords for `rasterio.open(..., "w")` that store this georeference."""
        if self.rpcs is not None:
            return {"rpcs": self.rpcs}
        crs = rasterio.CRS.from_wkt(self.crs.to_wkt()) if self.crs else None
        if self.gcps:
            return {"crs": crs or rasterio.CRS(), "gcps": self._gdal_points()}
        return {"crs": crs, "transform": self.transform}

    def resized(self, width: int, height: int) -> "Georeference":
        """Give the georeference of the same ground on a grid of another size."""
        if (width, height) == (self.width, self.height):
            return self
        x, y = self.width / width, self.height / height
        return replace(
            self,
            width=width,
            height=height,
            transform=self.transform and self.transform @ Affine.scale(x, y),
            gcps=tuple((col / x, row / y, east, north) for col, row, east, north in self.gcps),
            rpcs=self.rpcs and _scale_rpcs(self.rpcs, x, y),
            stated_size=self.stated_size and (self.stated_size[0] * x, self.stated_size[1] * y),
        )

    @property
    def on_earth(self) -> bool:
        """Whether the grid has a place on the Earth, which a local CRS does not give."""
        return on_earth(self.crs)

    @property
    def is_picture(self) -> bool:
        """Whether the map coordinates only count from the top-left corner, with y up or down."""
        transform = self.transform
        return not self.crs and transform is not None and not any([*transform[1:4], transform.f])

    @property
    def mirrored(self) -> bool:
        """Whether the grid shows the ground as in a mirror, as a south-up file does."""
        return bool(self.crs and self.transform and self.transform.determinant > 0)

    def flipped(self) -> "Georeference":
        """Give the georeference of an affine grid with its rows in reverse order."""
        return replace(self, transform=self.transform @ Affine(1, 0, 0, 0, -1, self.height))

    @cached_property
    def pixel_size(self) -> tuple[float, float] | None:
        """The ground metres along a pixel's row and column, at the centre; None if unknown.

        Raises:
            SceneError: The coordinates are impossible in the CRS.
        """
        if self.crs is None or self.stated_size:
            return self.stated_size
        cross = np.array([[-0.5, 0], [0, -0.5], [0.5, 0], [0, 0.5]])
        if not self.on_earth:
            points = self.to_map(cross + np.divide((self.width, self.height), 2))
            across, down = np.hypot(*(points[2:] - points[:2]).T) * unit_size(self.crs)
            return float(across), float(down)
        geodetic, geod = self.crs.geodetic_crs, self.crs.get_geod()
        assert geodetic is not None  # Every map CRS has these two.
        assert geod is not None
        degrees = math.degrees(unit_size(geodetic))
        # The centre of a part of a geostationary disc may lie off the Earth.
        for place in [(0.5, 0.5), (0.1, 0.1), (0.9, 0.1), (0.1, 0.9), (0.9, 0.9)]:
            points = self.to_map(cross + np.multiply(place, (self.width, self.height)))
            lon, lat = transform_points(points, self.crs, geodetic, strict=False).T * degrees
            across, down = geod.inv(lon[:2], lat[:2], lon[2:], lat[2:])[2]
            if across > 0 and down > 0 and abs(lon).max() <= 540:
                return float(across), float(down)
        raise SceneError(
            f"its coordinates lie off the Earth in {self.crs.name}: give the right CRS with --crs"
        )

    @property
    def resolution(self) -> float | None:
        """Ground metres a pixel, at the centre; None if unknown."""
        return math.sqrt(math.prod(self.pixel_size)) if self.pixel_size else None

    @cached_property
    def _centre(self) -> tuple[float, float]:
        x, y = self.to_map(np.array([[self.width / 2, self.height / 2]]))[0]
        return x, y

    def _gdal_points(self) -> list[GroundControlPoint]:
        return [GroundControlPoint(row, col, x, y) for col, row, x, y in self.gcps]

    def _heights(self, like: Points) -> Points:
        return np.full_like(like, self.rpcs.height_off if self.rpcs else 0.0)

    def _transformer(self) -> Any:
        # A new one for each call, since GDAL's can be neither pickled nor shared by threads.
        if self.rpcs is None:
            return GCPTransformer(self._gdal_points())
        return RPCTransformer(self.rpcs, RPC_PIXEL_ERROR_THRESHOLD=1e-4, RPC_MAX_ITERATIONS=50)


def whole_turns(angles: Points, turn: float = 360) -> Points:
    """Round differences of longitude to the nearest whole turn of the globe."""
    return turn * np.round(angles / turn)


def near_meridian(longitudes: Points, centre: float) -> Points:
    """Move longitudes by whole turns to within 180° of a centre."""
    with np.errstate(invalid="ignore"):
        return longitudes - whole_turns(longitudes - centre)


def _apply(transform: Affine, xs: Points, ys: Points) -> Points:
    a, b, c, d, e, f = transform[:6]
    return np.column_stack([a * xs + b * ys + c, d * xs + e * ys + f])


def _control_points(
    points: list[GroundControlPoint], crs: pyproj.CRS | None
) -> tuple[tuple[float, float, float, float], ...]:
    table = np.array([(point.col, point.row, point.x, point.y) for point in points], np.float64)
    if np.linalg.matrix_rank(table[:, :2] - table[0, :2]) < 2:
        raise SceneError("it needs three or more control points that are not in a line")
    if crs is not None and crs.is_geographic:
        together = near_meridian(table[:, 2], table[0, 2])
        if 0 < np.ptp(together) < 90:  # Across the antimeridian, and not a map of the world.
            table[:, 2] = together
    return tuple(map(tuple, table.tolist()))


def _scale_rpcs(rpcs: RPC, x: float, y: float) -> RPC:
    # RPCs count from the centre of the first pixel.
    scaled = {
        "samp_off": (rpcs.samp_off + 0.5) / x - 0.5,
        "line_off": (rpcs.line_off + 0.5) / y - 0.5,
        "samp_scale": rpcs.samp_scale / x,
        "line_scale": rpcs.line_scale / y,
    }
    # GDAL keeps 15 digits, and a saved raster must map exactly as the scene did.
    return RPC(**rpcs.to_dict() | {key: round(value, 8) for key, value in scaled.items()})
