"""The network's features at the sampled pixels of chips."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rsisod.fewshot.chips import Chip
from rsisod.fewshot.graph import INPUT, FeatureGraph
from rsisod.inference.devices import allowed_cores
from rsisod.inference.runtimes.onnx_runtime import open_session


def extract(
    graph: FeatureGraph,
    chips: Sequence[Chip],
    window: int,
    progress: Callable[[float], None],
) -> list[NDArray[np.float32]]:
    """Return an array for each feature map, with a row for each of the chips' samples in turn.

    The network pools over its whole window. So chips run side by side in windows of the usual
    size, and they should come shuffled, or a window's mean would give their role away.
    """
    bands, side, _ = chips[0].pixels.shape
    across = window // side
    sizes = {"batch": 1, "height": window, "width": window}
    session = open_session(graph.extractor(), sizes, allowed_cores())
    found = []
    for first in range(0, len(chips), across**2):
        image = np.zeros((1, bands, window, window), np.float32)
        places = []
        for number in range(across**2):
            pixels, samples = chips[(first + number) % len(chips)]
            top, left = (side * index for index in divmod(number, across))
            image[0, :, top : top + side, left : left + side] = pixels / np.float32(255)
            if first + number < len(chips):
                places.append([samples["row"] + top, samples["col"] + left])
        centres = (np.concatenate(places, axis=1) + 0.5) / window
        found.append([_bilinear(maps[0], centres) for maps in session.run(None, {INPUT: image})])
        progress(min((first + across**2) / len(chips), 1))
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _bilinear(maps: NDArray[np.float32], places: NDArray[np.float64]) -> NDArray[np.float32]:
    """Sample K square maps at 2×N places in 0..1, as enlarging them would."""
    last = maps.shape[1] - 1
    places = (places * (last + 1) - 0.5).clip(0, last)
    (top, left), (down, right) = places.astype(int), (places % 1).astype(np.float32)
    upper, lower = (
        maps[:, row, left] * (1 - right) + maps[:, row, np.minimum(left + 1, last)] * right
        for row in (top, np.minimum(top + 1, last))
    )
    return np.asarray((upper * (1 - down) + lower * down).T)
