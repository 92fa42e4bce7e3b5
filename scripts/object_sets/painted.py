"""Lake districts and rivers, painted on dry land with the colours and ripples of real water."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from object_sets.coco import Instance, Mask, Picture
from object_sets.outlined import inland_water
from object_sets.pasted import COLOURS, Pixels, dry_ground, pixels_of

COUNT = 1000
SIDE = 384
SWATCH = 56  # The side of a sample of real water, in pixels.
# The kinds of land, each as often as it is to be drawn.
LANDS = (
    *["aGrass", "bField", "farmland", "eForest"] * 3,
    *["forest", "mountain", "desert"],
)
COVERS = ("aGrass", "aGrass", "bField", "eForest", "eForest", "forest", "desert")

Random = np.random.Generator


def districts(resisc: Path, rsscn7: Path, aid: Path) -> Iterator[Picture]:
    """Yield land with lakes or a river, and with woods and clearings of the same shapes.

    Those keep a model from taking every ragged patch, or the seam round one, for water.
    """
    swatches = [s for picture in inland_water(resisc, rsscn7, aid) for s in _swatches(picture)]
    dry = {kind: dry_ground(resisc, rsscn7, f"{kind}_") for kind in {*LANDS}}
    for number in range(COUNT if swatches else 0):
        random = np.random.default_rng(number)
        land = _mosaic(dry[random.choice(LANDS)], random)
        for _ in range(random.integers(3)):
            cover = _mosaic(dry[random.choice(COVERS)], random)
            land = _laid(cover, land, _shapes(land, random), random)
        water = _shapes(land, random) & (random.random() < 0.9)
        if random.random() < 0.6:
            bank = _mosaic(dry[random.choice(("desert", "aGrass", "eForest"))], random)
            width = random.uniform(1, 5) * (1 + _noise(60, random))
            land = _laid(bank, land, _distance(~water) < width, random)
        surface = _surface(swatches[random.integers(len(swatches))], water, land, random)
        image = _laid(surface, land, water, random).clip(0, 255).astype(np.uint8)
        yield Picture(f"{number:04}", Image.fromarray(image), [Instance("water", water)])


def _swatches(picture: Picture) -> Iterator[Pixels]:
    """Yield the square furthest from the shore, if all of it is water."""
    (instance,) = picture.instances
    depth = _distance(np.pad(np.asarray(instance.shape), 1))[1:-1, 1:-1]
    if depth.max() > 0.75 * SWATCH:
        top, left = np.subtract(np.unravel_index(depth.argmax(), depth.shape), SWATCH // 2)
        yield pixels_of(picture)[top : top + SWATCH, left : left + SWATCH]


def _mosaic(pictures: Sequence[Picture], random: Random) -> Pixels:
    """Return one picture, or up to nine reduced ones in alike colours, as from higher up."""
    count = random.choice((1, 1, 2, 3))
    tiles = np.array(
        [
            pixels_of(pictures[i], SIDE // count)
            for i in random.integers(len(pictures), size=count**2)
        ]
    )
    means = tiles.mean((1, 2), keepdims=True)
    tiles += 0.8 * (means[0] - means)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, count)])


def _noise(wavelength: float, random: Random, roughness: float = 0) -> Pixels:
    """Return a smooth field of unit spread, whose halved wavelengths each have `roughness` less."""
    field = np.zeros((SIDE, SIDE), np.float32)
    for octave in range(4 if roughness else 1):
        cells = round(SIDE / wavelength * 2**octave) + 1
        coarse = random.standard_normal((cells, cells), np.float32) * np.float32(roughness**octave)
        field += cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return np.asarray((field - field.mean()) / field.std(), np.float32)


def _distance(mask: Mask) -> Pixels:
    """Return how far each pixel of a mask lies from the rest."""
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)).clip(0, SIDE)


def _shapes(land: Pixels, random: Random) -> Mask:
    """Return lakes of one rough size, or a winding band. Their edges go round the land's trees."""
    if random.random() < 0.25:
        side = _noise(random.uniform(130, 400), random, 0.15) > 0
        width = np.exp(random.uniform(np.log(2), np.log(55)))
        depth = width * (1 + 0.2 * _noise(90, random, 0.5)) - _distance(side) - _distance(~side)
    else:
        field = _noise(
            np.exp(random.uniform(np.log(22), np.log(260))), random, random.uniform(0.2, 0.5)
        )
        lakes = field > random.uniform(0.4, 1.7)
        depth = _distance(lakes) - _distance(~lakes)
    grey = land[..., 1]
    crowns = cv2.GaussianBlur(grey, (0, 0), 1.2) - cv2.GaussianBlur(grey, (0, 0), 5)
    return np.asarray(depth > random.uniform(0, 0.2) * crowns.clip(-12, 12))


def _surface(swatch: Pixels, water: Mask, land: Pixels, random: Random) -> Pixels:
    """Spread real water over the picture, with a colour for each lake and paler shallows."""
    real = swatch.mean((0, 1))
    ripples = np.pad(swatch - real, ((0, SIDE - SWATCH), (0, SIDE - SWATCH), (0, 0)), "symmetric")
    ripples -= cv2.blur(ripples, (7, 7))
    count, lakes = cv2.connectedComponents(cv2.dilate(water.astype(np.uint8), np.ones((5, 5))))
    # Algae can make a lake as green as the fields round it.
    alike = land[::8, ::8].mean((0, 1)) * random.uniform((0.6, 0.75, 0.75), (0.85, 0.95, 1.05))
    palette = np.vstack([real, alike, random.dirichlet(np.full(len(COLOURS), 0.2), 3) @ COLOURS])
    shares = random.dirichlet((0.5, 0.3, 0.2, 0.2, 0.2))
    colours = random.choice(palette, count, p=shares) + random.normal(0, 2, (count, 3))
    # Haze lifts the water as much as the land's shadows.
    colours += random.uniform(0.3, 1) * np.maximum(
        np.percentile(land[::8, ::8], 1, (0, 1)) - colours, 0
    )
    shallows = random.uniform(0, 14) * np.exp(-_distance(water) / random.uniform(1, 12))
    sheen = random.uniform(0, 5) * _noise(random.uniform(50, 300), random, 0.5)
    return np.asarray(colours[lakes] + ripples + (shallows + sheen)[..., None], np.float32)


def _laid(cover: Pixels, land: Pixels, where: Mask, random: Random) -> Pixels:
    share = cv2.GaussianBlur(where.astype(np.float32), (0, 0), random.uniform(0.5, 1.1))
    return np.asarray(cv2.blendLinear(cover, land, share, 1 - share), np.float32)
