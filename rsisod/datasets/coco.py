"""Folders with COCO annotations: `annotations.json` and `images/`. This module needs no torch."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from rsisod.datasets.labelled_image import Bytes, LabelledImage
from rsisod.datasets.pictures import check_image, open_picture
from rsisod.errors import DatasetError
from rsisod.paths import StrPath, local_path

ANNOTATIONS = "annotations.json"


@dataclass(frozen=True, slots=True)
class CocoObject:
    """One annotation.

    Attributes:
        name: Its class.
        bounds: Left, top, right and bottom, in pixels.
        crowd: Whether it marks an area to ignore.
        polygons: Its outlines, each K×2 of x and y.
        runs: Or the lengths of its alternating runs of background and object, column by column.
    """

    name: str
    bounds: tuple[float, float, float, float]
    crowd: bool = False
    polygons: tuple[NDArray[np.float32], ...] = ()
    runs: NDArray[np.int64] | None = None

    @property
    def has_outline(self) -> bool:
        """Whether it is more than a box."""
        return bool(self.polygons) or self.runs is not None

    @property
    def length(self) -> float:
        """The longer side of its box."""
        left, top, right, bottom = self.bounds
        return max(right - left, bottom - top)

    def paint(self, *canvases: tuple[Image.Image, int]) -> None:
        """Fill its outline, or its box if it has none, on each canvas with that one's value."""
        left, top, right, bottom = self.bounds
        # COCO's outlines run along the edges of pixels, and Pillow's through the outer pixels.
        zoom = np.array([max(1 - 1 / max(side, 1), 0) for side in (right - left, bottom - top)])
        shift = (1 - zoom) * (left, top) + 0.5
        box = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        outlines = [(points * zoom + shift).ravel().tolist() for points in self.polygons or [box]]
        for canvas, value in canvases:
            if self.runs is None:
                for outline in outlines:
                    ImageDraw.Draw(canvas).polygon(outline, value)
            else:
                canvas.paste(value, mask=Image.fromarray(run_mask(self.runs, canvas.size)))


@dataclass(frozen=True)
class CocoImage:
    """One picture and its annotations.

    Attributes:
        path: Its file.
        size: Its width and height.
        objects: Its annotations.
        complete: The classes of which every object is annotated: all but those that the picture
            lists under `not_exhaustive_category_ids`.
    """

    path: Path
    size: tuple[int, int]
    objects: list[CocoObject]
    complete: frozenset[str]

    def without(self, classes: Collection[str]) -> "CocoImage":
        """Return it as if nobody had looked for these classes."""
        objects = [item for item in self.objects if item.name not in classes]
        return CocoImage(self.path, self.size, objects, self.complete.difference(classes))

    def check(self) -> None:
        """Raise `DatasetError` unless the file is a whole 8-bit picture of the annotated size."""
        if (size := check_image(self.path)) != self.size:
            raise DatasetError(
                f"{self.path} is {size[0]}×{size[1]} pixels and {ANNOTATIONS} says "
                f"{self.size[0]}×{self.size[1]}: give them one size"
            )

    def pixels(self) -> Bytes:
        """Decode the picture as H×W×3 RGB."""
        with open_picture(self.path) as picture:
            return np.asarray(picture.convert("RGB"))

    def read(self, countable: Collection[str]) -> LabelledImage:
        """Decode the picture and draw its labels. Crowds and bare boxes become unknown areas.

        Args:
            countable: The classes whose objects are told apart in `instances`.
        """
        masks: dict[str, Image.Image] = {}
        known, instances = None, Image.new("I", self.size)
        # The largest comes last, so that a pitch inside a running track is one object with it.
        for number, item in enumerate(sorted(self.objects, key=lambda item: item.length)):
            if item.crowd or not item.has_outline:
                known = known or Image.new("L", self.size, 255)
                item.paint((known, 0))
                continue
            if item.name not in masks:
                masks[item.name] = Image.new("L", self.size)
            numbered = [(instances, number % 65535 + 1)] if item.name in countable else []
            item.paint((masks[item.name], 255), *numbered)
        return LabelledImage(
            self.pixels(),
            {name: np.asarray(mask) for name, mask in masks.items()},
            self.complete,
            None if known is None else np.asarray(known),
            np.asarray(instances).astype(np.uint16),
        )


