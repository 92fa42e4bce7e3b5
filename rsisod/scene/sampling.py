"""Bounded looks at a scene, from which the rules for all of it are decided."""

import math
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsisod.scene.bands import Bands
from rsisod.scene.raster import Pixels, Raster

CHIP = 128
_CHIPS_A_SIDE = 12
_THUMBNAIL = 1024


def thumbnail(raster: Raster, region: Window) -> Pixels:
    """Read about a million pixels on a lattice. Without overviews this decodes the whole region."""
    step = math.sqrt(region.width * region.height) / _THUMBNAIL
    return raster.read(region, math.ceil(step))


def sample(raster: Raster, region: Window) -> Pixels:
    """Read a small region whole, and a large one as 144 evenly spread chips, one below another.

    Chips keep neighbouring pixels together, which shows noise, and they touch few of a file's
    blocks. They depend on the grid alone, so a scene gives the same sample however it is tiled.
    """
    if region.width * region.height <= (CHIP * _CHIPS_A_SIDE) ** 2:
        return raster.read(region)
    width, height = min(CHIP, region.width), min(CHIP, region.height)
    chips = [
        raster.read(Window(region.col_off + col, region.row_off + row, width, height))
        for row in _offsets(region.height, height)
        for col in _offsets(region.width, width)
    ]
    values = np.concatenate([chip.values for chip in chips], axis=1)
    valid = np.concatenate([chip.valid for chip in chips])
    if np.count_nonzero(valid & values.any(axis=0)) < CHIP**2:  # The chips missed the imagery.
        return thumbnail(raster, region)
    return Pixels(values, valid)


def _offsets(size: int, chip: int) -> list[int]:
    count = size // chip
    return sorted({int((i + 0.5) * count / _CHIPS_A_SIDE) * chip for i in range(_CHIPS_A_SIDE)})


def alpha_threshold(raster: Raster, region: Window, dtype: str) -> float | None:
    """Give the least alpha of a valid pixel, or None if the band is near infrared in disguise.

    Where true alpha is not 0, it is nearly all at the top of a bit depth. A picture never is.
    """
    assert raster.bands.alpha is not None
    band = replace(
        raster, bands=Bands((raster.bands.alpha,), "alpha"), dtype=dtype, nodata=math.nan
    )
    values, valid = sample(band, region)
    shown = values[0][valid & (values[0] > 0)]
    if not shown.size:
        return 1.0
    top = float(shown.max())
    if math.log2(top + 1).is_integer() and np.mean(shown >= 0.98 * top) > 0.6:
        return top / 2  # Half, since JPEG leaves ripples in the transparent part.
    return None
