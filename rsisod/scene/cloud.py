"""Telling the clear ground in a sample from cloud, so that the tone curve can suit the ground."""

import math

import numpy as np
from numpy.typing import NDArray

_LEAST_COVER = 0.1  # The tone curve copes with less by itself.
_LEAST_VEIL = 0.03  # The same for the thinner cloud that is left round the thick.
_BRIGHTER = 1.5  # How many times brighter than the ground cloud is at least, despite any offset.
_WHITE = 0.8  # The least ratio of what cloud adds to two bands.
_SOFT = 3  # Its range of values, as a multiple of the detail from pixel to pixel.
_COARSE = 5  # Metres a pixel from which cloud has detail too,
_WIDE = 5e6  # and is known by covering more square metres than any airport's concrete.


def clear_ground(
    image: NDArray[np.float64], valid: NDArray[np.bool_], resolution: float | None
) -> NDArray[np.bool_]:
    """Mark the valid pixels of a C×H×W sample that are not cloud. Snow and salt count as cloud.

    Cloud is the brighter of two groups of pixels, if it is white, and soft or very wide.
    That leaves out a coast or a desert beside dark water, and pale concrete beside grass.
    """
    brightness = image.mean(axis=0)
    # Grey is white whatever it shows, also when it fills three bands.
    coarse = (resolution or 0) >= _COARSE and np.ptp(image, axis=0).any()
    clear, least, pixel = valid, _LEAST_COVER, (resolution or 0) ** 2
    while True:
        bright = clear & (brightness > _divide(brightness[clear]))
        dark = clear & ~bright
        if bright.sum() < least * clear.sum():
            return clear
        cloud, ground = (np.median(thinned(image[:, part]), axis=1) for part in (bright, dark))
        added = cloud - ground
        white = added.min() >= _WHITE * added.max() and cloud.mean() >= _BRIGHTER * ground.mean()
        wide = coarse and (valid & ~dark).sum() * pixel >= _WIDE
        if not (white and ground.mean() > 0 and (wide or _is_soft(brightness, bright))):
            return clear
        clear, least = dark, _LEAST_VEIL


def thinned(values: NDArray[np.float64], most: int = 2**15) -> NDArray[np.float64]:
    """Keep at most `most` along the last axis. An odd step does not keep to a chip's columns."""
    return values[..., :: math.ceil(values.shape[-1] / most) | 1]


def _divide(values: NDArray[np.float64]) -> float:
    """Give the value midway between the means of what lies below and above it."""
    values = thinned(values)
    middle = float(np.percentile(values, [1, 99]).mean())
    for _ in range(8):
        above = values > middle
        if above.any() and not above.all():
            middle = float(values[above].mean() + values[~above].mean()) / 2
    return middle


def _is_soft(brightness: NDArray[np.float64], part: NDArray[np.bool_]) -> bool:
    inner = part[:, :-2] & part[:, 1:-1] & part[:, 2:]
    if inner.sum() < part.sum() / 2:
        return False
    detail = np.percentile(abs(thinned(np.diff(brightness, 2)[inner])), 95)
    return bool(np.ptp(np.percentile(thinned(brightness[part]), [25, 75])) >= _SOFT * detail)
