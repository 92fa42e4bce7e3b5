"""From a labelled image to a training sample: the view, the warp, splices and flips.

A network that has only seen whole images finds something in every window. So it is also shown
what sliding windows meet: other scales, cut objects, empty ground and mixed ground.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rsisod.datasets.labelled_image import LabelledImage
from rsisod.models.metadata import Channel
from rsisod.training.appearance import smooth_noise, tint_regions, vary_appearance
from rsisod.training.config import Augmentation
from rsisod.training.targets import Sample, to_sample


class View(NamedTuple):
    """How a sample shows its source.

    Attributes:
        kind: `plain` is the source's usual view, such as a whole image. `window` lies anywhere,
            at any scale. `empty` is a window on ground without objects.
        scale: How many times more ground it shows than the usual view; for a window on an
            image, the image's pixels to one of the sample's.
        angle: Degrees anticlockwise.
    """

    kind: Literal["plain", "window", "empty"]
    scale: float
    angle: float


def choose_view(settings: Augmentation, rng: np.random.Generator) -> View:
    """Draw a view with the shares and ranges of the settings."""
    angle = rng.uniform(-45, 45) if rng.random() < settings.rotate else 0.0
    kind = rng.random()
    if kind < settings.empty + settings.windows:
        scale = log_uniform(settings.window_scales, rng)
        return View("empty" if kind < settings.empty else "window", scale, angle)
    return View("plain", rng.uniform(1 - settings.crop, 1 + settings.pad), angle)


def log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    """Draw a number between the limits, with each doubling as likely as another."""
    low, high = map(math.log, limits)
    return math.exp(low + (high - low) * rng.random())


def draw_sample(
    cut: Callable[[View], LabelledImage],
    channels: Sequence[Channel],
    settings: Augmentation,
    rng: np.random.Generator,
) -> Sample:
    """Return one augmented sample.

    Args:
        cut: Chooses a place for a view, and returns `warp` of it. A splice calls it twice.
        channels: What the network learns.
        settings: How samples vary.
        rng: The source of all chance.
    """

    def one() -> Sample:
        labelled = cut(choose_view(settings, rng))
        if rng.random() < settings.tint:
            labelled = tint_regions(labelled, channels, rng)
        return to_sample(labelled, channels)

    sample = one()
    if rng.random() < settings.splice:
        sample = splice(sample, one(), rng)
    sample = sample._replace(image=vary_appearance(sample.image, settings, rng))
    if settings.cloud and rng.random() < settings.cloud:
        sample = add_cloud(sample, rng)
    return flip(sample, settings, rng)


def add_cloud(sample: Sample, rng: np.random.Generator) -> Sample:
    """Hide a part of a sample, or all of it, under burnt-out white, in which there is nothing."""
    field = smooth_noise(sample.image, rng.integers(2, 4), rng) + rng.uniform(0, 2)
    share = np.clip(0.5 + log_uniform((4, 200), rng) * field, 0, 1).astype(np.float32)
    white = np.full_like(sample.image, rng.integers(244, 256))
    image = np.asarray(cv2.blendLinear(white, sample.image, share, 1 - share), np.uint8)
    hidden = (share > 0.5)[..., None] * np.uint8(255)
    return Sample(image, sample.target & ~hidden, sample.known | hidden)


def reach(size: int, angle: float) -> float:
    """Return the side of the upright square that holds a turned one of side `size`."""
    return size * (abs(math.cos(math.radians(angle))) + abs(math.sin(math.radians(angle))))


def warp(
    labelled: LabelledImage,
    centre: Sequence[float] | NDArray[Any],
    scale: float | NDArray[Any],
    angle: float,
    size: int,
) -> LabelledImage:
    """Cut a square from an image and its labels. Beyond its edges lies its mirror image.

    Args:
        labelled: The source.
        centre: The x and y in it of the square's middle.
        scale: Its pixels to one of the square's: one number, or one for x and one for y.
        angle: Degrees to turn it anticlockwise.
        size: The square's side.
    """
    sides = np.array(labelled.image.shape[1::-1])
    centre, scales = np.clip(centre, 0, sides), np.broadcast_to(scale, 2)
    half = scales * reach(size, angle) / 2 + 2
    low = np.maximum(centre - half, 0).astype(int)
    high = np.minimum(np.ceil(centre + half), sides).astype(int)
    # Bilinear sampling alone would skip pixels where the image shrinks much.
    shrunk = np.maximum((high - low) / scales, 1).round().astype(int)
    shrinks = scales.max() > 1.3
    zoom = shrunk / (high - low) if shrinks else np.ones(2)

    turn = np.asarray(cv2.getRotationMatrix2D((0, 0), angle, 1))[:, :2]
    linear = turn if shrinks else turn / scales
    shift = (size - 1) / 2 - linear @ ((centre - low) * zoom - 0.5)
    # A whole-pixel shift keeps an unturned square as sharp as its source.
    matrix = np.column_stack([linear, shift.round() if shrinks or (scales == 1).all() else shift])

    def move(layer: NDArray[Any], smooth: bool = True) -> NDArray[Any]:
        layer = layer[low[1] : high[1], low[0] : high[0]]
        if shrinks:
            method = cv2.INTER_AREA if smooth else cv2.INTER_NEAREST_EXACT
            layer = cv2.resize(layer, shrunk.tolist(), interpolation=method)
        method = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
        return cv2.warpAffine(
            layer, matrix, (size, size), flags=method, borderMode=cv2.BORDER_REFLECT
        )

    known, instances = labelled.known, labelled.instances
    return replace(
        labelled,
        image=move(labelled.image),
        masks={name: move(mask) for name, mask in labelled.masks.items()},
        # A pixel that is partly unknown is wholly so.
        known=None if known is None else (move(known) == 255) * np.uint8(255),
        instances=None if instances is None else move(instances, smooth=False),
    )


def splice(first: Sample, second: Sample, rng: np.random.Generator) -> Sample:
    """Join two samples along a straight line, as where two kinds of ground or two images meet."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    axis = np.linspace(-0.5, 0.5, len(first.image), dtype=np.float32)
    side = np.add.outer(axis * np.sin(angle), axis * np.cos(angle)) > rng.uniform(-0.25, 0.25)
    mask = side.view(np.uint8)
    parts: list[Any] = [cv2.copyTo(a, mask, b.copy()) for a, b in zip(first, second, strict=True)]
    return Sample(*(part.reshape(*mask.shape, -1) for part in parts))


def flip(sample: Sample, settings: Augmentation, rng: np.random.Generator) -> Sample:
    """Mirror a square sample and turn it by quarters, as far as the settings allow."""
    mirrors: list[Callable[[NDArray[Any]], NDArray[Any]]] = [
        lambda part: cv2.flip(part, 1),
        lambda part: cv2.flip(part, 0),
        cv2.transpose,
    ]
    for mirror in mirrors[: {"all": 3, "horizontal": 1, "none": 0}[settings.flips]]:
        if rng.random() < 0.5:
            sample = Sample(*(mirror(part).reshape(part.shape) for part in sample))
    return sample
