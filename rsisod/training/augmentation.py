"""Changes that keep a sample's label true: flips, colour and image quality."""

from collections.abc import Callable
from functools import partial
from typing import cast

import cv2
import numpy as np

from rsisod.training.config import Augmentation
from rsisod.training.samples import Pixels, Sample

_LUMA = np.array([0.299, 0.587, 0.114])


def flip(sample: Sample, settings: Augmentation, rng: np.random.Generator) -> Sample:
    """Mirror a square sample and turn it by quarters, as far as the settings allow."""
    if settings.flips == "none":
        return sample
    mirrors: list[Callable[[Pixels], object]] = [
        partial(cv2.flip, flipCode=1),
        partial(cv2.flip, flipCode=0),
        cv2.transpose,
    ]
    for mirror in mirrors if settings.flips == "all" else mirrors[:1]:
        if rng.random() < 0.5:
            sample = Sample(*(cast(Pixels, mirror(part)) for part in sample))
    return sample


def vary_look(image: Pixels, settings: Augmentation, rng: np.random.Generator) -> Pixels:
    """Make the image look as if another sensor, day or codec had made it."""
    if rng.random() < settings.false_colour:
        image = _mix_bands(image, rng)
    if rng.random() < settings.colour:
        image = _vary_colour(image, rng)
    for degrade in (_blur, _add_noise, _compress):
        if rng.random() < settings.degrade:
            image = degrade(image, rng)
    return image


def _mix_bands(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Turn the image grey, swap its bands, or make vegetation bright as infrared does."""
    kind = rng.random()
    if kind < 0.35:
        matrix = np.tile(rng.dirichlet([2, 2, 2]), (3, 1))
    else:
        matrix = np.eye(3)[rng.permutation(3)]
        if kind > 0.7:
            matrix[rng.integers(3)] = np.array([0, 1.2, 0]) + rng.uniform(1, 3) * np.array(
                [-0.3, 1, -0.7]
            )
    return cast(Pixels, cv2.transform(image, matrix))


def _vary_colour(image: Pixels, rng: np.random.Generator) -> Pixels:
    saturation = np.exp(rng.uniform(-0.6, 0.5))
    image = cast(Pixels, cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * _LUMA))
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.uniform(-0.4, 0.4))
    pivot = image[::8, ::8].mean() / 255
    levels = (levels - pivot) * np.exp(rng.uniform(-0.45, 0.35)) + pivot + rng.uniform(-0.08, 0.1)
    table = np.clip(255 * levels * np.exp(rng.normal(0, 0.05, 3)), 0, 255).round()
    return cast(Pixels, cv2.LUT(image, table.astype(np.uint8)[None]))


def _blur(image: Pixels, rng: np.random.Generator) -> Pixels:
    return cast(Pixels, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3)))


def _add_noise(image: Pixels, rng: np.random.Generator) -> Pixels:
    reach = rng.integers(2, 12)
    noise = rng.integers(-reach, reach + 1, image.shape, dtype=np.int16)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def _compress(image: Pixels, rng: np.random.Generator) -> Pixels:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
    return cast(Pixels, cv2.imdecode(encoded, cv2.IMREAD_COLOR))
