"""From probabilities to a label image, in which each pixel belongs to at most one object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.channels import Channel, Kind
from rsisod.scene import Block
from rsisod.scene.block import slices_of, widened
from rsisod.vector.corners import Integers
from rsisod.vector.runs import find_runs

BRIDGE = 2  # pixels short of two objects' outer edge at which a predicted contact may end
GROWTH = 6  # pixels by which objects grow back into the band along which they touch
# In a layer, a later kind takes a pixel from an earlier one: a boat lies on the water.
LAYERS: list[tuple[Kind, ...]] = [("saliency",), ("region", "object")]


@dataclass(frozen=True)
class LabelImage:
    """A block whose objects are told apart. All arrays are H×W.

    Attributes:
        window: Where the block lies.
        labels: 0 for background. Pixels that share an edge and a label are one object.
        channel: The index of the channel that a labelled pixel belongs to.
        score: That channel's probability, as the block has it.
        valid: True where a pixel has data and is inside the AOI.
    """

    window: Window
    labels: Integers
    channel: NDArray[np.uint8]
    score: NDArray[Any]
    valid: NDArray[np.bool_]


def margin_for(channels: Sequence[Channel]) -> int:
    """Return the pixels round a box that its labels, and its neighbours' beside it, depend on."""
    return BRIDGE + GROWTH + 1 if any(channel.kind == "contact" for channel in channels) else 0


def layers_of(channels: Sequence[Channel]) -> list[tuple[Kind, ...]]:
    """Return the kinds of channel that share each label image.

    Saliency has its own, so that what stands out is whole even where a class is later rejected.
    """
    kinds = {channel.kind for channel in channels}
    return [layer for layer in LAYERS if kinds.intersection(layer)]


def label_block(
    block: Block, channels: Sequence[Channel], layer: Sequence[Kind], box: Window
) -> LabelImage:
    """Give each pixel in and near `box` to its likeliest channel, and part objects that touch."""
    classes, score = _classify(block, channels, layer)
    touching = _find_touching(block, channels, classes)
    # Further out, the block shows too little to tell what touches, and two objects might join.
    window = widened(box, GROWTH + 1, block.window)
    near = slices_of(window, block.window)
    labels = classes[near] if touching is None else _part(classes[near], touching[near])
    return LabelImage(window, labels, classes[near] - np.uint8(1), score[near], block.valid[near])


def _find_touching(
    block: Block, channels: Sequence[Channel], classes: NDArray[np.uint8]
) -> NDArray[np.bool_] | None:
    """Mark the band along which objects touch, out to their edge. Regions are never cut."""
    contact = next((i for i, channel in enumerate(channels) if channel.kind == "contact"), None)
    if contact is None:
        return None
    countable = classes > 0
    for number, channel in enumerate(channels, 1):
        if channel.kind == "region":
            countable &= classes != number
    band = block.above(contact, channels[contact].threshold) & countable
    if not band.any():
        return None
    return np.asarray(band | (countable & _dilated(band) & _dilated(~countable & block.valid)))


def _classify(
    block: Block, channels: Sequence[Channel], layer: Sequence[Kind]
) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Return each pixel's channel, counted from 1, and its probability."""
    own = [index for index, channel in enumerate(channels) if channel.kind in layer]
    if len(own) == 1:
        above = block.above(own[0], channels[own[0]].threshold)
        return above * np.uint8(own[0] + 1), block.values[own[0]]
    labels = np.zeros(block.valid.shape, np.uint8)
    score = np.zeros(block.valid.shape, block.values.dtype)
    for kind in layer:
        taken = np.zeros_like(block.valid)
        for index, channel in enumerate(channels):
            if channel.kind != kind:
                continue
            probability, wins = block.values[index], block.above(index, channel.threshold)
            if wins.any():
                wins &= ~taken | (probability > score)
                taken |= wins
                labels[wins] = index + 1
                np.copyto(score, probability, where=wins)
    return labels, score


def _dilated(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    grown = mask.copy()
    for view in (grown, grown.T) * BRIDGE:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return grown


def _part(classes: NDArray[np.uint8], touching: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the cores that are left without `touching`, and grow them back into it."""
    classes = np.pad(classes, 1)
    touching = np.pad(touching, 1)
    cores = classes * ~touching
    runs = find_runs(cores)
    labels = np.zeros(classes.shape, np.int32)
    labels[cores > 0] = (runs.component + 1).repeat(runs.stop - runs.start)
    flat, kinds, width = labels.ravel(), classes.ravel(), classes.shape[1]
    waiting = np.flatnonzero(touching)
    for _ in range(GROWTH):
        # Ties go by direction and not by number, which differs from block to block.
        grown = np.zeros(len(waiting), np.int32)
        for step in (-width, -1, 1, width):
            free = (grown == 0) & (kinds[waiting + step] == kinds[waiting])
            grown[free] = flat[waiting[free] + step]
        flat[waiting] = grown
        waiting = waiting[grown == 0]
    return labels[1:-1, 1:-1]
