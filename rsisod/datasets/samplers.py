"""Choosing crops so that a few objects are not lost in much background."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window
from torchgeo.samplers import GeoSampler

from rsisod.datasets.ground import LabelledScene

Box = tuple[slice, slice]

_TRIES = 100
_OPEN_SCENES = 32  # A folder of chips has more files than a process may hold open.


class BalancedSampler(GeoSampler):
    """Yields square crops, a fixed share of them on an object and the rest anywhere on the ground.

    Args:
        dataset: The scene to crop.
        size: The side of a crop in pixels.
        length: The number of crops in one pass.
        objects: The share of the crops that are placed on an object.
        seed: The seed of the crops.
    """

    # GeoSampler's own __init__ differs between torchgeo's versions, and nothing here needs it.
    def __init__(
        self, dataset: LabelledScene, size: int, length: int, objects: float = 0.5, seed: int = 0
    ) -> None:
        self.size, self.length, self.objects = size, length, objects
        self._places = Places([dataset])
        self._rng = np.random.default_rng(seed)

    def __iter__(self) -> Iterator[Box]:
        for _ in range(self.length):
            yield self._places.crop(self._rng, self.objects, self.size)[1]

    def __len__(self) -> int:
        return self.length


class Places:
    """Random places with valid pixels on the labelled ground of several scenes."""

    def __init__(self, datasets: Sequence[LabelledScene]) -> None:
        self._datasets = datasets
        self._open: list[LabelledScene] = []
        self._pools = {}
        for on_object in True, False:
            groups = [dataset.objects if on_object else dataset.ground for dataset in datasets]
            shapes = np.concatenate(groups)
            owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
            # By the root of its area, a large object crowds out no small one.
            weights = shapely.area(shapes) ** (0.5 if on_object else 1)
            self._pools[on_object] = shapes, owners, np.cumsum(weights)

    def point(
        self, rng: np.random.Generator, on_object: bool
    ) -> tuple[LabelledScene, NDArray[np.float64]] | None:
        """Return a scene and a (col, row) in it, or None if only nodata turns up."""
        shapes, owners, totals = self._pools[on_object]
        for _ in range(_TRIES if len(shapes) else 0):
            chosen = np.searchsorted(totals, rng.random() * totals[-1])
            dataset, point = self._datasets[owners[chosen]], _point_in(shapes[chosen], rng)
            self._use(dataset)
            if dataset.scene.read(Window(int(point[0]), int(point[1]), 1, 1)).valid.all():
                return dataset, point
        return None

    def crop(
        self, rng: np.random.Generator, objects: float, size: int, scale: int = 1
    ) -> tuple[LabelledScene, Box]:
        """Return a scene and a crop of `size` pixels at `scale`, on an object with that chance."""
        on_object = rng.random() < objects
        place = self.point(rng, on_object) or self.point(rng, not on_object)
        if place is None:  # Nearly all nodata: an empty crop has no weight in the loss.
            place = self._datasets[0], np.zeros(2)
        dataset, point = place
        side = size * scale
        corner = point - side * rng.uniform(0.05, 0.95, 2)
        # Move onto the labelled ground, or around it if it is the smaller.
        low, high = np.reshape(shapely.total_bounds(dataset.ground), (2, 2))
        corner = np.clip(corner, np.minimum(low, high - side), np.maximum(low, high - side))
        left, top = (scale * round(edge / scale) for edge in corner)
        return dataset, (slice(left, left + side, scale), slice(top, top + side, scale))

    def close(self) -> None:
        """Close the scenes' files; they open again when read."""
        while self._open:
            self._open.pop().scene.close()

    def _use(self, dataset: LabelledScene) -> None:
        if dataset not in self._open:
            if len(self._open) == _OPEN_SCENES:
                self.close()
            self._open.append(dataset)


def _point_in(shape: shapely.Polygon, rng: np.random.Generator) -> NDArray[np.float64]:
    low, high = np.reshape(shape.bounds, (2, 2))
    for count in 16, 1024:  # A river fills little of its box.
        points = rng.uniform(low, high, (count, 2))
        if (inside := shapely.contains_xy(shape, points)).any():
            return np.asarray(points[inside.argmax()])
    return np.array(shape.point_on_surface().coords[0])


def spread_boxes(
    datasets: Sequence[LabelledScene], side: int, limit: int
) -> list[tuple[LabelledScene, Window]]:
    """Return up to `limit` cells of a grid over the labelled ground, the same ones every time.

    They are found from random places, on and off objects in turn, so none is all nodata.
    """
    places, rng = Places(datasets), np.random.default_rng(0)
    cells: dict[tuple[int, int, int], tuple[LabelledScene, Window]] = {}
    for turn in range(20 * limit):
        if len(cells) < limit and (place := places.point(rng, on_object=turn % 2 == 0)):
            dataset, point = place
            low, high = np.reshape(shapely.total_bounds(dataset.ground), (2, 2))
            corner = np.floor(low) + (point - np.floor(low)) // side * side
            left, top, width, height = map(
                int, [*corner, *np.minimum(np.ceil(high) - corner, side)]
            )
            cells[id(dataset), left, top] = dataset, Window(left, top, width, height)
    places.close()
    return list(cells.values())
