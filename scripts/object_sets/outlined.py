"""Pictures of scene classification sets, with model-labelled outlines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from object_sets.coco import Instance, Mask, Picture, connected_parts
from object_sets.lists import read_lists
from object_sets.outlines import Ring, fill, read_outlines
from object_sets.scenes import picture_number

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


def faint_water(rsscn7: Path) -> Iterator[Picture]:
    """Yield the rivers and lakes that `inland_water` lacks, often close to land in colour."""
    outlines = read_outlines("faint-water")
    for image in sorted(rsscn7.glob("dRiverLake/*.jpg")):
        if image.stem in outlines:
            with Image.open(image) as picture:
                water = fill(outlines[image.stem], picture.size)
            yield Picture(image.stem, image, [Instance("water", water)])


def sports_grounds(aid: Path, labels: str) -> Iterator[Picture]:
    """Yield the baseball infields, running tracks and pitches that a file of labels outlines."""
    outlines = read_outlines(labels)
    for scene in ("BaseballField", "Playground", "Stadium"):
        for name, mosaic, cells in _mosaics(aid / "AID" / scene, outlines):
            fields = [_placed([ring], corner) for corner, rings in cells for ring in rings]
            yield Picture(name, mosaic, [Instance("sports", field) for field in fields])


def landmarks(aid: Path) -> Iterator[Picture]:
    """Yield domes, roundabouts, interchanges and platforms, which resemble tanks and ships."""
    left_out = read_lists("landmarks")
    for scene in ("Center", "Church", "RailwayStation", "Square", "Viaduct"):
        folder = aid / "AID" / scene
        kept = [
            file for file in folder.glob("*.jpg") if picture_number(file) not in left_out[scene]
        ]
        for name, mosaic, _ in _mosaics(folder, {f"aid-{file.stem}": [] for file in kept}):
            yield Picture(name, mosaic)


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
