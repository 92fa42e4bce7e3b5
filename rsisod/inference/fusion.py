"""How the probabilities seen at several scales become one."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from rsisod.inference.runtimes.interface import Map
from rsisod.models.metadata import PixelFusion

_ROWS = 16  # at a time, which stay in the cache


def fuse(maps: Sequence[Map], how: PixelFusion) -> Map:
    """Combine maps pixel by pixel, with operations that NumPy and torch spell alike.

    Args:
        maps: Probabilities on the working grid, finest scale first.
        how: "mean"; "max"; "context", a mean in which the coarser maps have two thirds of the say;
            or "gate", the geometric mean of the finest map and the best of the coarser ones.
    """
    finest, *coarser = maps
    if not coarser:
        return finest
    match how:
        case "mean":
            return sum(coarser, finest) / len(maps)
        case "context":
            return (finest + 2 * sum(coarser[1:], coarser[0]) / len(coarser)) / 3
        case "max":
            return _maximum(maps)
        case "gate":
            return (finest * _maximum(coarser)) ** 0.5


def mix_doubled(
    target: NDArray[np.uint8], coarse: NDArray[np.uint8], share: float, top: int, left: int
) -> None:
    """Move `target` by `share` towards `coarse` enlarged twice, in 16-bit integers for speed.

    The enlarged map fills the space between the centres of `coarse`, and `target` starts at its
    row `top` and column `left`.
    """
    weight = np.uint16(round(256 * share))
    for first in range(0, len(target), 2 * _ROWS):
        own, rows = target[first : first + 2 * _ROWS], coarse[first // 2 :][: _ROWS + 2]
        if not (rows.any() or own.any()):
            continue
        wide = _doubled((np.multiply(rows, weight, dtype=np.uint16) + 8) >> 4, axis=1)
        mixed = np.multiply(own, 256 - weight, dtype=np.uint16)
        mixed += _doubled(wide, axis=0)[top:, left:][: own.shape[0], : own.shape[1]]
        mixed += 128
        own[:] = np.right_shift(mixed, 8, out=mixed)


def _doubled(values: NDArray[np.uint16], axis: int) -> NDArray[np.uint16]:
    """Return four times the two values that lie between each two neighbours."""
    shape = list(values.shape)
    shape[axis] = 2 * (shape[axis] - 1)
    doubled = np.empty(shape, np.uint16)
    source, result = np.moveaxis(values, axis, 0), np.moveaxis(doubled, axis, 0)
    triple = 3 * source
    result[::2], result[1::2] = triple[:-1] + source[1:], source[:-1] + triple[1:]
    return doubled


def _maximum(maps: Sequence[Map]) -> Map:
    return reduce(lambda best, other: best.clip(min=other), maps)
