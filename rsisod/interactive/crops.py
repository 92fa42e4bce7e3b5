"""Square crops of a scene, cut along any rectangle and at any size."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window

from rsisod.scene import Imagery, Patch, Scene, fill_invalid

_LARGEST_READ = 1024  # pixels along a side, which a long and thin rectangle would exceed
_ALIASING = 1.3  # Bilinear sampling skips pixels where it shrinks by more.


class Crop(NamedTuple):
    """What the model is shown.

    Attributes:
        rgb: H×W×3. Beyond the scene's data lies its mirror image.
        valid: H×W, True where the scene has data.
        to_grid: From the crop's columns and rows to those of the working grid.
    """

    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]
    to_grid: Affine


class Cropper:
    """Cuts crops from one scene. A large one is read from overviews, if the scene has them."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.bounds = shapely.box(0, 0, scene.width, scene.height)
        self._levels: dict[int, Imagery] = {1: scene}

    def close(self) -> None:
        """Close the files. They open again when read."""
        for level in self._levels.values():
            level.close()

    def crop(self, frame: Affine, size: int) -> Crop:
        """Cut out the rectangle that `frame` makes of the unit square. It must touch the scene."""
        to_grid = frame @ Affine.scale(1 / size)
        shrink = min(math.hypot(*column) for column in to_grid.column_vectors[:2])
        corners = np.array([frame @ corner for corner in ((0, 0), (0, 1), (1, 0), (1, 1))])
        coarsest = max(shrink, np.ptp(corners, axis=0).max() / _LARGEST_READ, 1)
        scale = 2 ** int(math.log2(coarsest))
        low = np.floor(corners.min(axis=0) / scale).astype(int) - 1
        high = np.ceil(corners.max(axis=0) / scale).astype(int) + 1
        rgb, valid = self._read(scale, low, high)
        layers = [Image.fromarray(rgb.transpose(1, 2, 0)), Image.fromarray(valid * np.uint8(255))]
        placed = Affine.translation(*-low) @ Affine.scale(1 / scale) @ to_grid
        if shrink / scale > _ALIASING:
            sides = np.ceil((high - low) * scale / shrink).astype(int)
            layers = [layer.resize(sides.tolist(), Image.Resampling.BOX) for layer in layers]
            placed = Affine.scale(*sides / (high - low)) @ placed
        warp = (size, size), Image.Transform.AFFINE, placed[:6], Image.Resampling.BILINEAR
        rgb, share = (np.asarray(layer.transform(*warp)) for layer in layers)
        return Crop(rgb, share > 127, to_grid)

    def _read(self, scale: int, low: NDArray[np.int_], high: NDArray[np.int_]) -> Patch:
        """Read a box of a coarser grid, mirroring the imagery into what it lacks."""
        if scale not in self._levels:
            self._levels[scale] = self.scene.coarsened(scale)
        level = self._levels[scale]
        start, stop = np.maximum(low, 0), np.minimum(high, (level.width, level.height))
        patch = level.read(Window(*start.tolist(), *(stop - start).tolist()))
        margins = np.column_stack([start - low, high - stop])[::-1]
        rgb = np.pad(fill_invalid(patch), [(0, 0), *margins], mode="symmetric")
        return Patch(rgb, np.pad(patch.valid, margins))
