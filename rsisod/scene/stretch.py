"""One tone curve that turns a scene's stored values into 8-bit levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsisod.scene.cloud import clear_ground, thinned
from rsisod.scene.raster import StoredValues

_PERCENTILES = (2, 50, 75, 98)
_LEVELS = (45.0, 95.0, 120.0, 180.0)  # What those are in aerial photographs.
_SHOULDER = 210.0  # Above this level the curve flattens to fit the brightest things in.
_MAX_LIFT = 4.0  # How much steeper the shadows may be made, to bring the ground up under clouds.
# The standard deviation, in levels, that the calmest ground may be given: in a scene that is
# nothing but noise, and in one whose busy parts vary several times as much.
_MAX_NOISE = (2.0, 5.0)
_MAX_CAST = 0.25  # How far the bands' darkest values may differ, as a share of the contrast.
_CELL = 8
_ENOUGH = 2**20  # Pixels from which percentiles are taken.


@dataclass(frozen=True)
class Stretch:
    """A piecewise linear curve that all bands share, so that colours keep their balance.

    Attributes:
        values: Rising stored values, from black to white.
        levels: The level, 0 to 255, of each.
        gains: A factor for each band that brings it to the first band's units.
        shifts: What is then added to each band.
    """

    values: tuple[float, ...]
    levels: tuple[float, ...] = (0.0, 255.0)
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    shifts: tuple[float, ...] = (0.0, 0.0, 0.0)

    def apply(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Turn C×H×W stored values into levels."""
        result = np.empty(values.shape, np.uint8)
        for band, stored in enumerate(values):
            if stored.dtype == np.uint16:
                self._tables[band].take(stored, out=result[band], mode="clip")
            else:
                result[band] = self._curve(stored, band)
        return result

    @cached_property
    def _tables(self) -> list[NDArray[np.uint8]]:
        return [self._curve(np.arange(2**16), band) for band in range(len(self.gains))]

    def _curve(self, stored: NDArray[Any], band: int) -> NDArray[np.uint8]:
        knots = (np.array(self.values) - self.shifts[band]) / self.gains[band]
        levels = np.interp(stored, knots, self.levels)
        return np.asarray(np.rint(np.fmax(levels, 0)), np.uint8)  # fmax turns NaN into 0.


def fit_stretch(
    sample: StoredValues, scales: list[float], offsets: list[float], resolution: float | None
) -> Stretch:
    """Fit the curve that makes a sample's clear ground look like the training images.

    Args:
        sample: Pixels of the scene, with neighbours kept together.
        scales: Each band's scale tag.
        offsets: Each band's offset tag.
        resolution: Ground metres a pixel, if known.
    """
    if not sample.valid.any():
        return Stretch((0.0, 255.0))
    gains = np.array(scales) / scales[0]
    shifts = (np.array(offsets) - offsets[0]) / scales[0]
    image = np.where(sample.valid, sample.values, 0) * gains[:, None, None] + shifts[:, None, None]
    if step := _eight_bit_step(thinned(image[:, sample.valid], _ENOUGH)):
        return Stretch((0.0, 255 * step), gains=tuple(gains), shifts=tuple(shifts))
    # Saturation and cloud are far above the picture, and would press it flat.
    ground = sample.valid
    if sample.values.dtype == np.uint16 and (unsaturated := ground & (image != 65535).any(0)).any():
        ground = unsaturated
    ground = clear_ground(image, ground, resolution)
    values = thinned(image[:, ground], _ENOUGH)
    level = abs(np.median(values) + offsets[0] / scales[0])
    # The narrowest range that may fill the 255 levels. It keeps an empty sea flat.
    span = max(_noise_span(image, ground), level / 2)
    if sample.values.dtype.kind != "f":
        span = max(span, 128)
    span = span or float(np.ptp(values)) or 1.0
    haze = _haze(values, span)
    knots, levels = _fit_curve(values - haze[:, None], 255 / span)
    return Stretch(knots, levels, tuple(gains), tuple(shifts - haze))


def _eight_bit_step(values: NDArray[np.float64]) -> float | None:
    """Recognise an 8-bit picture that was saved in a wider type, and give the size of a level."""
    low, high = values.min(), values.max()
    for step in (1 / 255, 1 / 256, 1, 4, 8, 16, 64, 256, 257):
        if 0 <= low <= 100 * step and 200 * step <= high <= 255.01 * step:
            levels = values / step
            if np.abs(levels - np.rint(levels)).max() < 1e-3:
                return step
    return None


def _noise_span(image: NDArray[np.float64], valid: NDArray[np.bool_]) -> float:
    """Give the narrowest range that keeps the noise low, from the variation within small cells."""
    rows, cols = (size // _CELL for size in valid.shape)
    crop = np.s_[..., : rows * _CELL, : cols * _CELL]
    whole = valid[crop].reshape(rows, _CELL, cols, _CELL).all(axis=(1, 3))
    cells = (
        image[crop].reshape(len(image), rows, _CELL, cols, _CELL).transpose(1, 3, 0, 2, 4)[whole]
    )
    varied = np.ptp(cells, axis=(2, 3)).any(axis=1)
    if varied.sum() <= len(cells) / 2:
        return 0.0
    calm, busy = np.percentile(cells[varied].std(axis=(2, 3)).mean(axis=1), [2, 90])
    return float(255 * calm / np.interp(busy / calm, (2, 3.5), _MAX_NOISE))


def _haze(values: NDArray[np.float64], span: float) -> NDArray[np.float64]:
    """Give the part of each band's floor that is more of a colour cast than photographs have.

    The atmosphere adds most to blue, which would turn an uncorrected satellite scene blue.
    """
    floors, tops = np.percentile(values, [2, 98], axis=1)
    cast = floors - floors.min()
    allowed = _MAX_CAST * max((tops - floors).max(), span * (_LEVELS[-1] - _LEVELS[0]) / 255)
    return np.asarray(cast * (1 - allowed / max(cast.max(), allowed)))


def _fit_curve(
    values: NDArray[np.float64], max_slope: float
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    *marks, top = np.percentile(values, [*_PERCENTILES, 99.999])
    knots, levels = [marks[0]], [_LEVELS[0]]
    slope = max_slope
    for mark, target in zip(marks[1:], _LEVELS[1:], strict=True):
        # Percentiles that coincide, as in a constant image, are moved a level apart.
        width = max(mark - knots[-1], 1 / max_slope)
        even = max(_LEVELS[-1] - levels[-1], 1) / max(marks[-1] - knots[-1], width)
        # The curve only ever flattens, as a camera's does.
        slope = min(np.clip((target - levels[-1]) / width, even, _MAX_LIFT * even), slope)
        knots.append(knots[-1] + width)
        levels.append(levels[-1] + slope * width)
    black = knots[0] - levels[0] * (knots[1] - knots[0]) / (levels[1] - levels[0])
    shoulder, white = (knots[-1] + (level - levels[-1]) / slope for level in (_SHOULDER, 255))
    knots, levels = [black, *knots, shoulder, max(white, top)], [0, *levels, _SHOULDER, 255]
    return tuple(map(float, knots)), tuple(map(float, levels))
