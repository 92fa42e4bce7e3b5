"""A piece of a scene as the model sees it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Patch(NamedTuple):
    """Pixels of the working grid.

    Attributes:
        rgb: 3×H×W, where 255 stands for 1.0. Invalid pixels hold 0.
        valid: H×W, False where the scene has no data.
    """

    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]


def fill_invalid(patch: Patch) -> NDArray[np.uint8]:
    """Mirror the imagery into the invalid pixels of one model window.

    Any flat fill would make the imagery beside it stand out. A mirror image goes on with the
    same colours and texture, so the footprint's edge is not there to be seen.
    """
    rgb, valid = patch
    if valid.all() or not valid.any():
        return rgb
    height, width = valid.shape
    # Pixels with no data in their row or column are reached in a second round.
    while not valid.all():
        cols, across = _mirror_in_rows(valid)
        rows, down = (found.T for found in _mirror_in_rows(np.ascontiguousarray(valid.T)))
        source = np.where(
            across <= down,
            np.arange(height)[:, None] * width + cols,
            rows * width + np.arange(width),
        )
        rgb = rgb.reshape(3, -1).take(source, axis=1)
        valid = valid.any(axis=1, keepdims=True) | valid.any(axis=0)
    return rgb


def _mirror_in_rows(valid: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Give each pixel the column that mirrors it in its row's nearest data, and how far that is."""
    cols = np.arange(valid.shape[1], dtype=np.int32)
    left, to_left = _mirror_leftwards(valid, cols)
    right, to_right = (found[:, ::-1] for found in _mirror_leftwards(valid[:, ::-1], cols))
    source = np.where(to_left <= to_right, left, cols[-1] - right)
    return np.clip(source, 0, cols[-1]), np.minimum(to_left, to_right)


def _mirror_leftwards(
    valid: NDArray[np.bool_], cols: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    far = np.int32(-(2**20))
    starts = valid.copy()
    starts[:, 1:] &= ~valid[:, :-1]
    last = np.maximum.accumulate(np.where(valid, cols, far), axis=1)
    first = np.maximum.accumulate(np.where(starts, cols, far), axis=1)
    distance, length = cols - last, last - first + 1
    # Go to and fro within the run of data, which may be shorter than the gap.
    step = (distance - 1) % (2 * length)
    return last - np.minimum(step, 2 * length - 1 - step), distance
