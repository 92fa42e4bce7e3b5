"""A piece of a scene as the model sees it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

Indexes = NDArray[np.intp]


class Patch(NamedTuple):
    """Pixels of the working grid.

    Attributes:
        rgb: 3×H×W, where 255 stands for 1.0. Invalid pixels hold 0.
        valid: H×W, False where the scene has no data.
    """

    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]

    def crop(self, window: Window) -> "Patch":
        """Return a view of a window of it."""
        return Patch(self.rgb[:, *window.toslices()], self.valid[window.toslices()])


def fill_invalid(patch: Patch) -> NDArray[np.uint8]:
    """Mirror the imagery into the invalid pixels of one model window.

    Any flat fill would make the imagery beside it stand out. A mirror image goes on with the
    same colours and texture, so the footprint's edge is not there to be seen.
    """
    rgb, valid = patch
    if valid.all() or not valid.any():
        return rgb
    rgb, valid = rgb.copy(), valid.copy()
    flat, width = rgb.reshape(len(rgb), -1), valid.shape[1]
    # Pixels with no data in their row or column are reached in a second round.
    while not valid.all():
        places = np.flatnonzero(~valid & (valid.any(axis=1, keepdims=True) | valid.any(axis=0)))
        rows, cols = np.divmod(places, width)
        new_cols, across = _mirror(valid, rows, cols)
        new_rows, down = _mirror(valid.T, cols, rows)
        sources = np.where(across <= down, rows * width + new_cols, new_rows * width + cols)
        for band in flat:
            band[places] = band[sources]
        valid.flat[places] = True
    return rgb


def _mirror(valid: NDArray[np.bool_], rows: Indexes, cols: Indexes) -> tuple[Indexes, Indexes]:
    """Find the columns that mirror invalid pixels in their row's nearest data, and its distance."""
    height, width = valid.shape
    # Rows lie end to end, with gaps so wide that no row is the nearest to another's pixels.
    pitch = 4 * max(height, width)
    run_rows, run_cols = np.nonzero(np.diff(valid, axis=1, prepend=False, append=False))
    starts, stops = (run_rows * pitch + run_cols).reshape(-1, 2).T
    places = rows * pitch + cols
    run = np.searchsorted((stops[:-1] + starts[1:] - 1) // 2, places)
    start, length = starts[run], (stops - starts)[run]
    # Go to and fro within the run of data, which may be shorter than the gap.
    phase = (places - start) % (2 * length)
    source = start + np.minimum(phase, 2 * length - 1 - phase)
    return source - rows * pitch, np.maximum(start - places, places - (start + length - 1))
