"""A scene at a quarter of its resolution, which spares the coarse passes decoding it again."""

import math
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsisod.scene.block import coarsened
from rsisod.scene.patch import Patch
from rsisod.scene.resampling import Grid, reduced

FACTOR = 4
# Nearly all, so that an outline stays out of a collar and yet ignores specks of nodata.
LEAST_VALID = 0.9
_MOST_PIXELS = 2**24  # five bytes each; a scene of up to 16,384² pixels


class Quarter:
    """Keeps what passes by of a scene, reduced. What it gives never depends on what it has kept."""

    def __init__(self) -> None:
        self._kept: tuple[Patch, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Quarter, ()

    def start(self, width: int, height: int) -> None:
        """Keep from now on, if a scene of this size fits."""
        shape = math.ceil(height / FACTOR), math.ceil(width / FACTOR)
        if self._kept is None and math.prod(shape) <= _MOST_PIXELS:
            self._size = width, height
            patch = Patch(np.zeros((3, *shape), np.uint8), np.zeros(shape, bool))
            self._kept = patch, np.zeros(shape, bool)

    def keep(self, window: Window, patch: Patch) -> None:
        """Take a window of the scene, unless it cuts through the reduced pixels."""
        if self._kept is None:
            return
        (rgb, valid), known = self._kept
        spans = zip(window.toranges(), self._size[::-1], strict=True)
        if any(start % FACTOR or (stop % FACTOR and stop < end) for (start, stop), end in spans):
            return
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
