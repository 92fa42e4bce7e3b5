"""Find the 4-connected pieces of one block. This step is pure, so it runs on any worker."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.vector.corners import Corners, Integers, add_up

# Probabilities are summed as integers, so a score does not depend on the order of addition.
# At this scale the sum over the largest scene, 10^12 pixels, still fits in 63 bits.
SCORE_SCALE = 2**23
TALLY = np.dtype([("pixels", "<i8"), ("total", "<i8"), ("peak", "<f4"), ("truncated", "?")])
BACKGROUND, INVALID = -1, -2


@dataclass(frozen=True)
class Block:
    """The probabilities of one box of the working grid.

    Attributes:
        window: Where the block lies.
        probability: H×W, from 0 to 1.
        valid: H×W, True where a pixel has data and is inside the AOI.
    """

    window: Window
    probability: NDArray[np.float32]
    valid: NDArray[np.bool_]


@dataclass(frozen=True)
class Pieces:
    """The objects, and parts of objects, in one block.

    Attributes:
        window: Where the block lies.
        tallies: One `TALLY` for each piece.
        corners: The pieces' outlines on the working grid, sorted by piece.
        border: The top row, bottom row, left column and right column, end to end. Each pixel
            holds its piece's number, `BACKGROUND` or `INVALID`.
    """

    window: Window
    tallies: NDArray[np.void]
    corners: Corners
    border: NDArray[np.int32]

    def to_bytes(self) -> bytes:
        """Serialise, without pickle."""
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer,
            window=np.array(self.window.flatten(), np.int64),
            tallies=self.tallies,
            corners=self.corners,
            border=self.border,
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read the result of `to_bytes`.

        Raises:
            ValueError: The data is cut short or damaged.
        """
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                window = Window(*arrays["window"].tolist())
                return cls(window, arrays["tallies"], arrays["corners"], arrays["border"])
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
            raise ValueError(f"damaged pieces: {error}") from error


def trace(block: Block, threshold: float) -> Pieces:
    """Find the connected sets of valid pixels whose probability is above `threshold`."""
    mask = (block.probability > np.float32(threshold)) & block.valid
    row, start, stop = _find_runs(mask)
    piece = _label_runs(row, start, stop, stride=mask.shape[1] + 1)
    return Pieces(
        block.window,
        _tally(block, mask, piece, stop - start),
        _outline(block.window, piece, row, start, stop),
        _border(block.valid, mask, piece, row, start, stop),
    )


def _find_runs(mask: NDArray[np.bool_]) -> tuple[Integers, Integers, Integers]:
    """Return the row, first column and end column of each horizontal run, in reading order."""
    changes = np.diff(mask, axis=1, prepend=False, append=False)
    row, column = np.divmod(np.flatnonzero(changes), changes.shape[1])
    return row[::2], column[::2], column[1::2]


def _label_runs(row: Integers, start: Integers, stop: Integers, stride: int) -> Integers:
    """Number the runs so that those that share an edge have the same number."""
    start, stop = row * stride + start, row * stride + stop
    first_below = np.searchsorted(stop, start + stride, side="right")
    count_below = np.searchsorted(start, stop + stride, side="left") - first_below
    root = np.arange(len(row))
    upper = root.repeat(count_below)
    skipped = first_below - (np.cumsum(count_below) - count_below)
    lower = np.arange(len(upper)) + skipped[upper]
    # Union-find over all links at once: hook roots onto lower ones, then flatten the trees.
    while len(upper):
        np.minimum.at(root, np.maximum(upper, lower), np.minimum(upper, lower))
        while not np.array_equal(root, higher := root[root]):
            root = higher
        upper, lower = root[upper], root[lower]
        apart = upper != lower
        upper, lower = upper[apart], lower[apart]
    return np.unique(root, return_inverse=True)[1]


def _tally(
    block: Block, mask: NDArray[np.bool_], piece: Integers, length: Integers
) -> NDArray[np.void]:
    values = block.probability[mask]
    offsets = np.cumsum(length) - length
    tallies = np.zeros(int(piece.max(initial=-1)) + 1, TALLY)
    totals = np.add.reduceat((values * SCORE_SCALE).astype(np.int64), offsets)
    np.add.at(tallies["pixels"], piece, length)
    np.add.at(tallies["total"], piece, totals)
    np.maximum.at(tallies["peak"], piece, np.maximum.reduceat(values, offsets))
    if len(values) and not block.valid.all():
        # What lies beyond the block is for the joiner to judge.
        valid = np.pad(block.valid, 1, constant_values=True)
        enclosed = valid[:-2, 1:-1] & valid[2:, 1:-1] & valid[1:-1, :-2] & valid[1:-1, 2:]
        tallies["truncated"][piece[np.logical_or.reduceat(~enclosed[mask], offsets)]] = True
    return tallies


def _outline(
    window: Window, piece: Integers, row: Integers, start: Integers, stop: Integers
) -> Corners:
    top, left, right = row + window.row_off, start + window.col_off, stop + window.col_off
    one = np.ones_like(piece)
    rectangles = [
        (piece, top, left, one),
        (piece, top, right, -one),
        (piece, top + 1, left, -one),
        (piece, top + 1, right, one),
    ]
    return add_up(np.array(rectangles, np.int32).transpose(0, 2, 1).reshape(-1, 4))


def _border(
    valid: NDArray[np.bool_],
    mask: NDArray[np.bool_],
    piece: Integers,
    row: Integers,
    start: Integers,
    stop: Integers,
) -> NDArray[np.int32]:
    def rim(array: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.concatenate([array[0], array[-1], array[:, 0], array[:, -1]])

    height, width = mask.shape
    rows = [piece[runs].repeat((stop - start)[runs]) for runs in (row == 0, row == height - 1)]
    border = np.where(rim(valid), BACKGROUND, INVALID).astype(np.int32)
    border[rim(mask)] = np.concatenate([*rows, piece[start == 0], piece[stop == width]])
    return border
