"""A scene at a quarter of its resolution, which spares the coarse passes decoding it again."""

import math
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.scene.block import coarsened
from rsisod.scene.patch import Patch
from rsisod.scene.resampling import Grid, reduced

FACTOR = 4
# Nearly all, so that an outline stays out of a collar and yet ignores specks of nodata.
LEAST_VALID = 0.9
_MOST_PIXELS = 16_384**2  # of which 84 MB are kept


class Quarter:
    """Keeps what passes by of a scene, reduced. What it gives never depends on what it has kept."""

    def __init__(self) -> None:
        self._size: tuple[int, int] | None = None
        self._kept: tuple[Patch, NDArray[np.bool_]] | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Quarter, ()

    def start(self, width: int, height: int) -> None:
        """Keep from now on, if a scene of this size fits."""
        if width * height <= _MOST_PIXELS:
            self._size = width, height

    def keep(self, window: Window, patch: Patch) -> None:
        """Take a window of the scene, unless it cuts through the reduced pixels."""
        if self._size is None:
            return
        spans = zip(window.toranges(), self._size[::-1], strict=True)
        if any(start % FACTOR or (stop % FACTOR and stop < end) for (start, stop), end in spans):
            return
        with self._lock:
            if self._kept is None:
                shape = [math.ceil(side / FACTOR) for side in self._size[::-1]]
                empty = Patch(np.zeros((len(patch.rgb), *shape), np.uint8), np.zeros(shape, bool))
                self._kept = empty, np.zeros(shape, bool)
        (rgb, valid), known = self._kept
        place = coarsened(window, FACTOR).toslices()
        if not known[place].all():
            whole = Grid(window.width, window.height, patch.crop)
            small = reduced(whole, FACTOR, LEAST_VALID)
            rgb[:, *place], valid[place] = small.read(Window(0, 0, small.width, small.height))
            known[place] = True

    def grid(self, scene: Grid) -> Grid:
        """Give the reduced scene, which is read only where it is not kept."""
        small = reduced(scene, FACTOR, LEAST_VALID)

        def read(window: Window) -> Patch:
            if self._kept is None or not self._kept[1][window.toslices()].all():
                return small.read(window)
            rgb, valid = self._kept[0].crop(window)
            return Patch(rgb.copy(), valid.copy())

        return small._replace(read=read)
