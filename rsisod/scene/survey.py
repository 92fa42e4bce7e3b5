"""Bounded looks at a scene, from which the rules for all of it are decided."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.progress import Reporter
from rsisod.scene.bands import Bands
from rsisod.scene.block import widened
from rsisod.scene.raster import Raster, StoredValues

_CHIP = 128
_CHIPS_A_SIDE = 12
_THUMBNAIL = 1024
_PIECE = 4096  # The side of what is decoded at once: it fits GDAL's cache, and Ctrl-C can act.
_SURROUNDINGS = 2048  # Pixels round an AOI that stand for a scene too large to decode.
_USUAL_FILLS = (-9999, -32767, -32768, -99999)
_ABSURD = 1e30  # Programs mark missing floats with a value near the type's limit.


@dataclass(frozen=True)
class Survey:
    """Looks at a raster, each of which is made once.

    Attributes:
        raster: The scene.
        region: The part of it that will be processed.
        reporter: Hears how a long look is going.
    """

    raster: Raster
    region: Window
    reporter: Reporter

    @property
    def box(self) -> Window:
        """What the thumbnail shows: the whole scene or, of a large one, the region and round it."""
        return surroundings(self.region, self.raster.extent)

    @cached_property
    def thumbnail(self) -> StoredValues:
        """About a million pixels on a lattice. Without overviews this decodes all of `box`."""
        left, top, width, height = self.box.flatten()
        step = math.ceil(math.sqrt(width * height) / _THUMBNAIL)
        side = step * math.ceil(_PIECE / step)
        rows, cols = range(top, top + height, side), range(left, left + width, side)
        pieces: list[list[StoredValues]] = [[] for _ in rows]
        for done, (row, col) in enumerate(product(rows, cols), 1):
            piece = Window(col, row, side, side).intersection(self.box)
            pieces[rows.index(row)].append(self.raster.read(piece, step))
            if len(rows) * len(cols) > 4:
                self.reporter.progress("Opening", done, len(rows) * len(cols))
        values = np.block([[piece.values for piece in row] for row in pieces])
        return StoredValues(values, np.block([[piece.valid for piece in row] for row in pieces]))

    @cached_property
    def sample(self) -> StoredValues:
        """What `spread_sample` gives of the whole scene or, if that misses it, of its imagery."""
        extent = self.raster.extent
        chips = spread_sample(self.raster, extent)
        if _is_small(extent) or np.count_nonzero(_shows_something(chips)) >= _CHIP**2:
            return chips
        shown, box = _shows_something(self.thumbnail), self.box
        places = (np.argwhere(shown) + 0.5) / shown.shape * (box.height, box.width)
        cells = np.unique((places.astype(int) + np.array(box.toranges())[:, 0]) // _CHIP, axis=0)
        if not len(cells):
            return chips
        chosen = cells[_spread(len(cells), _CHIPS_A_SIDE**2)]
        return _read_chips(self.raster, extent, chosen.tolist())


def surroundings(region: Window, extent: Window) -> Window:
    """Give what is worth decoding for a region: the whole scene, or of a large one what is near."""
    if extent.width * extent.height <= (2 * _PIECE) ** 2:
        return extent
    return widened(region, _SURROUNDINGS, extent)


def spread_sample(raster: Raster, region: Window) -> StoredValues:
    """Read a small region whole, and a large one as 144 evenly spread chips, one below another.

    Chips keep neighbouring pixels together, which shows noise, and they touch few of a file's
    blocks. They depend on the grid alone, so a scene gives the same sample however it is tiled.
    """
    if _is_small(region):
        return raster.read(region)
    cols, rows = (_spread(math.ceil(size / _CHIP), _CHIPS_A_SIDE) for size in region.flatten()[2:])
    return _read_chips(raster, region, list(product(rows, cols)))


def _is_small(region: Window) -> bool:
    return bool(region.width * region.height <= (_CHIP * _CHIPS_A_SIDE) ** 2)


def _spread(count: int, wanted: int) -> list[int]:
    return sorted({int((index + 0.5) * count / wanted) for index in range(wanted)})


def _shows_something(pixels: StoredValues) -> NDArray[np.bool_]:
    return np.asarray(pixels.valid & pixels.values.any(axis=0))


def _read_chips(raster: Raster, region: Window, cells: list[tuple[int, int]]) -> StoredValues:
    left, top, width, height = region.flatten()
    size = min(_CHIP, width), min(_CHIP, height)
    corners = [
        (min(c * _CHIP, width - size[0]), min(r * _CHIP, height - size[1])) for r, c in cells
    ]
    values, valid = zip(
        *(raster.read(Window(left + x, top + y, *size)) for x, y in corners), strict=True
    )
    return StoredValues(np.concatenate(values, axis=1), np.concatenate(valid))


def untagged_fill(pixels: StoredValues) -> float | None:
    """Find a customary nodata value, such as -9999, that fills whole pixels beyond all others."""
    values = pixels.values[:, pixels.valid]
    for extreme in map(float, (values.min(), values.max()) if values.size else ()):
        customary = extreme in _USUAL_FILLS or abs(extreme) > _ABSURD
        if customary and (values == extreme).all(axis=0).any():
            return extreme
    return None


def alpha_threshold(survey: Survey, dtype: str) -> float | None:
    """Give the least alpha of a valid pixel, or None if the band is near infrared in disguise.

    Where true alpha is not 0, it is nearly all at the top of a bit depth. A picture never is.
    """
    raster, region = survey.raster, survey.region
    assert raster.bands.alpha is not None
    tiles = tuple(tile for tile in raster.tiles if not tile.lacks_alpha)
    band = Raster(
        tiles, Bands((raster.bands.alpha,), "alpha"), dtype, math.nan, handles=raster.handles
    )
    if region != raster.extent:
        values, valid = spread_sample(band, region)
        threshold = _opaque_from(values[0][valid])
        # Otherwise a small area can mislead: a lake has no near infrared, and crops saturate it.
        if not threshold or (values[0][valid] >= threshold).all():
            return threshold
    values, valid = replace(survey, raster=band).sample
    return _opaque_from(values[0][valid])


def _opaque_from(alphas: NDArray[Any]) -> float | None:
    shown = alphas[alphas > 0]
    if not shown.size:
        return 1.0
    top = float(shown.max())
    if math.log2(top + 1).is_integer() and np.mean(shown >= 0.98 * top) > 0.6:
        return top / 2  # Half, since JPEG leaves ripples in the transparent part.
    return None
