"""Roofs, which only `alnet-outline` learns from: towns seen by drone, and Moravia's villages."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray
from PIL import Image

from object_sets.coco import Instance, Picture, connected_parts

# The source's first town is Zanzibar, on which the model is scored. The footprints of its fifth
# lie beside the roofs.
TOWNS = {2: "uganda", 3: "nepal", 4: "philippines"}
LARGEST = 2048
MORAVIAN_ROOF = (255, 225, 50)


def drone_towns(checkout: Path) -> Iterator[Picture]:
    """Yield the web map tiles of three towns, at about 0.15 m a pixel."""
    for number, town in TOWNS.items():
        folder = checkout / f"ramp-data/TRAIN/HOTOSM/2/data/{number}"
        yield from _joined(town, folder.glob("OAM-*-20.png"), folder / "labels.geojson", 256, 20)


def banepa(checkout: Path) -> Iterator[Picture]:
    """Yield the tiles of a dense town in Nepal, at the same resolution."""
    folder = checkout / "data/sample/train"
    labels = folder / "osm/osm_features_ac7e343eb1faacd2.geojson"
    yield from _joined("banepa", folder.glob("oam/OAM-*-19.tif"), labels, 512, 19)


def moravia(checkout: Path) -> Iterator[Picture]:
    """Yield the patches that show a roof, at half their size. Roofs that touch are one."""
    for file in sorted(checkout.glob("Custom Dataset/Full version/Tile */images/*.jpg")):
        colours = Image.open(file.parents[1] / "masks" / f"{file.stem}.png").convert("RGB")
        mask = (np.asarray(colours)[1::2, 1::2] == MORAVIAN_ROOF).all(axis=2)
        if roofs := [Instance("roof", part) for part in connected_parts(mask, min_area=150)]:
            name = f"{file.parents[1].name.replace(' ', '').lower()}-{file.stem}"
            yield Picture(name, Image.open(file).reduce(2), roofs)


def _joined(
    town: str, files: Iterable[Path], labels: Path, side: int, zoom: int
) -> Iterator[Picture]:
    """Join tiles into pictures of up to `LARGEST` pixels, each with the footprints inside it."""
    features = json.loads(labels.read_bytes())["features"]
    shapes = shapely.get_parts([shapely.geometry.shape(f["geometry"]) for f in features])
    shapes = shapely.transform(shapes, lambda degrees: _on_web_map(degrees) * side * 2**zoom)
    tiles = {}
    for file in sorted(files):
        x, y = (int(part) * side for part in file.stem.split("-")[1:3])
        tiles[shapely.box(x, y, x + side, y + side)] = file
    pieces = []
    for patch in shapely.get_parts(shapely.union_all(list(tiles))):
        left, top, right, bottom = map(int, patch.bounds)
        for x, y in product(range(left, right, LARGEST), range(top, bottom, LARGEST)):
            pieces.append(patch & shapely.box(x, y, x + LARGEST, y + LARGEST))
    for index, piece in enumerate(sorted(pieces, key=lambda piece: piece.bounds)):
        left, top, right, bottom = map(int, piece.bounds)
        image = Image.new("RGB", (right - left, bottom - top))
        for square in filter(piece.covers, tiles):
            x, y = map(int, square.bounds[:2])
            image.paste(Image.open(tiles[square]).convert("RGB"), (x - left, y - top))
        whole = dict.fromkeys(shapes[shapely.within(shapes, piece)])  # Some occur twice.
        roofs = [shapely.affinity.translate(shape, -left, -top) for shape in whole]
        yield Picture(f"{town}-{index}", image, [Instance("roof", roof) for roof in roofs])


def _on_web_map(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the place of each longitude and latitude on a Mercator map of side one."""
    longitude, latitude = np.radians(degrees).T
    turns = np.column_stack([longitude, -np.arcsinh(np.tan(latitude))]) / math.tau
    return np.asarray(0.5 + turns)
