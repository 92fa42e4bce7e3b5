"""iSAID's tiles, from YOLO polygons, with model-labelled water in some of them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from rasterio.transform import IDENTITY

from object_sets.coco import Instance, Picture
from object_sets.outlines import fill, read_outlines

TILE = 512
CAR, TRACK = 0, 14
LARGE_CAR = 30  # Pixels.
# The list of class names in the repository is in the wrong order. Its other ids are bridge,
# roundabout, harbor and swimming pool.
CATEGORY_BY_ID = {
    **dict.fromkeys((CAR, 1), "vehicle"),
    **dict.fromkeys((2, 4, 12, 13, TRACK), "sports"),
    **dict.fromkeys((6, 7), "aircraft"),
    8: "tank",
    9: "ship",
}

Row = list[str]  # A class id, and then the corners of a polygon.


def tiles(
    checkout: Path, wanted: Callable[[list[Row]], bool] = lambda _: True
) -> Iterator[Picture]:
    """Yield the wanted tiles of all three splits, which share scenes and so test nothing."""
    water = read_outlines("isaid-water")
    for image in sorted(checkout.glob("*/images/*.jpg")):
        labels = image.parents[1] / "labels" / f"{image.stem}.txt"
        rows = [line.split() for line in labels.read_text().splitlines()]
        if not wanted(rows):
            continue
        # Two different tiles can have one number, so the name keeps part of the hash.
        number, _, digest = image.stem.removeprefix("tile_").partition("_jpg.rf.")
        name, instances = f"{number}-{digest[:4]}", list(_instances(rows))
        if rings := water.get(name):
            mask = fill(rings, (TILE, TILE))
            if ships := [item.shape for item in instances if item.category == "ship"]:
                mask &= geometry_mask(ships, mask.shape, IDENTITY)
            instances.append(Instance("water", mask))
        yield Picture(name, image, instances, () if name in water else {"water"})


def has_large_cars(rows: list[Row]) -> bool:
    """Tell whether a tile is sharp enough that its cars, and not only its lorries, are large."""
    lengths = [np.ptp(_corners(row[1:]), axis=0).max() for row in rows if int(row[0]) == CAR]
    return len(lengths) >= 2 and bool(np.median(lengths) >= LARGE_CAR)


def _corners(coordinates: list[str]) -> NDArray[np.float64]:
    return np.array(coordinates, np.float64).reshape(-1, 2) * TILE


def _instances(rows: list[Row]) -> Iterator[Instance]:
    shapes = [(int(row[0]), _outline(row[1:])) for row in rows if int(row[0]) in CATEGORY_BY_ID]
    # A running track is one object together with the fields that it encloses.
    tracks = [shape.convex_hull for class_id, shape in shapes if class_id == TRACK]
    merged = shapely.union_all(tracks)
    for track in shapely.get_parts(merged):
        yield Instance("sports", track)
    for class_id, shape in shapes:
        category = CATEGORY_BY_ID[class_id]
        if category != "sports" or shape.intersection(merged).area < shape.area / 2:
            yield Instance(category, shape)


def _outline(coordinates: list[str]) -> shapely.Polygon:
    """Return the outer edge of the pixels through which a YOLO polygon runs."""
    centres = _corners(coordinates) + 0.5
    grown = shapely.make_valid(shapely.Polygon(centres)).buffer(0.5, quad_segs=1)
    parts = shapely.get_parts(shapely.intersection(grown, shapely.box(0, 0, TILE, TILE)))
    return max(parts, key=shapely.area).simplify(0.3)
