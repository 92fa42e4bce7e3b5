"""Changes of colour and image quality, which keep a sample's labels true."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from rsisod.datasets.labelled_image import Bytes, LabelledImage
from rsisod.models.metadata import Channel
from rsisod.training.config import Augmentation

_LUMA = np.array([0.299, 0.587, 0.114])
# Deep, blue, green with algae, turquoise, pale with salt, muddy and grey.
_WATERS = np.array(
    [
        (12, 20, 28),
        (25, 60, 100),
        (70, 110, 70),
        (70, 150, 145),
        (150, 175, 155),
        (140, 115, 80),
        (85, 98, 100),
    ]
)


def vary_appearance(image: Bytes, settings: Augmentation, rng: np.random.Generator) -> Bytes:
    """Make the image look as if another sensor, day or codec had made it."""
    if rng.random() < settings.infrared:
        image = _imitate_infrared(image, rng)
    elif rng.random() < settings.false_colour:
        image = _mix_bands(image, rng)
    if rng.random() < settings.colour:
        image = _vary_colour(image, rng)
    if rng.random() < settings.enhance:
        image = _enhance(image, rng)
    elif rng.random() < settings.dim:
        image = _dim(image, rng) if rng.random() < 0.4 else _lighten(image, rng)
    if rng.random() < settings.shade:
        image = _shade(image, rng)
    if settings.blocky and rng.random() < settings.blocky:
        image = _make_blocky(image, rng)
    for degrade in (_blur, _add_noise, _compress):
        if rng.random() < settings.degrade:
            image = degrade(image, rng)
    return image


def tint_regions(
    labelled: LabelledImage, channels: Sequence[Channel], rng: np.random.Generator
) -> LabelledImage:
    """Give each region class another of water's colours, or a sheen, keeping its texture."""
    image = labelled.image
    for channel in channels:
        mask = labelled.masks.get(channel.name) if channel.kind == "region" else None
        if mask is not None and mask.any():
            changed = _recolour(image, mask, rng) if rng.random() < 0.5 else _add_sheen(image, rng)
            share = cv2.blur(mask, (3, 3)) / np.float32(255)
            image = cast(Bytes, cv2.blendLinear(changed, image, share, 1 - share))
    return replace(labelled, image=image)


def _recolour(image: Bytes, mask: Bytes, rng: np.random.Generator) -> Bytes:
    colour = rng.dirichlet(np.full(len(_WATERS), 0.25)) @ _WATERS
    shift = np.column_stack([np.eye(3), colour - cv2.mean(image, mask)[:3]])
    return cast(Bytes, cv2.transform(image, shift))


