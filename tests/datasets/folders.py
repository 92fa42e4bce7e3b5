"""Tiny data sets in real folder layouts."""

import numpy as np
from PIL import Image


def square(number):
    """A 24×32 mask whose square lies at a place of its own for each number."""
    mask = np.zeros((24, 32), bool)
    mask[4:12, number % 20 : number % 20 + 8] = True
    return mask


def write_pairs(images, masks, numbers):
    """Write red squares on black, and their masks."""
    images.mkdir(parents=True, exist_ok=True)
    masks.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        mask = square(number) * np.uint8(255)
        Image.fromarray(np.dstack([mask, 0 * mask, 0 * mask])).save(images / f"{number:04}.png")
        Image.fromarray(mask).save(masks / f"{number:04}.png")


def write_benchmark(folder, train=range(1, 21), test=range(21, 24)):
    write_pairs(folder / "train-images", folder / "train-labels", train)
    write_pairs(folder / "test-images", folder / "test-labels", test)
    return folder
