"""Changing a grid's resolution so that a pixel's value never depends on the window asked for."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window, intersect

from rsisod.scene.block import widened
from rsisod.scene.patch import Patch

_PIECE = 2**20  # Source pixels to hold at once.


class Grid(NamedTuple):
    """A picture of some size that can be read by window."""

    width: int
    height: int
    read: Callable[[Window], Patch]


class _Taps(NamedTuple):
    """Along one axis: the source pixels that make up each new one, and their weights."""

    start: int
    length: int
    indexes: NDArray[np.intp]
    weights: NDArray[np.float32]


def resized(source: Grid, width: int, height: int) -> Grid:
    """Give the same ground at another size: by area when shrinking, bilinearly when enlarging."""
    if (width, height) == source[:2]:
        return source

    def read(window: Window) -> Patch:
        cols = _taps(window.col_off, window.width, width, source.width)
        rows = _taps(window.row_off, window.height, height, source.height)
        rgb, valid = source.read(Window(cols.start, rows.start, cols.length, rows.length))
        sums = _weigh(_weigh(np.concatenate([rgb, valid[None]]), rows, axis=1), cols, axis=2)
        valid = sums[-1] >= 0.5
        return Patch(np.rint(sums[:-1] / np.maximum(sums[-1], 0.5) * valid).astype(np.uint8), valid)

    cost = max(source.width * source.height / (width * height), 1)
    return Grid(width, height, lambda window: _in_pieces(read, window, cost))


def reduced(source: Grid, scale: int, least: float = 0) -> Grid:
    """Give a grid whose pixels are the mean of the valid ones among scale × scale.

    A pixel is valid if more than the share `least` of its parts are.
    """
    if scale == 1:
        return source

    def read(window: Window) -> Patch:
        left, top, width, height = (number * scale for number in window.flatten())
        width, height = min(width, source.width - left), min(height, source.height - top)
        rgb, valid = source.read(Window(left, top, width, height))
        counts = _block_sums(valid[None], scale)[0]
        means = (_block_sums(rgb, scale) + counts // 2) // np.maximum(counts, 1)
        if not least or valid.all():
            return Patch(means.astype(np.uint8), counts > 0)
        enough = counts > least * _block_sums(np.ones_like(valid)[None], scale)[0]
        return Patch((means * enough).astype(np.uint8), enough)

    size = math.ceil(source.width / scale), math.ceil(source.height / scale)
    return Grid(*size, lambda window: _in_pieces(read, window, scale**2))


def flipped(source: Grid) -> Grid:
    """Give a grid with its rows in reverse order."""

    def read(window: Window) -> Patch:
        left, top, width, height = window.flatten()
        rgb, valid = source.read(Window(left, source.height - top - height, width, height))
        return Patch(rgb[:, ::-1].copy(), valid[::-1].copy())

    return source._replace(read=read)


def cropped(source: Grid, box: Window) -> Grid:
    """Give a grid of the same size that has no data outside `box`, and reads nothing there."""

    def read(window: Window) -> Patch:
        if not intersect(window, box):  # One pixel shows how many bands there are.
            bands = len(source.read(Window(box.col_off, box.row_off, 1, 1)).rgb)
            shape = window.height, window.width
            return Patch(np.zeros((bands, *shape), np.uint8), np.zeros(shape, bool))
        part = widened(window, 0, box)
        rgb, valid = source.read(part)
        spans = zip(part.toranges(), window.toranges(), strict=True)
        pads = [(start - low, high - stop) for (start, stop), (low, high) in spans]
        return Patch(np.pad(rgb, [(0, 0), *pads]), np.pad(valid, pads))

    return source._replace(read=read)


def stored_window(window: Window, size: tuple[int, int], extent: Window, flip: bool) -> Window:
    """Find a window of a working grid of this size on the grid of its files."""
    (top, bottom), (left, right) = window.toranges()
    if flip:
        top, bottom = size[1] - bottom, size[1] - top
    cols = left * extent.width // size[0], math.ceil(right * extent.width / size[0])
    rows = top * extent.height // size[1], math.ceil(bottom * extent.height / size[1])
    return Window.from_slices(rows, cols)


def _in_pieces(read: Callable[[Window], Patch], window: Window, cost: float) -> Patch:
    """Read a window in halves until each needs few source pixels, at `cost` for each of its own."""
    left, top, width, height = window.flatten()
    if width * height * cost <= _PIECE or width * height == 1:
        return read(window)
    # Wide pieces suit files that are stored in rows.
    if height > 1 and width <= 16 * height:
        axis, half = -2, height // 2
        parts = Window(left, top, width, half), Window(left, top + half, width, height - half)
    else:
        axis, half = -1, width // 2
        parts = Window(left, top, half, height), Window(left + half, top, width - half, height)
    rgbs, valids = zip(*(_in_pieces(read, part, cost) for part in parts), strict=True)
    return Patch(np.concatenate(rgbs, axis), np.concatenate(valids, axis))


def _taps(start: int, count: int, size: int, source_size: int) -> _Taps:
    factor = source_size / size
    reach = max(factor, 1)  # A box one source pixel wide interpolates linearly.
    centres = (np.arange(start, start + count) + 0.5) * factor
    low, high = np.clip([centres - reach / 2, centres + reach / 2], 0, source_size)
    indexes = low.astype(np.intp) + np.arange(math.ceil(reach) + 1)[:, None]
    weights = np.maximum(np.minimum(indexes + 1, high) - np.maximum(indexes, low), 0) / (high - low)
    indexes = np.minimum(indexes, source_size - 1)
    first, last = int(indexes[0, 0]), int(indexes[-1, -1])
    return _Taps(first, last - first + 1, indexes - first, weights.astype(np.float32))


def _weigh(array: NDArray[Any], taps: _Taps, axis: int) -> NDArray[np.float32]:
    weights = taps.weights[:, :, None] if axis == 1 else taps.weights
    total: NDArray[np.float32] = array.take(taps.indexes[0], axis) * weights[0]
    for indexes, weight in zip(taps.indexes[1:], weights[1:], strict=True):
        total += array.take(indexes, axis) * weight
    return total


def _block_sums(array: NDArray[Any], scale: int) -> NDArray[Any]:
    count, height, width = array.shape
    dtype = np.min_scalar_type(256 * scale**2)
    rows = np.zeros((count, math.ceil(height / scale), width), dtype)
    for offset in range(scale):
        part = array[:, offset::scale]
        rows[:, : part.shape[1]] += part
    sums = np.zeros((*rows.shape[:2], math.ceil(width / scale)), dtype)
    for offset in range(scale):
        part = rows[:, :, offset::scale]
        sums[:, :, : part.shape[2]] += part
    return sums
