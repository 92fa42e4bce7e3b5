"""Training samples from one or several data sets of images, each labelled for some channels."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rsisod.datasets.coco import CocoImage, CocoObject
from rsisod.datasets.image_sets import CocoFolder, ImageDataset
from rsisod.datasets.labelled_image import SALIENCY, LabelledImage
from rsisod.errors import DatasetError
from rsisod.inference.devices import allowed_cores
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.paths import StrPath
from rsisod.progress import Reporter
from rsisod.training.augmentation import View, draw_sample, log_uniform, reach, warp
from rsisod.training.config import Augmentation, Config, DataSet, Objects
from rsisod.training.mixture import Mixture, Part, open_sets, shares
from rsisod.training.targets import Sample, to_sample

_VALIDATION_IMAGES = 200  # from each set, where there are several channels
CONTACT = Channel("contact", "contact")


class ImageSource(Mixture):
    """A `SampleSource` of windows on the images of several data sets.

    Args:
        sets: How each data set is used, by its name or path.
        root: The folder that their paths start from.
        config: The recipe.
        info: The model to train. Its channels stay, unless it has no classes and the data has.
        reporter: Hears of downloads.
    """

    def __init__(
        self,
        sets: Mapping[str, DataSet],
        root: StrPath | None,
        config: Config,
        info: ModelInfo,
        reporter: Reporter,
    ) -> None:
        opened = open_sets(sets, root, reporter)
        channels, only = info.channels, opened[0][2]
        if not config.channels and len(opened) == 1 and isinstance(only, CocoFolder):
            channels = _channels_for(only.classes, info.channels)
        parts = [_Part(*each, channels, config.augmentation, info.window) for each in opened]
        super().__init__(parts, channels)


class _Part(Part):
    """The windows of one data set."""

    def __init__(
        self,
        path: str,
        entry: DataSet,
        train: ImageDataset,
        held_out: ImageDataset | None,
        channels: tuple[Channel, ...],
        settings: Augmentation,
        window: int,
    ) -> None:
        super().__init__(path, entry, train, held_out, settings)
        self._channels, self._window = channels, window
        self._countable = {channel.name for channel in channels if channel.kind == "object"}
        self._cache: dict[int, LabelledImage] = {}

        learnt = {SALIENCY if c.kind == "saliency" else c.name for c in channels}
        if unknown := {*entry.absent, *entry.ignore, *entry.objects, entry.masks} - {
            *learnt,
            SALIENCY,
        }:
            raise DatasetError(
                f"config data: the model has no channel {min(unknown)!r}: "
                f"choose from {', '.join(sorted(learnt))}"
            )
        self._labels = {self._renamed(name) for name in train.classes} - {*entry.ignore}
        if not learnt & {*self._labels, *entry.absent}:
            raise DatasetError(
                f"{path} labels none of the model's channels ({', '.join(sorted(learnt))}): "
                "name them under masks or absent in the config's data, or choose another --model"
            )
        self._objects = [_Objects(path, train, name, entry.objects[name]) for name in entry.objects]

    def preload(self, limit: float) -> float:
        with ThreadPoolExecutor(allowed_cores()) as pool:
            for start in range(0, len(self.train), 16):
                indices = range(start, min(start + 16, len(self.train)))
                for index, labelled in zip(indices, pool.map(self._image, indices), strict=True):
                    self._cache[index] = labelled
                    layers = labelled.image, labelled.instances, *labelled.masks.values()
                    limit -= sum(layer.nbytes for layer in layers if layer is not None)
                if limit < 0:
                    break
        return limit

    def draw(self, index: int, rng: np.random.Generator) -> Sample:
        indices = iter((index, int(rng.integers(len(self.train)))))

        def cut(view: View) -> LabelledImage:
            chance = rng.random()
            for objects in self._objects:
                if (chance := chance - objects.settings.share) < 0:
                    return self._cut_object(objects, view, rng)
            scale = None if view.kind == "plain" else view.scale
            return self._cut(self._image(next(indices), scale), view, rng)

        return draw_sample(cut, self._channels, self.settings, rng)

    def validation(self) -> list[Sample]:
        if self.held_out is None:
            return []
        count, size = len(self.held_out), self._window
        step = math.ceil(count / _VALIDATION_IMAGES) if len(self._channels) > 1 else 1
        samples = []
        for index in range(0, count, step):
            labelled = self._adapt(self.held_out.read(index, self._countable))
            sides = np.array(labelled.image.shape[1::-1])
            if len(self._channels) == 1 and SALIENCY in self._labels:
                # The literature's protocol: the map is scored at the label's own size.
                image = Image.fromarray(labelled.image).resize(
                    (size, size), Image.Resampling.BILINEAR
                )
                sample = to_sample(labelled, self._channels)._replace(image=np.asarray(image))
            else:
                scale = sides / size if SALIENCY in self._labels else 1.0
                sample = to_sample(warp(labelled, sides / 2, scale, 0, size), self._channels)
            samples.append(sample)
        return samples

    def _renamed(self, name: str) -> str:
        return self.entry.masks if name == SALIENCY else name

    def _image(self, index: int, scale: float | None = None) -> LabelledImage:
        """Return a training image, less the classes that `scale` makes too small to learn."""
        small = {o.name for o in self._objects if scale and o.is_too_small(index, scale)}
        if small and isinstance(self.train, CocoFolder):
            return self._adapt(self.train.images[index].without(small).read(self._countable))
        return self._cache.get(index) or self._adapt(self.train.read(index, self._countable))

    def _adapt(self, labelled: LabelledImage) -> LabelledImage:
        """Apply the recipe's `masks`, `absent` and `ignore`."""
        masks = {self._renamed(name): mask for name, mask in labelled.masks.items()}
        complete = {*map(self._renamed, labelled.complete), *self.entry.absent}
        parted = not any(
            c.kind == "contact" and c.name in self.entry.ignore for c in self._channels
        )
        return replace(
            labelled,
            masks={name: mask for name, mask in masks.items() if name in self._labels},
            complete=frozenset(complete) - {*self.entry.ignore},
            instances=labelled.instances if parted else None,
        )

    def _cut(self, labelled: LabelledImage, view: View, rng: np.random.Generator) -> LabelledImage:
        """Return the whole image, a window on it or its empty ground."""
        if view.kind == "empty":
            labelled = _empty_part(labelled, rng)
        sides, size = np.array(labelled.image.shape[1::-1]), self._window
        if view.kind == "plain":
            centre = 0.5 + rng.uniform(-0.5, 0.5, 2) * abs(1 - view.scale)
            return warp(labelled, centre * sides, view.scale * sides / size, view.angle, size)
        return warp(labelled, rng.random(2) * sides, view.scale, view.angle, size)

    def _cut_object(
        self, objects: "_Objects", view: View, rng: np.random.Generator
    ) -> LabelledImage:
        """Return a window that holds an object of one class, with little mirrored ground."""
        index, middle, length, scale = objects.choose(self.settings.window_scales, rng)
        labelled = self._image(index, scale)
        sides, size = np.array(labelled.image.shape[1::-1]), self._window
        slack = max(size * scale - length, size * scale / 4) / 2
        centre = middle + rng.uniform(-slack, slack, 2)
        margin = np.minimum(reach(size, view.angle) * scale, sides) / 2
        centre = np.clip(np.clip(centre, margin, sides - margin), middle - slack, middle + slack)
        return warp(labelled, centre, scale, view.angle, size)


