"""A green scene with red shapes, whose right outlines are known."""

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize

CRS = "EPSG:32633"
TRANSFORM = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)
NODATA = shapely.box(500, 0, 600, 100)
# In pixels of a scene of 600 × 400.
SHAPES = {
    "block": shapely.box(40, 50, 100, 80),
    "ell": shapely.box(250, 40, 330, 120) - shapely.box(290, 80, 330, 120),
    "speck": shapely.box(100, 300, 108, 308),
    "cut": shapely.box(300, 370, 340, 400),
    "half": shapely.box(480, 30, 500, 60),
}


def on_map(shape, transform=TRANSFORM):
    return shapely.affinity.affine_transform(shape, transform.to_shapely())


def rough_box(shape):
    return shape.envelope.buffer(0.015 * shape.envelope.length, join_style="mitre")


def iou(one, other):
    return (one & other).area / (one | other).area


def pixels_of(shapes, size=(600, 400)):
    red = rasterize(list(shapes), size[::-1]).astype(np.uint8)
    return np.stack([1 + 254 * red, 120 - 100 * red, np.ones_like(red)])


def write_scene(path, shapes, size=(600, 400), crs=CRS, transform=TRANSFORM):
    pixels = pixels_of(shapes, size) * (rasterize([NODATA], size[::-1]) == 0)
    profile = {"count": 3, "dtype": "uint8", "nodata": 0, "crs": crs, "transform": transform}
    with rasterio.open(path, "w", "GTiff", *size, tiled=True, **profile) as file:
        file.write(pixels)
    return path
