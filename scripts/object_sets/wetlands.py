"""RESISC45's wetlands, whose many small pools are darker than all their land."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from object_sets.coco import Instance, Mask, Picture
from object_sets.lists import read_lists
from object_sets.scenes import picture_number

MIN_POOL = 12


def pools(resisc: Path) -> Iterator[Picture]:
    """Yield the listed wetlands, on which `dark_water` is right."""
    usable = read_lists("wetlands")["usable"]
    for file in sorted(resisc.glob("**/wetland/*.jpg"), key=picture_number):
        if picture_number(file) in usable:
            water, unsure = dark_water(np.asarray(Image.open(file).convert("RGB")))
            yield Picture(
                file.stem, file, [Instance("water", water), Instance("water", unsure, True)]
            )


def dark_water(pixels: NDArray[np.uint8]) -> tuple[Mask, Mask]:
    """Return the dark areas with a truly dark core, and the other dark areas, which are unsure."""
    grey = cv2.GaussianBlur(pixels @ np.array([0.6, 0.4, 0], np.float32), (0, 0), 0.7)
    root = (16 * np.sqrt(grey)).astype(np.uint8)  # Or else bright land splits in two.
    dark = root <= cv2.threshold(root, 0, 1, cv2.THRESH_OTSU)[0]
    wet, dry = np.median(grey[dark]), np.median(grey[~dark])
    dark = grey < wet + 0.45 * (dry - wet)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(dark.astype(np.uint8))
    cores = np.bincount(parts[dark & (grey < wet + 0.15 * (dry - wet))], minlength=len(stats))
    water = dark & ((cores >= 4) & (stats[:, cv2.CC_STAT_AREA] >= MIN_POOL))[parts]
    return water, dark & ~water