def _add_sheen(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Lay grey patches over it, as wind and the sky's reflection do on water."""
    coarse, fine = (smooth_noise(image, rng.integers(3, 10) * detail, rng) for detail in (1, 4))
    share = np.clip(rng.uniform(0.1, 0.4) * (coarse + 0.3 * fine + 0.6), 0, 0.85).astype(np.float32)
    sky = np.full_like(image, rng.uniform(85, 160) * rng.uniform((0.85, 0.95, 1), (1, 1, 1.15)))
    return cast(Bytes, cv2.blendLinear(sky, image, share, 1 - share))


def smooth_noise(image: Bytes, cells: np.integer, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return normal noise at an image's size, which varies `cells` times along each side."""
    noise = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(noise, image.shape[1::-1], interpolation=cv2.INTER_CUBIC))


def _imitate_infrared(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Show a guess at near infrared, in which plants are bright, as red or as green."""
    greenness = cv2.transform(image, rng.uniform(2, 6) * np.array([[-0.4, 1, -0.6]]))
    red, green, blue = cv2.split(image)
    infrared = cv2.addWeighted(red, rng.uniform(0.65, 1), cv2.blur(greenness, (3, 3)), 1, 0)
    bands = (infrared, red, green) if rng.random() < 0.6 else (red, infrared, blue)
    return cast(Bytes, cv2.merge(bands))


def _enhance(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Sharpen and stretch until bright roofs burn out, as vendors of satellite imagery do."""
    amount, (low, high) = (
        rng.uniform(0, 1.2),
        np.percentile(image[::8, ::8], (2, rng.uniform(92, 100))),
    )
    gain = np.clip(255 / max(high - low, 1), 1, rng.uniform(1.2, 2.2))
    offset = max(-gain * low, 128 - gain * (low + high) / 2)
    soft = cv2.GaussianBlur(image, (5, 5), 1)
    return cast(
        Bytes, cv2.addWeighted(image, gain * (1 + amount), soft, -gain * amount, min(offset, 0))
    )


def _dim(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Flatten the contrast, as deep shade or haze does. Dark, flat land is not water."""
    veil = rng.uniform(0, 12 if rng.random() < 0.65 else 70) * rng.uniform((0.3, 0.8, 0.7), 1.2)
    gain = rng.uniform(0.22, 0.6) * rng.uniform((0.75, 0.9, 0.8), 1.1)
    return cast(Bytes, cv2.transform(image, np.column_stack([np.diag(gain), veil])))


def _lighten(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Lift the shadows and keep the highlights, as in aerial surveys, where no water is black."""
    black = rng.uniform(25, 75) * rng.uniform((0.8, 0.95, 0.85), 1.1)
    table = black + (255 - black) * (np.arange(256)[:, None] / 255) ** rng.uniform(0.7, 1.1)
    return cast(Bytes, cv2.LUT(image, table.round().astype(np.uint8)[None]))


def _shade(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Lay soft-edged shadows over it, dark and greenish as on a wooded slope."""
    share = smooth_noise(image, rng.integers(2, 7), rng) + rng.uniform(-0.3, 1)
    share = np.clip(0.5 + rng.uniform(1, 6) * share, 0, 1).astype(np.float32)
    gain = rng.uniform(0.1, 0.35) * rng.uniform((0.6, 0.9, 0.6), 1)
    veil = rng.uniform(4, 22) * rng.uniform((0.3, 0.9, 0.6), (0.7, 1.1, 1.1))
    dark = cv2.transform(_blur(image, rng), np.column_stack([np.diag(gain), veil]))
    return cast(Bytes, cv2.blendLinear(dark, image, share, 1 - share))


def _mix_bands(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Turn it grey, put green for blue, swap its bands, or brighten plants as infrared does."""
    kind = rng.random()
    if kind < 0.3:
        matrix = np.tile(rng.dirichlet([2, 2, 2]), (3, 1))
    elif kind < 0.55:  # As the image of a camera without a blue band is read.
        matrix = np.eye(3)[[0, 1, 1]]
    else:
        matrix = np.eye(3)[rng.permutation(3)]
        if kind > 0.8:
            matrix[rng.integers(3)] = np.array([0, 1.2, 0]) + rng.uniform(1, 3) * np.array(
                [-0.3, 1, -0.7]
            )
    return cast(Bytes, cv2.transform(image, matrix))


def _vary_colour(image: Bytes, rng: np.random.Generator) -> Bytes:
    saturation = np.exp(rng.uniform(-0.6, 0.5))
    image = cast(Bytes, cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * _LUMA))
    levels = (np.arange(256)[:, None] / 255) ** np.exp(rng.uniform(-0.4, 0.4))
    pivot = image[::8, ::8].mean() / 255
    levels = (levels - pivot) * np.exp(rng.uniform(-0.45, 0.35)) + pivot + rng.uniform(-0.08, 0.1)
    table = np.clip(255 * levels * np.exp(rng.normal(0, 0.05, 3)), 0, 255).round()
    return cast(Bytes, cv2.LUT(image, table.astype(np.uint8)[None]))


def _make_blocky(image: Bytes, rng: np.random.Generator) -> Bytes:
    """Imitate coarser imagery enlarged by repeating pixels, whose grid is not a court's lines."""
    factor, size = rng.uniform(1.5, 4), image.shape[1::-1]
    coarse = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cast(Bytes, cv2.resize(coarse, size, interpolation=cv2.INTER_NEAREST_EXACT))


def _blur(image: Bytes, rng: np.random.Generator) -> Bytes:
    return cast(Bytes, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3)))


def _add_noise(image: Bytes, rng: np.random.Generator) -> Bytes:
    reach = rng.integers(2, 12)
    noise = rng.integers(-reach, reach + 1, image.shape, dtype=np.int16)
    return np.clip(image + noise, 0, 255).astype(np.uint8)


def _compress(image: Bytes, rng: np.random.Generator) -> Bytes:
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
    return cast(Bytes, cv2.imdecode(encoded, cv2.IMREAD_COLOR))
