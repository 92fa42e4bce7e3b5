"""Find the 4-connected pieces in one block of a label image.

Working on runs makes this 3 to 10 times as fast as `ndimage.label` with `features.shapes`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.scene.block import as_probability, slices_of
from rsisod.vector.corners import Corners, Integers, add_up
from rsisod.vector.labelling import LabelImage
from rsisod.vector.runs import Runs, find_runs

# Probabilities are summed as integers, so a score does not depend on the order of addition.
# At this scale the sum over the largest scene, 10^12 pixels, still fits in 63 bits.
SCORE_SCALE = 2**23
# `exposed` counts the sides of its pixels that face nodata, or the edge of the scene or the AOI.
TALLY = np.dtype(
    [("pixels", "<i8"), ("total", "<i8"), ("peak", "<f4"), ("exposed", "<i8"), ("channel", "u1")]
)
BACKGROUND, INVALID = -1, -2


@dataclass(frozen=True)
class Pieces:
    """The objects, and parts of objects, in one block.

    Attributes:
        window: Where the block lies.
        tallies: One `TALLY` for each piece.
        corners: The pieces' outlines on the block's grid, sorted by piece.
        border: The top row, bottom row, left column and right column, end to end. Each pixel
            holds its piece's number, `BACKGROUND` or `INVALID`.
        ends: Where on the border the next pixel outside is known to have another label.
    """

    window: Window
    tallies: NDArray[np.void]
    corners: Corners
    border: NDArray[np.int32]
    ends: NDArray[np.bool_]


def trace(image: LabelImage, box: Window) -> Pieces:
    """Find the pieces in `box`. Any more of the image shows which go on beyond it."""
    inner = slices_of(box, image.window)
    labels, valid = image.labels[inner], image.valid[inner]
    runs, mask = find_runs(labels), labels > 0
    tallies = _tally(runs, mask, image.score[inner], valid)
    tallies["channel"][runs.component] = image.channel[inner][runs.row, runs.start]
    ends = _beyond(image.labels, *inner) != _rim(labels)
    return Pieces(box, tallies, _outline(box, runs), _border(valid, mask, runs), ends)


def _tally(
    runs: Runs, mask: NDArray[np.bool_], score: NDArray[Any], valid: NDArray[np.bool_]
) -> NDArray[np.void]:
    values, piece, length = as_probability(score[mask]), runs.component, runs.stop - runs.start
    offsets = np.cumsum(length) - length
    tallies = np.zeros(int(piece.max(initial=-1)) + 1, TALLY)
    totals = np.add.reduceat((values * SCORE_SCALE).astype(np.int64), offsets)
    np.add.at(tallies["pixels"], piece, length)
    np.add.at(tallies["total"], piece, totals)
    np.maximum.at(tallies["peak"], piece, np.maximum.reduceat(values, offsets))
    if len(values) and not valid.all():
        # What lies beyond the block is for the joiner to judge.
        void = np.pad(~valid, 1).view(np.uint8)
        sides = void[:-2, 1:-1] + void[2:, 1:-1] + void[1:-1, :-2] + void[1:-1, 2:]
        np.add.at(tallies["exposed"], piece, np.add.reduceat(sides[mask], offsets, dtype=np.int64))
    return tallies


def _outline(window: Window, runs: Runs) -> Corners:
    piece, top = runs.component, runs.row + window.row_off
    left, right = runs.start + window.col_off, runs.stop + window.col_off
    one = np.ones_like(piece)
    rectangles = [
        (piece, top, left, one),
        (piece, top, right, -one),
        (piece, top + 1, left, -one),
        (piece, top + 1, right, one),
    ]
    return add_up(np.array(rectangles, np.int32).transpose(0, 2, 1).reshape(-1, 4))


def _rim(array: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([array[0], array[-1], array[:, 0], array[:, -1]])


def _beyond(labels: Integers, rows: slice, cols: slice) -> Integers:
    """Return the labels next to a box's rim, or the rim's own where the image ends."""
    height, width = labels.shape
    above, below = max(rows.start - 1, 0), min(rows.stop, height - 1)
    before, after = max(cols.start - 1, 0), min(cols.stop, width - 1)
    return np.concatenate(
        [labels[above, cols], labels[below, cols], labels[rows, before], labels[rows, after]]
    )


def _border(valid: NDArray[np.bool_], mask: NDArray[np.bool_], runs: Runs) -> NDArray[np.int32]:
    row, start, stop, piece = runs
    height, width = mask.shape
    rows = [piece[on].repeat((stop - start)[on]) for on in (row == 0, row == height - 1)]
    border = np.where(_rim(valid), BACKGROUND, INVALID).astype(np.int32)
    border[_rim(mask)] = np.concatenate([*rows, piece[start == 0], piece[stop == width]])
    return border
