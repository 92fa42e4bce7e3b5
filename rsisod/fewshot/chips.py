"""Small pictures of the examples and of the ground, with the pixels in them to learn from."""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.windows import Window

from rsisod.fewshot.examples import Example
from rsisod.scene import Imagery, Patch, fill_invalid
from rsisod.scene.block import slices_of, widened

CHIP = 128  # pixels of the network's input
RING = 12  # the same, round an example, which are taken not to be part of one
POINTS = 40  # of each role in a chip
MAX_SURROUNDINGS = 2  # chips from a point of a large example's outline, beyond which it is not read
NEARBY = 8  # chips from an example, within which half of the ground is sampled
SMALL_SCENE = 2**22  # pixels that cost less to read at once than chip by chip
ZOOMS = (0.6, 1.4)
BRIGHTNESS, TINT = 0.2, 0.06  # standard deviations of an example's log gain: in all bands, and each


class Role(IntEnum):
    """Where a sampled pixel lies."""

    EXAMPLE = 0
    RING = 1
    UNLIKE = 2
    GROUND = 3


SAMPLE = np.dtype([("row", "i2"), ("col", "i2"), ("role", "u1"), ("label", "i1")])


class Chip(NamedTuple):
    """B×H×W levels, and the `SAMPLE`s in them."""

    pixels: NDArray[np.uint8]
    samples: NDArray[np.void]


class Cutter:
    """Cuts the chips of one scene."""

    def __init__(
        self, scene: Imagery, examples: Sequence[Example], zoom: int, rng: np.random.Generator
    ) -> None:
        """`examples` lie on the grid of `scene`, which the network sees `zoom` times enlarged."""
        self._examples, self._rng = examples, rng
        self._side, self._ring = CHIP // zoom, RING / zoom
        self._grid = grid = Window(0, 0, scene.width, scene.height)
        self._read: Callable[[Window], Patch] = scene.read
        if scene.width * scene.height <= SMALL_SCENE:
            rgb, valid = scene.read(grid)
            self._read = lambda box: Patch(
                rgb[:, *slices_of(box, grid)], valid[slices_of(box, grid)]
            )

    def around(self, example: Example, count: int) -> Iterator[Chip]:
        """Yield an example turned, scaled and recoloured at random, so that a few go further."""
        box = self._surroundings(example.shape)
        rgb, valid = self._read(box)
        own = _burn([example.shape], box) & valid
        ring = _burn([example.shape.buffer(self._ring)], box) & valid
        ring &= ~_burn([example.shape, *(e.shape for e in self._examples if e.wanted)], box)
        roles = {Role.EXAMPLE: own, Role.RING: ring} if example.wanted else {Role.UNLIKE: own}
        centres = np.argwhere(own)
        for number in range(count if len(centres) else 0):
            rows, cols, inside = self._warp(self._rng.choice(centres), valid.shape)
            pixels = fill_invalid(Patch(rgb[:, rows, cols], valid[rows, cols]))
            if number % 4:
                gains = self._rng.normal(self._rng.normal(0, BRIGHTNESS), TINT, (len(rgb), 1, 1))
                recoloured = (pixels * np.exp(gains)).clip(0, 255).astype(np.uint8)
                pixels = np.where(own[rows, cols], recoloured, pixels)
            samples = [
                self._sample(mask[rows, cols] & inside, role, example.label)
                for role, mask in roles.items()
            ]
            yield Chip(pixels, np.concatenate(samples))

    def ground(self, count: int) -> Iterator[Chip]:
        """Yield chips from anywhere in the scene and, as many, from near the examples."""
        size = np.array([self._grid.width, self._grid.height])
        for attempt in range(4 * count):  # a collar may fill most of a scene
            low, high = np.zeros(2), size
            if attempt % 2:
                near = self._examples[int(self._rng.integers(len(self._examples)))].shape.bounds[:2]
                low, high = np.clip(
                    np.add.outer([-NEARBY * self._side, NEARBY * self._side], near), 0, size
                )
            corner = self._rng.uniform(low, high) - self._side / 2
            left, top = np.maximum(np.minimum(corner, size - self._side), 0).astype(int).tolist()
            patch = self._read(Window(left, top, self._side, self._side).intersection(self._grid))
            if patch.valid.any():
                spare = [(0, 0), *((0, self._side - side) for side in patch.valid.shape)]
                pixels = np.pad(fill_invalid(patch), spare, "symmetric")
                yield Chip(pixels, self._sample(patch.valid, Role.GROUND, -1))
                if not (count := count - 1):
                    return

    def _surroundings(self, shape: shapely.Polygon) -> Window:
        """Return the box round an example or, of a large one, round a point of its outline."""
        point = shape.exterior.interpolate(self._rng.random(), normalized=True)
        near = point.buffer(MAX_SURROUNDINGS * self._side, cap_style="square")
        left, top, right, bottom = map(int, (shape.envelope & near).bounds)
        return widened(Window(left, top, right - left, bottom - top), self._side, self._grid)

    def _warp(
        self, centre: NDArray[np.intp], shape: tuple[int, ...]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
        """Return the source pixel of each in a chip, and where that is not a mirror image."""
        angle = self._rng.uniform(0, math.tau)
        turn = np.exp(1j * angle - self._rng.uniform(*np.log(ZOOMS)))
        steps = np.arange(self._side) - self._side // 2
        offsets = (steps + 1j * self._rng.choice([-1, 1]) * steps[:, None]) * turn
        wanted = np.rint([offsets.imag, offsets.real]).astype(np.intp) + centre[:, None, None]
        sides = np.reshape(shape, (2, 1, 1))
        phase = wanted % (2 * sides)
        rows, cols = mirrored = np.minimum(phase, 2 * sides - 1 - phase)
        return rows, cols, (mirrored == wanted).all(axis=0)

    def _sample(self, mask: NDArray[np.bool_], role: Role, label: int) -> NDArray[np.void]:
        places = np.flatnonzero(mask)
        samples = np.zeros(POINTS if len(places) else 0, SAMPLE)
        chosen = self._rng.choice(places, len(samples))
        samples["row"], samples["col"] = np.divmod(chosen, mask.shape[1])
        samples["role"], samples["label"] = role, label
        return samples


def _burn(shapes: Sequence[shapely.Geometry], box: Window) -> NDArray[np.bool_]:
    origin = Affine.translation(box.col_off, box.row_off)
    return np.asarray(
        rasterize(shapes, (box.height, box.width), transform=origin, dtype="uint8") > 0
    )
