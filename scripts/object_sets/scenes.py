"""Scene classification sets, whose scene class says which of our classes a picture lacks."""

import re
from collections.abc import Iterator
from pathlib import Path

from object_sets.coco import CLASSES, Picture
from object_sets.lists import read_lists

# The classes that a scene of each kind may show. The others are absent.
RESISC = {
    "beach": {"water", "vehicle"},
    "commercial_area": {"vehicle"},
    "desert": set(),
    "farmland": set(),
    "forest": set(),
    "industrial_area": {"tank", "vehicle"},
    "island": {"water"},
    "mountain": set(),
    "residential": {"vehicle"},
    "wetland": {"water"},
}
RSSCN7 = {
    "aGrass": {"vehicle"},
    "bField": set(),
    "cIndustry": {"tank", "vehicle"},
    "eForest": set(),
    "fResident": {"vehicle"},
    "gParking": {"vehicle"},
}


def picture_number(path: Path) -> int:
    """Return the number that ends a file's name."""
    return int(re.findall(r"\d+", path.stem)[-1])


def ground(resisc: Path, rsscn7: Path) -> Iterator[Picture]:
    """Yield pictures without objects, each marked with the classes that it may still show."""
    lists = read_lists("ground")
    for folder, scenes in ((resisc, RESISC), (rsscn7, RSSCN7)):
        for scene, unknown in scenes.items():
            for image in sorted(folder.glob(f"**/{scene}/*.jpg")):
                if (number := picture_number(image)) not in lists[scene]:
                    seen = {name for name in CLASSES if number in lists[f"{scene} maybe {name}"]}
                    yield Picture(f"{scene}_{number:03}", image, not_exhaustive=unknown | seen)
