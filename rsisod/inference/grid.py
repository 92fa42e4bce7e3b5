"""Where windows and blocks lie. Windows depend on the scene's size alone, never on the blocks."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.models.metadata import FITTED_STEP

Cell: TypeAlias = tuple[int, int]
"""A row and a column in a grid of windows or of chunks."""

BLOCK_WIDTH = 8192  # wide, so that few windows straddle two columns of blocks and run twice
FITTED_WINDOWS = 4  # along a side with more, smaller ones save little
FITTED_LEAST = 256  # pixels; in a window smaller than its training crops, a network goes astray


def split_region(region: Window, width: int, height: int) -> Iterator[Window]:
    """Tile `region` with blocks, down each column in turn, so that each follows a neighbour."""
    (top, bottom), (left, right) = region.toranges()
    for col in range(left, right, width):
        for row in range(top, bottom, height):
            yield Window(col, row, min(width, right - col), min(height, bottom - row))


class Axis:
    """The windows along one side of a grid.

    They follow each other at a fixed stride, and the last moves back to end at the edge. A side
    shorter than a window lies in the middle of a single one.

    With `fit`, a side of a few windows gets the smallest of which as many still cover it.

    Attributes:
        window: The pixels of each window.
        step: The stride.
        starts: The first pixel of each window; negative for a side shorter than a window.
    """

    def __init__(self, size: int, window: int, overlap: int, fit: bool = False) -> None:
        count = max(math.ceil((size - overlap) / (window - overlap)), 1)
        if fit and count <= FITTED_WINDOWS:
            needed = max((size + (count - 1) * overlap) / count, FITTED_LEAST)
            window = min(window, math.ceil(needed / FITTED_STEP) * FITTED_STEP)
        self.size = size
        self.window = window
        self.step = max(window - overlap, 1)
        spare = size - window
        self.starts = [*range(0, spare, self.step), spare] if spare >= 0 else [spare // 2]

    def covering(self, span: range) -> range:
        """Return the indices of the windows that hold any pixel of `span`."""
        first = bisect_right(self.starts, span.start - self.window)
        return range(first, bisect_left(self.starts, span.stop))

    def span(self, index: int) -> range:
        """Return the pixels of a window that lie on the grid."""
        start = self.starts[index]
        return range(max(start, 0), min(start + self.window, self.size))

    def leads(self, index: int) -> tuple[int, ...]:
        """Return how far before a window each earlier one that overlaps it starts."""
        start = self.starts[index]
        earlier = self.starts[bisect_right(self.starts, start - self.window) : index]
        return tuple(start - other for other in earlier)


def blend_weights(window: int, leads: tuple[int, ...]) -> NDArray[np.float32]:
    """Return a window's share of the Hann weight that it and the earlier windows give each pixel.

    Moving a running mean towards each window in turn by this share gives the weighted mean of them
    all. The share is 1 where no earlier window reaches, so edges and corners are never dimmed, and
    windows that agree give their value back exactly.
    """
    hann = np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2
    total = hann.copy()
    for lead in leads:
        total[: window - lead] += hann[lead:]
    return np.asarray(hann / total, np.float32)


def overlap_slices(span: range, other: range) -> tuple[slice, slice]:
    """Return the pixels that two spans share, as a slice of each."""
    start, stop = max(span.start, other.start), min(span.stop, other.stop)
    return (
        slice(start - span.start, stop - span.start),
        slice(start - other.start, stop - other.start),
    )


def spans(box: Window) -> tuple[range, range]:
    """Return a box's rows and columns."""
    rows, cols = box.toranges()
    return range(*rows), range(*cols)


def box_of(rows: range, cols: range) -> Window:
    """Return the box with these rows and columns."""
    return Window(cols.start, rows.start, len(cols), len(rows))
