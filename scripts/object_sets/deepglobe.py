"""Farmland, forest and towns in Asia at about 1.2 m a pixel, with ponds and muddy rivers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from object_sets.coco import Instance, Picture
from object_sets.lists import read_lists

WATER, URBAN, UNKNOWN = (0, 0, 1), (0, 1, 1), (0, 0, 0)


def tiles(checkout: Path, validation: bool) -> Iterator[Picture]:
    """Yield the tiles for training, or those set aside for validation."""
    lists = read_lists("deepglobe")
    for file in sorted(checkout.glob("hw3/hw3-train-validation/validation/*_sat.jpg")):
        name = file.stem.removesuffix("_sat")
        if int(name) in lists["wrong"] or (int(name) in lists["validation"]) != validation:
            continue
        colours = np.asarray(Image.open(file.with_name(f"{name}_mask.png")).convert("RGB")) > 127
        water, urban, unknown = ((colours == kind).all(axis=2) for kind in (WATER, URBAN, UNKNOWN))
        instances = [Instance("water", water), Instance("water", unknown, crowd=True)]
        yield Picture(name, file, instances, ("tank", "sports") if urban.any() else ())
