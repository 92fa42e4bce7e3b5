"""Tank farms and their ports, from a source that marks only the tanks with a floating roof."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from scipy.sparse.csgraph import connected_components
from shapely.affinity import affine_transform

from object_sets.coco import Instance, Picture
from object_sets.lists import read_rows
from object_sets.outlines import fill, read_outlines

# The source cuts each scene into 10 × 10 overlapping patches. We cut it into 6 × 6 tiles, and
# halve those to about 1.3 m a pixel.
PATCH, STRIDE = 512, 475
TILE, REDUCTION = 796, 2
SIDE = TILE // REDUCTION
LAGOON_VALIDATION = {3, 13, 16, 22, 28, 37, 41, 63, 83, 90}  # Whole scenes.


def tiles(checkout: Path) -> Iterator[Picture]:
    """Yield the listed tiles, with the source's tanks and the model-labelled ones."""
    boxes = floating_roofs(checkout)
    frame = shapely.box(0, 0, SIDE, SIDE)
    for name, circles in read_rows("refineries").items():
        scene, row, column = name.split("_")
        left, top = int(column) * TILE, int(row) * TILE
        instances = []
        for x0, y0, x1, y1 in (boxes[scene] - (left, top, left, top)) / REDUCTION:
            width, height = x1 - x0, y1 - y0
            # An oblong box is part of a tank that only one of its patches marks.
            is_part = not 0.75 < width / height < 1.33
            size = (1.5 * max(width, height),) * 2 if is_part else (width, height)
            instances.append(
                Instance("tank", _ellipse((x0 + x1) / 2, (y0 + y1) / 2, *size), is_part)
            )
        for circle in circles:
            x, y, diameter = (int(value) / REDUCTION for value in circle.rstrip("?").split(","))
            instances.append(Instance("tank", _ellipse(x, y, diameter, diameter), "?" in circle))
        inside = [
            Instance(item.category, part, item.crowd)
            for item in instances
            if (part := frame.intersection(item.shape)).area > 4
        ]
        image = read_tile(checkout, scene, left, top).reduce(REDUCTION)
        yield Picture(name, image, inside)


def ports(checkout: Path) -> Iterator[Picture]:
    """Yield tiles with model-labelled ships, and tiles of jetties and shores without any."""
    for key, rings in read_outlines("ports").items():
        name = key.rstrip("?")
        scene, left, top = name.split("_")
        image = read_tile(checkout, scene, int(left), int(top)).reduce(REDUCTION)
        ships = [Instance("ship", fill([ring], image.size)) for ring in rings]
        yield Picture(name, image, ships, {"ship"} if "?" in key else ())


def lagoons(checkout: Path, validation: bool) -> Iterator[Picture]:
    """Yield tiles with model-labelled ponds, lagoons and rivers of many colours."""
    for name, rings in read_outlines("lagoons").items():
        scene, left, top = name.split("_")
        if (int(scene) in LAGOON_VALIDATION) == validation:
            image = read_tile(checkout, scene, int(left), int(top)).reduce(REDUCTION)
            yield Picture(name, image, [Instance("water", fill(rings, image.size))])


def read_tile(checkout: Path, scene: str, left: int, top: int) -> Image.Image:
    """Piece a tile together from the patches that cover it."""
    tile = Image.new("RGB", (TILE, TILE))
    for row, column in product(range(10), repeat=2):
        x, y = column * STRIDE - left, row * STRIDE - top
        if min(x, y) > -PATCH and max(x, y) < TILE:
            tile.paste(Image.open(checkout / "train" / f"{scene}_{row}_{column}.jpg"), (x, y))
    return tile


def floating_roofs(checkout: Path) -> dict[str, np.ndarray]:
    """Return the bounds of each scene's tanks, with those that patches share joined."""
    coco = json.loads((checkout / "check_capacity" / "original_json.json").read_text())
    names = {image["id"]: Path(image["file_name"]).stem for image in coco["images"]}
    found = defaultdict(list)
    for annotation in coco["annotations"]:
        scene, row, column = names[annotation["image_id"]].split("_")
        left, top = int(column) * STRIDE, int(row) * STRIDE
        x, y, width, height = annotation["bbox"]
        box = shapely.box(left + x, top + y, left + x + width, top + y + height)
        if box.area:
            found[scene].append((box, shapely.box(left, top, left + PATCH, top + PATCH)))
    return {scene: _joined(*np.array(pairs).T) for scene, pairs in found.items()}


def _joined(boxes: np.ndarray, patches: np.ndarray) -> np.ndarray:
    same = np.zeros((len(boxes), len(boxes)), bool)
    for i, j in shapely.STRtree(boxes).query(boxes, "intersects").T:
        # Two boxes are one tank when they agree on the ground that both patches show.
        first, second = boxes[i] & patches[j], boxes[j] & patches[i]
        same[i, j] = (first & second).area > 0.4 * (first | second).area
    count, groups = connected_components(same, directed=False)
    return np.array([shapely.total_bounds(boxes[groups == group]) for group in range(count)])


def _ellipse(x: float, y: float, width: float, height: float) -> shapely.Polygon:
    circle = shapely.Point(0, 0).buffer(0.5, quad_segs=6)
    return affine_transform(circle, (width, 0, 0, height, x, y))
