"""Large ships at berth, from HRSC2016's masks of ship, land and sea."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from object_sets.coco import Instance, Picture, connected_parts

SIZE = (384, 256)  # This copy is squeezed into squares. Most of the originals are about 3 to 2.
MIN_SHIP = 30


def harbours(checkout: Path) -> Iterator[Picture]:
    """Yield the harbours. Each file holds a mask on the left and its picture on the right."""
    for file in sorted(checkout.glob("datasets/HRSC2016/TrainSet/*.png")):
        pair = Image.open(file).convert("RGB")
        mask, image = (
            pair.crop((left, 0, left + pair.height, pair.height)).resize(SIZE)
            for left in (0, pair.height)
        )
        red, green, _ = np.moveaxis(np.asarray(mask) > 127, 2, 0)
        ships = [Instance("ship", part) for part in connected_parts(red & ~green, MIN_SHIP)]
        yield Picture(file.stem, image, [*ships, Instance("water", ~red)])
