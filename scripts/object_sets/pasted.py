"""Small ponds in farmland and forest: real ponds, reduced and pasted in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from object_sets.coco import Instance, Mask, Picture, connected_parts
from object_sets.outlined import AID_SIDE, RURAL, inland_water
from object_sets.scenes import ground

COUNT = 900
SIDE = 384
SHORTEST, LONGEST = 12, 190  # The length of a pasted pond, in pixels.
BANK = 0.12  # The width of the land that comes with a pond, as a share of its length.
LAND = (*RURAL, "farmland")
# Water that is black, dark green, olive, green with algae, muddy, grey and blue.
COLOURS = np.array(
    [
        (18, 24, 28),
        (34, 54, 48),
        (70, 82, 58),
        (78, 116, 84),
        (118, 110, 84),
        (88, 102, 102),
        (44, 66, 90),
    ]
)

Pixels = NDArray[np.float32]


@dataclass(frozen=True)
class Pond:
    """A square of a picture round one whole pond, and how much of each pixel is its water."""

    pixels: Pixels
    water: Pixels


def ponds(resisc: Path, rsscn7: Path, aid: Path) -> Iterator[Picture]:
    """Yield fields and forest with ponds, and with woods that were pasted in the same way.

    The woods keep a model from taking the seam of a paste, or a dark blot, for water.
    """
    stock = [
        pond
        for picture in inland_water(resisc, rsscn7, aid)
        if "river" not in picture.name
        for pond in _whole(picture)
    ]
    dry = dry_ground(resisc, rsscn7, *LAND)
    woods = [picture for picture in dry if picture.name.startswith("eForest")]
    for number in range(COUNT if stock else 0):
        random = np.random.default_rng(number)
        land = pixels_of(dry[random.integers(len(dry))], SIDE)
        water, taken = np.zeros((2, SIDE, SIDE), bool)
        lengths = np.exp(random.uniform(np.log(SHORTEST), np.log(LONGEST), random.integers(4, 17)))
        for length in sorted(lengths, reverse=True):
            pond = _turned(stock[random.integers(len(stock))], length, random)
            side, wet = len(pond.water), random.random() < 0.8
            filling = (
                _recoloured(pond, random)
                if wet
                else pixels_of(woods[random.integers(len(woods))], SIDE)[:side, :side]
            )
            top, left = random.integers(SIDE - side + 1, size=2)
            place = np.s_[top : top + side, left : left + side]
            opacity = _opacity(pond.water, BANK * length * random.uniform(0.3, 1))
            if not taken[place][opacity > 0].any():
                land[place] = _blend(land[place], pond, filling, opacity)
                taken[place] |= opacity > 0
                water[place] |= wet & (pond.water > 0.5)
        image = Image.fromarray(land.clip(0, 255).astype(np.uint8))
        yield Picture(f"{number:03}", image, [Instance("water", water)])


def dry_ground(resisc: Path, rsscn7: Path, *kinds: str) -> list[Picture]:
    """Return the pictures of these kinds of scene that hold no class but perhaps cars."""
    return [
        picture
        for picture in ground(resisc, rsscn7)
        if picture.name.startswith(kinds) and {"vehicle"}.issuperset(picture.not_exhaustive)
    ]


def pixels_of(picture: Picture, side: int | None = None) -> Pixels:
    """Return a picture's colours, resized to a square if `side` is given."""
    image = Image.open(picture.image) if isinstance(picture.image, Path) else picture.image
    return np.array(image.convert("RGB").resize((side, side) if side else image.size), np.float32)


def _whole(picture: Picture) -> Iterator[Pond]:
    """Yield the ponds that neither the picture's edge nor the seam of a mosaic cuts."""
    (instance,) = picture.instances
    everything: Mask = np.asarray(instance.shape)
    edges = np.pad(np.zeros(np.subtract(everything.shape, 6), bool), 3, constant_values=True)
    if picture.name.startswith("aid"):
        edges[AID_SIDE - 3 : AID_SIDE + 3] = edges[:, AID_SIDE - 3 : AID_SIDE + 3] = True
    for part in connected_parts(everything, 900):
        if not (part & edges).any():
            left, top, width, height = cv2.boundingRect(part.astype(np.uint8))
            side = round(max(width, height) * (1 + 2 * BANK))
            shift = np.array([[1, 0, (side - width) / 2 - left], [0, 1, (side - height) / 2 - top]])
            yield _warped(Pond(pixels_of(picture), part.astype(np.float32)), shift, side)


def _warped(pond: Pond, matrix: NDArray[np.float64], side: int) -> Pond:
    return Pond(
        np.asarray(
            cv2.warpAffine(pond.pixels, matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
        ),
        np.asarray(cv2.warpAffine(pond.water, matrix, (side, side))),
    )


def _turned(pond: Pond, length: float, random: np.random.Generator) -> Pond:
    """Bring a pond to a length, and turn it in a square that has room for its corners."""
    inner = round(length * (1 + 2 * BANK))
    pixels, water = (
        np.asarray(cv2.resize(plane, (inner, inner), interpolation=cv2.INTER_AREA), np.float32)
        for plane in (pond.pixels, pond.water)
    )
    side = round(1.35 * inner)
    matrix = np.asarray(
        cv2.getRotationMatrix2D((inner / 2, inner / 2), random.uniform(0, 360), 1), np.float64
    )
    matrix[:, 2] += (side - inner) / 2
    return _warped(Pond(pixels, water), matrix, side)


def _recoloured(pond: Pond, random: np.random.Generator) -> Pixels:
    """Move the water some way towards another colour, and keep its texture."""
    colour = random.dirichlet(np.full(len(COLOURS), 0.2)) @ COLOURS
    shift = random.choice((0, 0.6, 1)) * (colour - _mean(pond.pixels, pond.water))
    return np.asarray(pond.pixels + shift, np.float32)


def _opacity(water: Pixels, bank: float) -> Pixels:
    distance = cv2.distanceTransform((water < 0.5).astype(np.uint8), cv2.DIST_L2, 3)
    return np.asarray(np.clip(1.3 * (1 - distance / (bank + 1.5)), 0, 1), np.float32)


def _blend(land: Pixels, pond: Pond, filling: Pixels, opacity: Pixels) -> Pixels:
    """Lay a pond on land, with its bank moved half way to the land's colour."""
    ring = opacity * (1 - pond.water)
    bank = pond.pixels + (_mean(land, ring) - _mean(pond.pixels, ring)) / 2
    patch = bank + pond.water[..., None] * (filling - bank)
    return np.asarray(land + opacity[..., None] * (patch - land), np.float32)


def _mean(pixels: Pixels, weights: Pixels) -> Pixels:
    return np.asarray(np.tensordot(weights, pixels) / (weights.sum() + 1e-6), np.float32)
