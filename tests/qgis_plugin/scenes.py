"""Small scenes in which a model that returns the red channel finds known rectangles."""

import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import rasterio.features
from shapely import Point, box, from_wkt

ENGINE = Path(sys.executable).with_name("rsisod")
AWKWARD = """Zoë's "地图" (1) $HOME"""
CRS = "EPSG:32633"
BY_SCORE = "coalesce(score, 1)"
LEFT, TOP = 500_000, 5_000_200

BRIGHT = box(LEFT + 20, TOP - 60, LEFT + 70, TOP - 20)  # Red 250.
DIM = box(LEFT + 120, TOP - 170, LEFT + 150, TOP - 140)  # Red 160.
BLUE = box(LEFT + 130, TOP - 50, LEFT + 180, TOP - 30)  # Bright in band 3 only.

YARD = box(LEFT, TOP - 256, LEFT + 256, TOP)
DISCS = [Point(LEFT + 38 + 60 * (n % 4), TOP - 32 - 56 * (n // 4)).buffer(12) for n in range(12)]
SHEDS = [box(LEFT + x, TOP - 222, LEFT + x + 34, TOP - 198) for x in (50, 120, 190)]
NODATA = box(LEFT + 3, TOP - 253, LEFT + 17, TOP - 239)


def write_scene(path, crs=CRS):
    pixels = np.full((3, 200, 200), 40, np.uint8)
    pixels[0, 20:60, 20:70] = 250
    pixels[0, 140:170, 120:150] = 160
    pixels[2, 30:50, 130:180] = 250
    grid = {
        "width": 200,
        "height": 200,
        "crs": crs,
        "transform": rasterio.Affine(1, 0, LEFT, 0, -1, TOP),
    }
    with rasterio.open(path, "w", count=3, dtype="uint8", **grid) as scene:
        scene.write(pixels)
    return path


def write_yard(path):
    """Write rough ground with the twelve `DISCS`, red, and the three `SHEDS`, blue."""
    pixels = np.random.default_rng(0).integers(60, 90, (3, 256, 256), np.uint8)
    grid = rasterio.Affine(1, 0, LEFT, 0, -1, TOP)
    # The last three discs are duller, which makes them weak for the model that returns red.
    reds = [250 - 2 * n for n in range(9)] + [190, 175, 160]
    colours = [(red, 70, 50) for red in reds] + [(30, 110, 240)] * len(SHEDS)
    for shape, colour in zip(DISCS + SHEDS, colours, strict=True):
        inside = rasterio.features.geometry_mask([shape], (256, 256), grid, invert=True)
        pixels[:, inside] = np.array(colour)[:, None]
    pixels[:, 236:, :20] = 0
    with rasterio.open(path, "w", "GTiff", 256, 256, 3, CRS, grid, "uint8", nodata=0) as scene:
        scene.write(pixels)
    return path


def iou(one, other):
    return (one & other).area / (one | other).area


def middle(shape):
    return shape.centroid.coords[0]


def around(shape, margin=1):
    left, bottom, right, top = shape.buffer(margin).bounds
    return (left, top), (right, bottom)


def which(texts, shapes=DISCS + SHEDS):
    """Return the number of the shape that each polygon outlines, or -1."""
    polygons = [from_wkt(each["wkt"] if isinstance(each, dict) else each) for each in texts]
    return sorted(
        next((n for n, shape in enumerate(shapes) if iou(shape, polygon) > 0.6), -1)
        for polygon in polygons
    )


def read_objects(source):
    """Read an OUTPUT, which may name a layer as QGIS does."""
    path, _, layer = str(source).partition("|layername=")
    return geopandas.read_file(path, layer=layer or 0)


def outlines(geometries):
    """Return a value that is equal for equal polygons, in any order."""
    return sorted(
        g.simplify(0).normalize().wkt for m in geometries for g in getattr(m, "geoms", [m])
    )


def found(outcome):
    assert outcome["ok"], outcome["errors"]
    return outlines(read_objects(outcome["results"]["OUTPUT"]).geometry)


def command_line(*arguments):
    return subprocess.run([ENGINE, *arguments], capture_output=True, encoding="utf-8")


def extent_of(shape, crs=CRS):
    left, bottom, right, top = shape.bounds
    return f"{left},{right},{bottom},{top} [{crs}]"
