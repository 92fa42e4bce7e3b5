"""Water and dark forest at 10 to 30 m a pixel."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image

from object_sets.coco import Instance, Picture
from object_sets.lists import read_rows
from object_sets.scenes import picture_number

BLUE, GREEN, RED, NIR, SWIR1, SWIR2 = range(1, 7)
# For each composite: its bands, and the reflectance that is white, in ten-thousandths.
COMPOSITES = {
    "true": ((RED, GREEN, BLUE), 2200),
    "infrared": ((NIR, RED, GREEN), 4000),
    "swir1": ((SWIR1, NIR, RED), 4500),
    "swir2": ((SWIR2, NIR, GREEN), 4500),
}
GAMMA = 0.75
ACROSS = 3  # Chips in a row of a mosaic. One alone is smaller than a training crop.


def composites(checkout: Path) -> Iterator[Picture]:
    """Yield mosaics of multispectral chips, each in true colour and three false colours."""
    folder = checkout / "satalite data" / "data"
    chips = sorted(folder.glob("images/*.tif"), key=picture_number)
    count = len(chips) // ACROSS**2
    for number in range(count):
        chosen = chips[number::count][: ACROSS**2]
        bands = _join([_reflectance(chip) for chip in chosen])
        masks = [np.asarray(Image.open(folder / "labels" / f"{chip.stem}.png")) for chip in chosen]
        marked = _join([mask.astype(np.float32) for mask in masks]) > 0
        # The masks take in flooded woods and miss some lakes, so the bands must confirm them.
        wet = (bands[GREEN] > bands[SWIR1]) | (bands[SWIR1] + bands[NIR] < 1200)
        instances = [Instance("water", marked & wet), Instance("water", marked ^ wet, crowd=True)]
        for name, (chosen_bands, white) in COMPOSITES.items():
            colours = np.clip(np.dstack(list(bands[list(chosen_bands)])) / white, 0, 1) ** GAMMA
            image = Image.fromarray((255 * colours).astype(np.uint8))
            yield Picture(f"{number:02}-{name}", image, instances)


def rain_forest(checkout: Path) -> Iterator[Picture]:
    """Yield the Amazon's pictures without water, as they are and with their haze taken out."""
    wet = read_rows("rain-forest")
    for file in sorted(checkout.glob("Data/*/images/*.jpg")):
        if file.stem not in wet:
            name, pixels = file.stem.replace(".tiff", ""), np.asarray(Image.open(file))
            haze = np.percentile(pixels, 0.1, axis=(0, 1)) - (6, 12, 8)
            gain = min(4, 200 / (np.percentile(pixels - haze, 99.5) + 1))
            yield Picture(name, file)
            clear = np.clip((pixels - haze) * gain, 0, 255).astype(np.uint8)
            yield Picture(f"{name}-clear", Image.fromarray(clear))


def _reflectance(chip: Path) -> NDArray[np.float32]:
    with warnings.catch_warnings(action="ignore"), rasterio.open(chip) as raster:  # No CRS.
        return np.asarray(raster.read(range(1, SWIR2 + 2)), np.float32)


def _join(chips: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    return np.block([chips[start : start + ACROSS] for start in range(0, len(chips), ACROSS)])