@dataclass(frozen=True)
class CocoAnnotations:
    """The contents of a COCO folder: its class names and its pictures, both in the file's order."""

    classes: tuple[str, ...]
    images: list[CocoImage]


def run_mask(runs: NDArray[np.int64], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Return the H×W mask that run lengths describe in a picture of this width and height."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size).T


def is_coco(folder: StrPath) -> bool:
    """Tell whether a folder holds COCO annotations."""
    return Path(folder, ANNOTATIONS).expanduser().is_file()


def read_coco(folder: StrPath) -> CocoAnnotations:
    """Read a folder's annotations. The pictures must exist, but are not opened.

    Raises:
        DatasetError: The annotations are damaged, or name a picture that is missing.

    Example:
        >>> coco = read_coco("harbours")  # doctest: +SKIP
        >>> [(item.name, item.bounds) for item in coco.images[0].objects]  # doctest: +SKIP
        [('ship', (12.0, 40.0, 96.0, 71.0))]
    """
    file = local_path(folder, "a data set").expanduser() / ANNOTATIONS
    place = "the file"
    try:
        stored = json.loads(file.read_bytes())
        names = {entry["id"]: str(entry["name"]).strip() for entry in stored["categories"]}
        images: dict[Any, CocoImage] = {}
        for index, entry in enumerate(stored["images"]):
            place = f"image {index + 1}"
            _require(entry["id"] not in images, "repeats an earlier id")
            images[entry["id"]] = _parse_image(entry, names, file.parent)
        place = "the file"
        for index, entry in enumerate(stored["annotations"]):
            place = f"annotation {index + 1}"
            _require(entry["image_id"] in images, "has an image_id that no image has")
            _require(entry["category_id"] in names, "has a category_id that no category has")
            image = images[entry["image_id"]]
            image.objects.append(_parse_object(entry, names[entry["category_id"]], image.size))
    except OSError as error:
        raise DatasetError(f"cannot read {file} ({error.strerror}): give a COCO folder") from error
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DatasetError(f"{file} is damaged ({place}: {cause}): export it again") from error
    if not images:
        raise DatasetError(f"{file} lists no image: export it again")
    return CocoAnnotations(tuple(dict.fromkeys(names.values())), list(images.values()))


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _parse_image(entry: dict[str, Any], names: dict[Any, str], folder: Path) -> CocoImage:
    places = folder / "images" / entry["file_name"], folder / entry["file_name"]
    path = next((path for path in places if path.is_file()), None)
    if path is None:
        raise DatasetError(f"{places[0]} is missing: add it, or remove it from {ANNOTATIONS}")
    size = int(entry["width"]), int(entry["height"])
    _require(min(size) > 0, "has no positive width and height")
    partial = entry.get("not_exhaustive_category_ids", ())
    _require(names.keys() >= set(partial), "has a not_exhaustive_category_id that no category has")
    return CocoImage(path, size, [], frozenset(names.values()) - {names[id] for id in partial})


def _parse_object(entry: dict[str, Any], name: str, size: tuple[int, int]) -> CocoObject:
    left, top, width, height = map(float, entry["bbox"])
    bounds = left, top, left + width, top + height
    _require(np.isfinite(bounds).all() and min(width, height) >= 0, "has an impossible bbox")
    crowd, outline = bool(int(entry.get("iscrowd") or 0)), entry.get("segmentation") or []
    if isinstance(outline, dict):
        counts = outline["counts"]
        runs = np.array(_decode_runs(counts) if isinstance(counts, str) else counts, np.int64)
        fits = runs.ndim == 1 and runs.sum() == size[0] * size[1] and (runs >= 0).all()
        _require(fits and tuple(outline["size"]) == size[::-1], "has a mask of another size")
        return CocoObject(name, bounds, crowd, runs=runs)
    polygons = [np.array(points, np.float32) for points in outline]
    for points in polygons:
        paired = points.ndim == 1 and len(points) % 2 == 0 and (abs(points) < 1e6).all()
        _require(paired, "has a polygon that is not a list of x and y")
    return CocoObject(name, bounds, crowd, tuple(p.reshape(-1, 2) for p in polygons if len(p) > 2))


def _decode_runs(text: str) -> list[int]:
    """Decode COCO's compressed counts.

    A count is signed and has five bits in each character, lowest first; the sixth bit says that
    more follow. From the fourth on, it is the difference from the count two before.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - ord("0")
        value |= (code & 31) << shift
        shift += 5
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
