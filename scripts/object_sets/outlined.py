"""Pictures of scene classification sets, with model-labelled outlines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from object_sets.coco import Instance, Mask, Picture, connected_parts
from object_sets.outlines import Ring, fill, read_outlines

AID_SIDE = 150  # This copy of AID is reduced from 600 pixels.
RURAL = ("aGrass", "bField", "eForest")


def inland_water(resisc: Path, rsscn7: Path, aid: Path) -> Iterator[Picture]:
    """Yield ponds and rivers."""
    outlines = read_outlines("inland-water")
    for source, images in (
        ("resisc", resisc.glob("**/river/*.jpg")),
        ("rsscn7", rsscn7.glob("dRiverLake/*.jpg")),
    ):
        for image in sorted(images):
            if (name := f"{source}-{image.stem}") in outlines:
                with Image.open(image) as picture:
                    water = fill(outlines[name], picture.size)
                yield Picture(name, image, [Instance("water", water)], {"ship", "tank", "vehicle"})
    for scene, unknown in (("Pond", {"vehicle"}), ("River", {"ship", "tank", "vehicle"})):
        for name, mosaic, cells in _mosaics(aid / "AID" / scene, outlines):
            water = np.any([_placed(rings, corner) for corner, rings in cells], axis=0)
            yield Picture(name, mosaic, [Instance("water", water)], unknown)


def farm_ponds(rsscn7: Path) -> Iterator[Picture]:
    """Yield the small ponds and the rivers that lie in pictures of other kinds of land."""
    outlines = read_outlines("farm-ponds")
    for image in sorted(rsscn7.glob("*/*.jpg")):
        if image.stem in outlines:
            with Image.open(image) as picture:
                ponds = connected_parts(fill(outlines[image.stem], picture.size))
            unknown = () if image.parent.name in RURAL else ("ship", "tank", "sports")
            yield Picture(image.stem, image, [Instance("water", pond) for pond in ponds], unknown)


def sports_grounds(aid: Path) -> Iterator[Picture]:
    """Yield baseball infields, running tracks and pitches."""
    outlines = read_outlines("sports-grounds")
    for scene in ("BaseballField", "Playground"):
        for name, mosaic, cells in _mosaics(aid / "AID" / scene, outlines):
            fields = [_placed([ring], corner) for corner, rings in cells for ring in rings]
            yield Picture(name, mosaic, [Instance("sports", field) for field in fields])


def _mosaics(
    folder: Path, outlines: dict[str, list[Ring]]
) -> Iterator[tuple[str, Image.Image, list[tuple[tuple[int, int], list[Ring]]]]]:
    """Join the outlined pictures in fours, since one alone is smaller than a training crop."""
    images = [image for image in sorted(folder.glob("*.jpg")) if f"aid-{image.stem}" in outlines]
    corners = [(x, y) for y in (0, AID_SIDE) for x in (0, AID_SIDE)]
    count = len(images) // 4
    for number in range(count):
        mosaic, cells = Image.new("RGB", (2 * AID_SIDE, 2 * AID_SIDE)), []
        for corner, image in zip(corners, images[number::count], strict=False):
            mosaic.paste(Image.open(image), corner)
            cells.append((corner, outlines[f"aid-{image.stem}"]))
        yield f"aid-{folder.name.lower()}-{number:03}", mosaic, cells


def _placed(rings: Sequence[Ring], corner: tuple[int, int]) -> Mask:
    x, y = corner
    return np.pad(fill(rings, (AID_SIDE, AID_SIDE)), ((y, AID_SIDE - y), (x, AID_SIDE - x)))
