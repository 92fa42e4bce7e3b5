"""A block of probabilities, which is all that inference hands to tracing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window


def as_probability(values: NDArray[Any]) -> NDArray[np.float32]:
    """Return a block's values from 0 to 1."""
    return values / np.float32(255) if values.dtype == np.uint8 else values


_STEPS = as_probability(np.arange(256, dtype=np.uint8))


@dataclass(frozen=True)
class Block:
    """The probabilities of one box of a grid.

    Attributes:
        window: Where the block lies.
        values: C×H×W probabilities, as floats from 0 to 1 or as bytes from 0 to 255.
        valid: H×W, True where a pixel has data and is inside the AOI.
    """

    window: Window
    values: NDArray[Any]
    valid: NDArray[np.bool_]

    @property
    def probability(self) -> NDArray[np.float32]:
        """The values from 0 to 1."""
        return as_probability(self.values)

    def above(self, channel: int, threshold: float) -> NDArray[np.bool_]:
        """Mark the valid pixels whose probability in a channel is above `threshold`."""
        level: Any = np.float32(threshold)
        if self.values.dtype == np.uint8:
            level = np.uint8(np.count_nonzero(level >= _STEPS) - 1)
        return np.asarray((self.values[channel] > level) & self.valid)

    def crop(self, box: Window) -> "Block":
        """Return the part in `box`, which lies inside the block."""
        rows, cols = slices_of(box, self.window)
        return Block(box, self.values[:, rows, cols], self.valid[rows, cols])

    def enlarged(self, scale: int, box: Window) -> "Block":
        """Return a box of the grid that is `scale` times finer, by repeating each pixel."""
        rows, cols = (
            np.arange(*span) // scale - start
            for span, (start, _) in zip(box.toranges(), self.window.toranges(), strict=True)
        )
        values = self.values.take(rows, axis=1).take(cols, axis=2)
        return Block(box, values, self.valid.take(rows, axis=0).take(cols, axis=1))

    def with_nan(self) -> NDArray[np.float32]:
        """Return the probabilities, with NaN where they are invalid."""
        return np.where(self.valid, self.probability, np.float32(np.nan))


def slices_of(box: Window, within: Window) -> tuple[slice, slice]:
    """Return the rows and columns of `box` in an array that covers `within`."""
    top, left = box.row_off - within.row_off, box.col_off - within.col_off
    return slice(top, top + box.height), slice(left, left + box.width)


def coarsened(box: Window, scale: int) -> Window:
    """Return the box that covers `box` on the grid that is `scale` times coarser."""
    return Window.from_slices(*((a // scale, math.ceil(b / scale)) for a, b in box.toranges()))


def widened(box: Window, margin: int, within: Window) -> Window:
    """Return `box` with a margin, as far as that lies `within`."""
    spans = zip(box.toranges(), within.toranges(), strict=True)
    return Window.from_slices(
        *(
            (max(start - margin, low), min(stop + margin, high))
            for (start, stop), (low, high) in spans
        )
    )
