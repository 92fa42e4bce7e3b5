"""Which files are tiles of one picture, and where each lies in it."""

import re
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.scene.bands import choose_bands
from rsisod.scene.crs import file_crs
from rsisod.scene.gdal import is_stack, open_dataset, origin, reading
from rsisod.scene.raster import Tile, is_blank

_MARGIN = 0.2  # The share of a tile that may overlap a neighbour as a delivery's buffer.
_SAME_GROUND = 0.9  # From this share on, two files show the same ground twice.


@dataclass(frozen=True)
class Header:
    """What decides whether a file fits beside another."""

    path: str
    width: int
    height: int
    transform: Affine
    crs: CRS | None
    layout: tuple[Any, ...]
    alpha: bool

    @classmethod
    def from_dataset(cls, dataset: DatasetReader, path: str) -> "Header":
        """Take the header of an open file."""
        # Deliveries often give an alpha band only to the tiles along their edge.
        alpha = dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha
        count = dataset.count - alpha
        facts = dataset.dtypes, dataset.scales, dataset.offsets
        layout = (*(fact[:count] for fact in facts), _band_order(dataset, count), _day(path))
        crs = None
        with suppress(SceneError):  # An unreadable .prj must not defeat --crs, its remedy.
            crs = file_crs(dataset)
        return cls(path, dataset.width, dataset.height, dataset.transform, crs, layout, alpha)

    @property
    def count(self) -> int:
        """The number of bands, without alpha."""
        return len(self.layout[0])

    @property
    def placed(self) -> bool:
        """Whether it has a geotransform."""
        return not (self.transform.is_identity or self.transform.is_degenerate)

    def box_in(self, other: "Header") -> NDArray[np.float64]:
        """Give its left, top, right and bottom in the other's pixels."""
        to_other = ~other.transform @ self.transform if other.placed else Affine.identity()
        return np.array([*to_other @ (0, 0), *to_other @ (self.width, self.height)]).round(6)

    def same_ground(self, other: "Header") -> bool:
        """Tell whether both cover nearly the same ground, or are pictures of one size."""
        if not (self.placed and other.placed):
            same_size = (self.width, self.height) == (other.width, other.height)
            return same_size and self.placed == other.placed
        size = np.array([other.width, other.height] * 2)
        off = np.abs(self.box_in(other) / size - (0, 0, 1, 1))
        return self.crs == other.crs and bool(off.sum() <= 1 - _SAME_GROUND)

    def fits(self, other: "Header") -> bool:
        """Tell whether both have the same CRS, pixel size, orientation and bands."""
        if not (self.placed and other.placed):
            return False
        a, b, _, d, e, _ = (~self.transform @ other.transform)[:6]
        drift = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) * max(other.width, other.height)
        return drift < 0.25 and self.layout == other.layout and self.crs == other.crs


def _band_order(dataset: DatasetReader, count: int) -> tuple[Any, ...]:
    """Give what the bands' labels come to, since programs label the same bands differently."""
    try:
        bands = choose_bands(dataset, None)
    except SceneError:
        return tuple(dataset.descriptions[:count])
    return bands.indexes, bands.palette, bands.ycbcr


def _day(path: str) -> str | None:
    """Give the date in a product's name, since its neighbour of another day has other light."""
    day = is_stack(path) and re.search(r"(?<!\d)(19|20)\d{5,6}(?!\d)", Path(origin(path)).name)
    return day[0] if day else None


def place_tiles(headers: list[Header]) -> tuple[Tile, ...]:
    """Give each file its place, to the nearest pixel, in the box around them all."""
    alpha = any(header.alpha for header in headers)
    inverse = ~headers[0].transform
    corners = np.rint([inverse @ (h.transform.c, h.transform.f) for h in headers]).astype(int)
    places = (corners - corners.min(axis=0)).tolist()
    return tuple(
        Tile(header.path, col, row, header.width, header.height, not header.alpha and alpha)
        for header, (col, row) in zip(headers, places, strict=True)
    )


def group_tiles(headers: list[Header]) -> list[list[Header]]:
    """Sort files into mosaics. A file that touches no other is a group of one.

    A group's first file speaks for its bands, so those with an alpha band come first.
    """
    families: list[list[Header]] = []
    for header in sorted(headers, key=lambda header: not header.alpha):
        family = next((family for family in families if family[0].fits(header)), None)
        if family is None:
            families.append([header])
        else:
            family.append(header)
    return [
        [family[index] for index in sorted(group)]
        for family in families
        for group in (_connect(place_tiles(family)) if len(family) > 1 else [{0}])
    ]


def _connect(tiles: tuple[Tile, ...]) -> list[set[int]]:
    """Join neighbours into groups, but never two files that show the same ground differently."""
    boxes = np.array([shapely.box(t.col, t.row, t.col + t.width, t.row + t.height) for t in tiles])
    neighbours, rivals = [], defaultdict(set)
    for i, j in shapely.STRtree(boxes).query(boxes, "intersects").T.tolist():
        if i >= j or not (shared := boxes[i] & boxes[j]).length:
            continue
        share = shared.area / min(boxes[i].area, boxes[j].area)
        if share <= _MARGIN or (share < _SAME_GROUND and _agree(tiles[i], tiles[j], shared)):
            neighbours.append((i, j))
        else:
            rivals[i].add(j)
            rivals[j].add(i)
    if rivals:  # Two dates of one tile grid: each tile goes with those that are named like it.
        neighbours.sort(key=lambda pair: _likeness(*(tiles[i].path for i in pair)), reverse=True)
    groups = [{index} for index in range(len(tiles))]
    for i, j in neighbours:
        small, large = sorted((groups[i], groups[j]), key=len)
        if small is not large and not any(rivals[index] & large for index in small):
            large |= small
            for index in small:
                groups[index] = large
    return list({id(group): group for group in groups}.values())


def _likeness(first: str, second: str) -> tuple[bool, float]:
    a, b = Path(origin(first)), Path(origin(second))
    return a.parent == b.parent, SequenceMatcher(None, a.name, b.name).ratio()


def _agree(first: Tile, second: Tile, shared: shapely.Polygon) -> bool:
    """Tell whether two files hold the same picture where they overlap, but for compression."""
    left, top, right, bottom = map(int, shared.bounds)
    width, height = min(right - left, 512), min(bottom - top, 512)
    middle = Window((left + right - width) // 2, (top + bottom - height) // 2, width, height)
    try:
        a, b = _first_band(first, middle), _first_band(second, middle)
    except SceneError:
        return False
    both = (a != 0) & (b != 0)
    if not both.any():  # Each has its collar where the other has its picture.
        return True
    return bool(np.abs(a - b)[both].mean() <= 0.2 * a[both].std())


def _first_band(tile: Tile, window: Window) -> NDArray[np.float64]:
    left, top, width, height = window.flatten()
    with closing(open_dataset(tile.path)) as dataset, reading(tile.path):
        band = choose_bands(dataset, None).indexes[0] if is_stack(tile.path) else 1
        values = dataset.read(band, window=Window(left - tile.col, top - tile.row, width, height))
        empty = ~np.isfinite(values) | (values == dataset.nodata) | is_blank(values[None])
    return np.where(empty, 0.0, values.astype(np.float64))
