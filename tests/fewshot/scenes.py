"""A made scene whose right answers are known."""

import geopandas
import numpy as np
import rasterio
import shapely

from tests.inference.helpers import UTM, blobs

CRS = "EPSG:32631"
SIDE, CELL = 384, 64
COLOURS = {  # red, green, blue, near infrared
    "ground": (95, 110, 70, 150),
    "roof": (205, 90, 70, 150),
    "rust": (175, 105, 70, 150),
    "pool": (60, 140, 210, 150),
    "wet": (95, 110, 70, 30),
}


def field(kinds, side=24):
    """Return four bands with a square in every other cell, of `kinds` in turn, and the squares."""
    image = np.zeros((4, SIDE, SIDE)) + np.reshape(COLOURS["ground"], (4, 1, 1))
    rng, rows = np.random.default_rng(0), []
    cells = [(y, x) for y in range(0, SIDE, CELL) for x in range(y % (2 * CELL), SIDE, 2 * CELL)]
    for number, cell in enumerate(cells):
        kind, (y, x) = kinds[number % len(kinds)], cell + rng.integers(8, CELL - side - 8, 2)
        image[:, y : y + side, x : x + side] = np.reshape(COLOURS[kind], (4, 1, 1))
        rows.append((kind, shapely.box(*UTM @ (x, y + side), *UTM @ (x + side, y))))
    image += (blobs(SIDE, SIDE) - 128.0) / 10 + rng.normal(0, 2, image.shape)
    squares = geopandas.GeoDataFrame(rows, columns=["kind", "geometry"], crs=CRS)
    return image.clip(1, 254).astype(np.uint8), squares


def write(path, image, names=(), transform=UTM, crs=CRS, **profile):
    count, height, width = image.shape
    profile |= {"crs": crs, "transform": transform, "dtype": image.dtype}
    with rasterio.open(path, "w", "GTiff", width, height, count, **profile) as out:
        out.write(image)
        for index, name in enumerate(names, 1):
            out.set_band_description(index, name)
    return path


def assert_finds(found, expected, least=0.8):
    """Each expected polygon is found, closely, and nothing else is."""
    a, b = found.geometry.to_numpy()[:, None], expected.geometry.to_numpy()
    iou = shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
    assert len(found) == len(expected)
    assert iou.max(axis=0).min() >= least
