"""Pictures with instance labels, and how a set of them is written as COCO annotations."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from rsisod.errors import DatasetError

CLASSES = ("aircraft", "ship", "tank", "sports", "water", "vehicle")
CHANNELS = ("saliency", *CLASSES)
CATEGORIES = (*CHANNELS, "roof")

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Instance:
    """One object, or with `crowd` an area in which its category is not known."""

    category: str
    shape: shapely.Polygon | Mask
    crowd: bool = False


@dataclass(frozen=True)
class Picture:
    """A picture and its labels.

    Attributes:
        name: Its file name in the set, without the suffix.
        image: A file to copy, or pixels to save.
        instances: Its labels.
        not_exhaustive: The categories that it may show without a label.
    """

    name: str
    image: Path | Image.Image
    instances: Iterable[Instance] = ()
    not_exhaustive: Collection[str] = ()


def connected_parts(mask: Mask, min_area: int = 1) -> Iterator[Mask]:
    """Yield a mask for each 8-connected part of at least `min_area` pixels."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    for label in range(1, count):
        if stats[label, cv2.CC_STAT_AREA] >= min_area:
            yield labels == label


def write_set(folder: Path, categories: Sequence[str], pictures: Iterable[Picture]) -> Counter[str]:
    """Write a set, which appears whole or not at all, and count its pictures and objects."""
    ids = {name: CATEGORIES.index(name) + 1 for name in categories}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    counts: Counter[str] = Counter()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".staged-") as temporary:
        staged = Path(temporary, folder.name)
        (staged / "images").mkdir(parents=True)
        for image_id, picture in enumerate(pictures, 1):
            record = {"id": image_id, **_save_image(picture, staged / "images")}
            if unknown := [ids[name] for name in ids if name in picture.not_exhaustive]:
                record["not_exhaustive_category_ids"] = unknown
            images.append(record)
            counts["pictures"] += 1
            for instance in picture.instances:
                if isinstance(instance.shape, np.ndarray) and not instance.shape.any():
                    continue
                counts[instance.category] += not instance.crowd
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": ids[instance.category],
                        "iscrowd": int(instance.crowd),
                        **_geometry(instance.shape),
                    }
                )
        if not images:
            raise DatasetError("its source holds none of its pictures: see docs/training-data.md")
        names = [{"id": number, "name": name} for name, number in ids.items()]
        document = {"categories": names, "images": images, "annotations": annotations}
        (staged / "annotations.json").write_text(json.dumps(document, separators=(",", ":")))
        staged.rename(folder)
    return counts


def _save_image(picture: Picture, folder: Path) -> dict[str, Any]:
    if isinstance(picture.image, Path):
        file = folder / (picture.name + picture.image.suffix)
        shutil.copyfile(picture.image, file)
    else:
        file = folder / f"{picture.name}.jpg"
        picture.image.convert("RGB").save(file, quality=93)
    with Image.open(file) as image:
        return {"file_name": file.name, "width": image.width, "height": image.height}


def _geometry(shape: shapely.Polygon | Mask) -> dict[str, Any]:
    if isinstance(shape, np.ndarray):
        pixels = shape.ravel(order="F")
        changes = np.flatnonzero(np.diff(pixels, prepend=False))
        runs = np.diff(changes, prepend=0, append=pixels.size)
        return {
            "segmentation": {"size": shape.shape, "counts": runs.tolist()},
            "bbox": cv2.boundingRect(shape.astype(np.uint8)),
            "area": int(shape.sum()),
        }
    left, top, right, bottom = shape.bounds
    return {
        "segmentation": [shapely.get_coordinates(shape)[:-1].round(1).ravel().tolist()],
        "bbox": [round(value, 1) for value in (left, top, right - left, bottom - top)],
        "area": round(shape.area, 1),
    }
