"""Data sets of whole images, for torchgeo: with binary masks, COCO annotations or no objects."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.figure import Figure
from torchgeo.datasets import NonGeoDataset

from rsisod.datasets.catalog import BENCHMARKS, benchmark_pairs, folder_pairs, named_benchmark
from rsisod.datasets.coco import is_coco, read_coco
from rsisod.datasets.labelled_image import SALIENCY, LabelledImage
from rsisod.datasets.layout import divide, find_parts
from rsisod.datasets.pictures import Pair, check_image, list_pictures, open_picture
from rsisod.errors import DatasetError
from rsisod.paths import StrPath, local_path
from rsisod.progress import Reporter

Sample = dict[str, Any]
Transforms = Callable[[Sample], Sample]


class ImageDataset(NonGeoDataset):
    """Samples of `image` (3×H×W float32 in 0..1) and `mask` (H×W long).

    The mask is 0 for the background, and else one more than the index of the pixel's class.

    Attributes:
        classes: The names of the classes.
        transforms: Applied to each sample.
    """

    classes: tuple[str, ...] = ()
    transforms: Transforms | None = None

    @abstractmethod
    def read(self, index: int, countable: Collection[str] = ()) -> LabelledImage:
        """Return an image and its labels as arrays, with the instances of `countable` classes."""

    @abstractmethod
    def identity(self) -> Iterator[bytes]:
        """Yield bytes that change with the data, but not when its folder moves."""

    @abstractmethod
    def check(self) -> None:
        """Raise `DatasetError` if a file is truncated or otherwise unfit to train on."""

    def __getitem__(self, index: int) -> Sample:
        labelled = self.read(index)
        mask = np.zeros(labelled.image.shape[:2], np.int64)
        for name, marked in labelled.masks.items():
            mask[marked > 0] = self.classes.index(name) + 1
        sample = {
            "image": torch.tensor(labelled.image).permute(2, 0, 1) / 255,
            "mask": torch.from_numpy(mask),
        }
        return self.transforms(sample) if self.transforms else sample

    def plot(self, sample: Sample, show_titles: bool = True, suptitle: str | None = None) -> Figure:
        """Draw a sample's image, mask and, if it has one, `prediction` side by side."""
        panels = {"Image": sample["image"].permute(1, 2, 0), "Mask": sample["mask"]}
        if "prediction" in sample:
            panels["Prediction"] = sample["prediction"].squeeze()
        figure, axes = plt.subplots(ncols=len(panels), figsize=(4 * len(panels), 4))
        for axis, (title, pixels) in zip(axes, panels.items(), strict=True):
            axis.imshow(pixels.numpy(force=True), cmap="gray", vmin=0, vmax=len(self.classes) or 1)
            axis.set_axis_off()
            if show_titles:
                axis.set_title(title)
        if suptitle:
            figure.suptitle(suptitle)
        return figure


class SaliencyDataset(ImageDataset):
    """Images with binary masks.

    Attributes:
        pairs: The files of each sample.
        ids: Each image's file name without its extension.
    """

    classes = (SALIENCY,)

    def __init__(self, pairs: Sequence[Pair], transforms: Transforms | None = None) -> None:
        self.pairs = list(pairs)
        self.ids = [pair.id for pair in pairs]
        self.transforms = transforms

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int, countable: Collection[str] = ()) -> LabelledImage:
        image, mask = self.pairs[index].read()
        masks = {SALIENCY: mask * np.uint8(255)}
        return LabelledImage(np.asarray(image), masks, frozenset(self.classes))

    def identity(self) -> Iterator[bytes]:
        for pair in self.pairs:
            yield repr((pair.id, pair.image.stat().st_size)).encode()
            yield pair.mask.read_bytes()

    def check(self) -> None:
        for pair in self.pairs:
            check_image(pair.image)
            with open_picture(pair.mask) as mask:
                mask.load()


class MaskFolder(SaliencyDataset):
    """Any folder of images and masks that pair by file name, such as DUTS.

    Raises:
        DatasetError: The layout is unclear, or an image lacks a mask of its size.

    Example:
        >>> MaskFolder("DUTS", split="test")[0]["mask"].unique()  # doctest: +SKIP
        tensor([0, 1])
    """

    def __init__(
        self, root: StrPath, split: str = "train", transforms: Transforms | None = None
    ) -> None:
        super().__init__(folder_pairs(root, split), transforms)


class _Published(SaliencyDataset):
    key: ClassVar[str]

    def __init__(
        self,
        root: StrPath | None = None,
        split: str = "train",
        transforms: Transforms | None = None,
        download: bool = False,
        checksum: bool = True,
        reporter: Reporter | None = None,
    ) -> None:
        """Open one split.

        Args:
            root: The data set's folder or its parent. `RSISOD_DATA` and the user's cache come next.
            split: `train`, `test`, or `val`: a fixed tenth held out of the published training set.
            transforms: Applied to each sample.
            download: Fetch a missing data set into `root`, or without one into the cache.
            checksum: Verify what is downloaded.
            reporter: Hears of a download, and of a copy that is not whole.

        Raises:
            DatasetError: The data set is missing and cannot or may not be downloaded.
        """
        benchmark = BENCHMARKS[self.key]
        pairs = benchmark_pairs(
            benchmark, root, split, download=download, checksum=checksum, reporter=reporter
        )
        super().__init__(pairs, transforms)


