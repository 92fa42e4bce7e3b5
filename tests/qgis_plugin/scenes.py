"""Small scenes in which a model that returns the red channel finds known rectangles."""

import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from shapely import box

ENGINE = Path(sys.executable).with_name("rsisod")
AWKWARD = """Zoë's "地图" (1) $HOME"""
CRS = "EPSG:32633"
LEFT, TOP = 500_000, 5_000_200

BRIGHT = box(LEFT + 20, TOP - 60, LEFT + 70, TOP - 20)  # Red 250.
DIM = box(LEFT + 120, TOP - 170, LEFT + 150, TOP - 140)  # Red 160.
BLUE = box(LEFT + 130, TOP - 50, LEFT + 180, TOP - 30)  # Bright in band 3 only.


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