class _Objects:
    """The objects of one class in a data set, to centre windows on."""

    def __init__(self, path: str, dataset: ImageDataset, name: str, settings: Objects) -> None:
        images = dataset.images if isinstance(dataset, CocoFolder) else []
        found = [
            (index, item)
            for index, image in enumerate(images)
            for item in image.objects
            if item.name == name and not item.crowd
        ]
        if not found:
            raise DatasetError(f"{path} has no COCO annotation of {name}: remove it from `objects`")
        self.name, self.settings = name, settings
        self._indices = [index for index, _ in found]
        self._middles = np.array([item.bounds for _, item in found]).reshape(-1, 2, 2).mean(axis=1)
        self._lengths = np.array([max(item.length, 1) for _, item in found])
        lengths = defaultdict(list)
        for index, item in found:
            lengths[index].append(item.length)
        self._usual = {index: statistics.median(own) for index, own in lengths.items()}
        # Otherwise a few car parks and marinas would fill most windows, and slivers of objects
        # that the image's edge cuts would be enlarged.
        weights = [
            len(lengths[index]) ** -0.7 * (1 if _is_whole(item, images[index]) else 0.1)
            for index, item in found
        ]
        self._limits = np.cumsum(shares(weights))

    def is_too_small(self, index: int, scale: float) -> bool:
        """Tell whether the median object of an image would be shorter than `least`."""
        return self._usual.get(index, math.inf) / scale < self.settings.least

    def choose(
        self, scales: tuple[float, float], rng: np.random.Generator
    ) -> tuple[int, NDArray[np.float64], float, float]:
        """Draw a length to show, and an object that one of the scales shows so long.

        Returns:
            The index of the object's image, its middle, its length there, and the scale.
        """
        candidates = np.searchsorted(self._limits[:-1], rng.random(6))
        wanted = self._lengths[candidates] / log_uniform(self.settings.lengths, rng)
        possible = np.clip(wanted, *(self.settings.scales or scales))
        best = np.argmin(abs(np.log(wanted / possible)))
        chosen = candidates[best]
        return self._indices[chosen], self._middles[chosen], self._lengths[chosen], possible[best]


def _is_whole(item: CocoObject, image: CocoImage) -> bool:
    left, top, right, bottom = item.bounds
    return min(left, top, image.size[0] - right, image.size[1] - bottom) > 1


def _channels_for(classes: Sequence[str], trained: Sequence[Channel]) -> tuple[Channel, ...]:
    """Return a channel for each class and one for contact, of the kinds that the model knows."""
    known = {SALIENCY: Channel()} | {channel.name: channel for channel in trained}
    return (*(known.get(name) or Channel(name, "object") for name in classes), CONTACT)


def _empty_part(labelled: LabelledImage, rng: np.random.Generator) -> LabelledImage:
    """Return a large part that holds no object, or the image if none turns up."""
    image = labelled.image
    if rng.random() < 0.05:
        # Open sea and filled nodata are flatter than any labelled image. Either may be water.
        flat = np.full_like(image, rng.integers(256, size=3))
        return LabelledImage(flat, {}, labelled.complete & {SALIENCY})
    for share in np.linspace(0.8, 0.4, 12):
        height, width = (max(round(side * share), 1) for side in image.shape[:2])
        row, col = rng.integers(len(image) - height + 1), rng.integers(image.shape[1] - width + 1)
        box = np.s_[row : row + height, col : col + width]
        # Where saliency is labelled, the ground may be water and still be empty.
        masks = labelled.masks
        marked = [masks[SALIENCY]] if SALIENCY in masks else masks.values()
        if not any(mask[box].any() for mask in marked):
            known, instances = labelled.known, labelled.instances
            return LabelledImage(
                image[box],
                {name: mask[box] for name, mask in masks.items()},
                labelled.complete,
                None if known is None else known[box],
                None if instances is None else instances[box],
            )
    return labelled