class ORSSD(_Published):
    """The 800 optical remote sensing images of Li et al., IEEE TGRS, 2019.

    Example:
        >>> len(ORSSD(split="test", download=True))  # doctest: +SKIP
        200
    """

    key = "orssd"


class EORSSD(_Published):
    """ORSSD extended to 2,000 images by Zhang et al., IEEE TIP 30, 2021.

    Example:
        >>> len(EORSSD(split="test", download=True))  # doctest: +SKIP
        600
    """

    key = "eorssd"


class CocoFolder(ImageDataset):
    """A folder with `annotations.json` and `images/`, whose objects are polygons or run lengths.

    Args:
        root: The folder.
        split: `val` is a fixed tenth of the images, `train` the rest, and `test` all of them.
        transforms: Applied to each sample.

    Attributes:
        images: Each image's file and annotations.

    Raises:
        DatasetError: The annotations are damaged, or an image is missing.

    Example:
        >>> CocoFolder("harbours").classes  # doctest: +SKIP
        ('ship', 'tank')
    """

    def __init__(
        self, root: StrPath, split: str = "train", transforms: Transforms | None = None
    ) -> None:
        annotations = read_coco(root)
        self._root, self._all = Path(root), annotations.images
        self.classes, self.transforms = annotations.classes, transforms
        self.images = divide(self._all, split, self._root)

    def __len__(self) -> int:
        return len(self.images)

    def with_split(self, split: str) -> Self:
        """Return another split, without reading the annotations again."""
        other = copy.copy(self)
        other.images = divide(self._all, split, self._root)
        return other

    def read(self, index: int, countable: Collection[str] = ()) -> LabelledImage:
        return self.images[index].read(countable)

    def identity(self) -> Iterator[bytes]:
        for image in self.images:
            boxes = [(item.name, item.bounds, item.crowd) for item in image.objects]
            size = image.path.stat().st_size
            yield repr((image.path.name, size, sorted(image.complete), boxes)).encode()

    def check(self) -> None:
        outlined = [item.has_outline for image in self._all for item in image.objects]
        if outlined and not any(outlined):
            raise DatasetError(
                f"{self._root} has boxes but no outlines: give annotations with a segmentation"
            )
        for image in self.images:
            image.check()


class BackgroundFolder(ImageDataset):
    """A folder of images without labels, which show what is not an object.

    Args:
        root: The folder.
        split: `val` is a fixed tenth of the images, `train` the rest, and `test` all of them.
        transforms: Applied to each sample.

    Example:
        >>> BackgroundFolder("deserts")[0]["mask"].any()  # doctest: +SKIP
        tensor(False)
    """

    def __init__(
        self, root: StrPath, split: str = "train", transforms: Transforms | None = None
    ) -> None:
        folder = local_path(root, "a data set").expanduser()
        if not (folder.is_dir() and (files := list_pictures(folder))):
            raise DatasetError(f"{folder} is not a folder of images: give one")
        self.files, self.transforms = divide(sorted(files.values()), split, folder), transforms

    def __len__(self) -> int:
        return len(self.files)

    def read(self, index: int, countable: Collection[str] = ()) -> LabelledImage:
        with open_picture(self.files[index]) as image:
            return LabelledImage(np.asarray(image.convert("RGB")), {}, frozenset())

    def identity(self) -> Iterator[bytes]:
        return (repr((file.name, file.stat().st_size)).encode() for file in self.files)

    def check(self) -> None:
        for file in self.files:
            check_image(file)


def open_image_set(
    name: StrPath, root: StrPath | None, hold_out: bool, reporter: Reporter
) -> tuple[ImageDataset, ImageDataset | None]:
    """Open `eorssd`, `orssd` or a folder below `root`, and check every file.

    Returns:
        The images to train on, and those to validate on. Without `hold_out` the second is None,
        and a folder without masks trains whole.
    """
    folder, first = Path(root or "", name).expanduser(), "train" if hold_out else "test"
    splits: list[ImageDataset]
    if benchmark := named_benchmark(name):
        kind = EORSSD if benchmark.name == "EORSSD" else ORSSD
        splits = [kind(root, split, download=True, reporter=reporter) for split in ("train", "val")]
    elif is_coco(folder):
        splits = [coco := CocoFolder(folder, first), coco.with_split("val")]
    elif folder.is_dir() and list_pictures(folder) and not any(find_parts(folder)):
        splits = [BackgroundFolder(folder, split) for split in (first, "val")]
    else:
        splits = [MaskFolder(folder, split) for split in ("train", "val")]
    for dataset in splits[: 1 + hold_out]:
        dataset.check()
    return splits[0], splits[1] if hold_out else None
