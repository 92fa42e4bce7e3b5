"""Aerial photographs of the United States, with model-labelled water."""

from collections.abc import Collection, Iterator
from pathlib import Path

from PIL import Image

from object_sets.coco import Instance, Picture
from object_sets.outlines import Ring, fill, read_outlines
from object_sets.scenes import picture_number

QUARTER = 500  # The outlines' grid is too coarse for a whole picture of 1,000 pixels.
ILLINOIS_VALIDATION = {3, 1131, 1133, 1161}
IOWA_VALIDATION = "m_4109443"  # One quadrangle.
# UC Merced numbers the pictures of one place in a run, so whole runs are set aside.
MERCED_VALIDATION = {"river": {*range(34, 53), *range(68, 77)}, "golfcourse": set(range(70, 87))}
WET_GOLF_COURSES = {7, 8, 26, 54, 76}


def illinois(checkout: Path, validation: bool) -> Iterator[Picture]:
    """Yield NAIP farmland, where dark green fields lie beside ponds and muddy creeks."""
    outlines = read_outlines("illinois")
    for file in sorted(checkout.glob("vgg/_all_data/*.TIF")):
        if (picture_number(file) in ILLINOIS_VALIDATION) != validation:
            continue
        stem, whole = file.stem.removeprefix("ortho_1-1_1n_s_"), Image.open(file)
        parts: dict[str, Image.Image] = {stem: whole}
        if whole.width == 2 * QUARTER:
            corners = [(x, y) for y in (0, QUARTER) for x in (0, QUARTER)]
            parts = {
                f"{stem}-{number}": whole.crop((x, y, x + QUARTER, y + QUARTER))
                for number, (x, y) in enumerate(corners)
            }
        for name, image in parts.items():
            yield _with_water(name, image, outlines)


def iowa(checkout: Path, validation: bool) -> Iterator[Picture]:
    """Yield the listed NAIP chips of dark fields, wind turbines and a few stock ponds."""
    outlines = read_outlines("iowa")
    for file in sorted(checkout.glob("images/*/*.jpg")):
        if file.stem in outlines and file.stem.startswith(IOWA_VALIDATION) == validation:
            yield _with_water(file.stem, Image.open(file), outlines)


def rivers(checkout: Path, validation: bool) -> Iterator[Picture]:
    """Yield UC Merced's outlined rivers, and its dry golf courses, whose lawns resemble ponds."""
    outlines = read_outlines("us-rivers")
    for scene, set_aside in MERCED_VALIDATION.items():
        for file in sorted(checkout.glob(f"Images/{scene}/*.tif")):
            number = picture_number(file)
            known = file.stem in outlines if scene == "river" else number not in WET_GOLF_COURSES
            if known and (number in set_aside) == validation:
                unknown = ("ship",) if scene == "river" else ()
                yield _with_water(file.stem, Image.open(file), outlines, unknown)


def _with_water(
    name: str, image: Image.Image, outlines: dict[str, list[Ring]], unknown: Collection[str] = ()
) -> Picture:
    water = fill(outlines.get(name, []), image.size)
    return Picture(name, image, [Instance("water", water)], unknown)
