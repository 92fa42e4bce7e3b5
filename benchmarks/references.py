"""The truth that the benchmarks score against."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def data_folder() -> Path:
    """Return the folder that holds real-scenes/ and EORSSD."""
    return Path(os.environ["RSISOD_DATA"])


def labelled_scenes(split: str) -> Path:
    """Return the folder of one split of the real scenes."""
    return data_folder() / "real-scenes" / split


def ndwi_water(green: NDArray[np.float64], infrared: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark where the normalised difference water index is above Otsu's threshold."""
    index = (green - infrared) / np.maximum(green + infrared, 1)
    counts, edges = np.histogram(index, 256)
    below, total = np.cumsum(counts), np.cumsum(counts * edges[1:])
    spread = (total[-1] * below - total * below[-1])[:-1] ** 2 / (below * (below[-1] - below))[:-1]
    return index > edges[1 + spread.argmax()]
