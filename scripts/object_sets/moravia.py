"""Orthophotos of Moravia, where ponds lie between dark fields and forest."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from object_sets.coco import Instance, Picture, connected_parts
from object_sets.scenes import picture_number

WATER = (50, 167, 255)
PATCH = 256  # A quarter of the source's side, which gives 0.5 m a pixel.
MIN_POND = 600  # The source also marks garden pools and ditches. Those are ignored.
# The source cuts each scene into patches, row by row, and does not say how many make a row.
COLUMNS = dict(enumerate((2, 3, 6, 3, 4, 3, 2, 7, 5, 4, 2, 5, 2, 2, 2, 5, 5, 6, 2, 10, 4, 4, 2), 1))
WITH_TANKS, WITH_SPORTS = {14, 21}, {4, 6, 8, 15}


def scenes(checkout: Path) -> Iterator[Picture]:
    """Yield each scene, joined from its patches."""
    for folder in sorted(checkout.glob("Custom Dataset/Full version/Tile *"), key=picture_number):
        number = picture_number(folder)
        patches = sorted(folder.glob("images/*.jpg"), key=picture_number)
        columns = COLUMNS[number]
        size = (columns * PATCH, len(patches) // columns * PATCH)
        image, colours = Image.new("RGB", size), Image.new("RGB", size)
        for index, patch in enumerate(patches):
            corner = (index % columns * PATCH, index // columns * PATCH)
            image.paste(Image.open(patch).resize((PATCH, PATCH), Image.Resampling.BOX), corner)
            mask = Image.open(folder / "masks" / f"{patch.stem}.png")
            colours.paste(mask.resize((PATCH, PATCH), Image.Resampling.NEAREST), corner)
        parts = connected_parts((np.asarray(colours) == WATER).all(axis=2))
        water = [Instance("water", part, crowd=bool(part.sum() < MIN_POND)) for part in parts]
        maybe = {"tank": WITH_TANKS, "sports": WITH_SPORTS}
        yield Picture(f"tile{number}", image, water, {n for n in maybe if number in maybe[n]})
