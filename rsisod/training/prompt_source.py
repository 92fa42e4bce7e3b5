"""Training samples for a model that outlines: one object each, framed by a rough box or a point."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rsisod.datasets.coco import CocoImage
from rsisod.datasets.image_sets import CocoFolder, ImageDataset
from rsisod.datasets.instances import Instance, warp_affine, whole_instances
from rsisod.datasets.labelled_image import Bytes
from rsisod.errors import DatasetError
from rsisod.models.metadata import ModelInfo
from rsisod.models.prompts import BOX_SHARE, FRAMED_REACH, with_mark
from rsisod.paths import StrPath
from rsisod.progress import Reporter
from rsisod.training.appearance import vary_appearance
from rsisod.training.augmentation import flip, log_uniform
from rsisod.training.config import Augmentation, Config, DataSet, Objects
from rsisod.training.mixture import Mixture, Part, open_sets, shares
from rsisod.training.targets import Sample

_LEAST_LENGTH = 8  # pixels
_VALIDATION_OBJECTS = 200  # from each set
_USUAL_REACH, _ANY_REACH = (0.25, 1.05), (0.05, 4.0)
_LOOSEST = 0.25  # A hand tends to draw a box too large: by up to this share on each side.

Matrix = NDArray[np.float64]


class PromptSource(Mixture):
    """A `SampleSource` that draws single objects from COCO folders."""

    def __init__(
        self,
        sets: Mapping[str, DataSet],
        root: StrPath | None,
        config: Config,
        info: ModelInfo,
        reporter: Reporter,
    ) -> None:
        opened = open_sets(sets, root, reporter)
        super().__init__(
            [_ObjectPart(*each, config, info.window) for each in opened], info.channels
        )


@dataclass(frozen=True)
class _Class:
    """The objects of one class, and the running sum of their chances."""

    instances: list[Instance]
    limits: NDArray[np.float64]

    @classmethod
    def of(cls, instances: list[Instance]) -> "_Class":
        # Otherwise a few car parks and marinas would give most of the samples.
        counts = Counter(instance.picture.path for instance in instances)
        weights = [counts[instance.picture.path] ** -0.5 for instance in instances]
        return cls(instances, np.cumsum(shares(weights))[:-1])


class _ObjectPart(Part):
    """The objects of one COCO folder."""

    def __init__(
        self,
        path: str,
        entry: DataSet,
        train: ImageDataset,
        held_out: ImageDataset | None,
        config: Config,
        window: int,
    ) -> None:
        super().__init__(path, entry, train, held_out, config.augmentation)
        self._path, self._prompts, self._window = path, config.prompts, window
        self._cache: dict[Any, Bytes] = {}
        by_class: dict[str, list[Instance]] = {}
        for instance in self._instances(train):
            by_class.setdefault(instance.name, []).append(instance)
        if (missing := entry.objects.keys() - by_class.keys()) or not by_class:
            raise DatasetError(
                f"{path} has no {min(missing, default='object')} to outline: it needs "
                f"some that are {_LEAST_LENGTH} pixels long and clear of the picture's edge"
            )
        self._classes = [_Class.of(instances) for instances in by_class.values()]
        self._shares = shares([entry.objects[n].share if entry.objects else 1 for n in by_class])

    def preload(self, limit: float) -> float:
        for instance in (each for kind in self._classes for each in kind.instances):
            if limit > 0 and instance.picture.path not in self._cache:
                image = self._cache[instance.picture.path] = instance.picture.pixels()
                limit -= image.nbytes
        return limit

    def draw(self, index: int, rng: np.random.Generator) -> Sample:
        kind = self._classes[rng.choice(len(self._classes), p=self._shares)]
        instance = kind.instances[np.searchsorted(kind.limits, rng.random())]
        return self._sample(instance, self.settings, rng)

    def validation(self) -> list[Sample]:
        instances = self._instances(self.held_out) if self.held_out else []
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(instances))[:_VALIDATION_OBJECTS]
        return [self._sample(instances[index], Augmentation(), rng) for index in chosen]

    def _instances(self, dataset: ImageDataset) -> list[Instance]:
        """Return the objects of the classes that `objects` lists, or else of all not ignored."""
        if not isinstance(dataset, CocoFolder):
            raise DatasetError(
                f"{self._path} has no annotations.json: a model that outlines learns from COCO"
            )
        wanted = self.entry.objects or {
            name: Objects(share=1) for name in dataset.classes if name not in self.entry.ignore
        }
        others = {*dataset.classes} - wanted.keys()
        least = max(min((kind.least for kind in wanted.values()), default=0), _LEAST_LENGTH)
        return [
            instance
            for picture in dataset.images
            for instance in whole_instances(picture.without(others), least)
            if instance.length >= wanted[instance.name].least
        ]

    def _sample(
        self, instance: Instance, settings: Augmentation, rng: np.random.Generator
    ) -> Sample:
        size, prompts = self._window, self._prompts
        angle = rng.uniform(-45, 45) if rng.random() < settings.rotate else 0.0
        stretch = prompts.stretch ** rng.uniform(-0.5, 0.5)
        turn = np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1))[:, :2] * (stretch, 1 / stretch)
        turned = instance.points @ turn.T
        low, high = turned.min(axis=0), turned.max(axis=0)
        is_point, is_framed = rng.random() < prompts.points, False
        if is_point:
            centre = _point_inside(instance, turn, low, high, rng)
            reach = log_uniform(
                _ANY_REACH if rng.random() < prompts.misframed else _USUAL_REACH, rng
            )
            sides = np.full(2, 2 * np.max([centre - low, high - centre]) / reach)
            is_framed = FRAMED_REACH[0] <= reach <= FRAMED_REACH[1]
        else:
            outwards = rng.uniform(-1, 1, (2, 2)) * prompts.jitter * max(rng.uniform(-0.3, 1), 0)
            if rng.random() < prompts.loose:
                outwards = rng.random((2, 2)) * rng.uniform(0, _LOOSEST)
            low, high = low - outwards[0] * (high - low), high + outwards[1] * (high - low)
            centre, sides = (low + high) / 2, (high - low) / BOX_SHARE
        matrix = _onto_square(turn, centre, sides, size)

        shrink = sides.min() / size
        if rng.random() < prompts.coarsen:
            shrink = max(shrink, min(rng.uniform(1, 3), instance.length / 12))
        image = _crop(self._pixels(instance.picture), matrix, shrink, size)
        image = vary_appearance(image, settings, rng)
        mask, everywhere = instance.draw(matrix, size), np.full((size, size), 255, np.uint8)
        sample = Sample(
            with_mark(image) if is_point else image,
            np.dstack([mask, mask * is_framed]),
            np.dstack([everywhere, everywhere * is_point]),
        )
        return flip(sample, settings, rng)

    def _pixels(self, picture: CocoImage) -> Bytes:
        return self._cache[picture.path] if picture.path in self._cache else picture.pixels()


def _onto_square(
    turn: Matrix, centre: Matrix, sides: Sequence[float] | Matrix, size: int
) -> Matrix:
    """Return the 2×3 matrix that turns the picture, and lays a box of the result on a square."""
    zoom = size / np.asarray(sides)
    return np.column_stack([turn * zoom[:, None], size / 2 - centre * zoom])


def _point_inside(
    instance: Instance, turn: Matrix, low: Matrix, high: Matrix, rng: np.random.Generator
) -> Matrix:
    """Draw a point of the turned object, more often far from its edge, as a click is."""
    size, centre, side = 40, (low + high) / 2, 1.1 * (high - low).max()
    mask = instance.draw(_onto_square(turn, centre, (side, side), size), size)
    depth = cv2.distanceTransform((mask > mask.max() // 2).view(np.uint8), cv2.DIST_L2, 3)
    weights = np.cumsum(depth.ravel() ** 3)
    row, col = divmod(int(np.searchsorted(weights, rng.random() * weights[-1])), size)
    return np.asarray(centre + (np.add((col, row), 0.5) / size - 0.5) * side)


def _crop(image: Bytes, matrix: Matrix, shrink: float, size: int) -> Bytes:
    """Warp a picture onto the square, after making it `shrink` times coarser.

    Beyond its edges lies its mirror image.
    """
    if shrink > 1.3:
        corners = np.array([(0, 0), (0, size), (size, 0), (size, size)]) - matrix[:, 2]
        corners = corners @ np.linalg.inv(matrix[:, :2]).T
        low = np.maximum(corners.min(axis=0) - shrink, 0).astype(int)
        high = np.minimum(corners.max(axis=0) + shrink + 1, image.shape[1::-1]).astype(int)
        shrunk = [math.ceil(side / shrink) for side in high - low]
        part = image[low[1] : high[1], low[0] : high[0]]
        image = np.asarray(cv2.resize(part, shrunk, interpolation=cv2.INTER_AREA), np.uint8)
        matrix = np.column_stack([matrix[:, :2] * (high - low) / shrunk, matrix @ (*low, 1)])
    return warp_affine(image, matrix, size, cv2.BORDER_REFLECT)
