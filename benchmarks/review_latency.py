"""Seconds from the release of the mouse to the polygon on screen, in the review panel of QGIS.

    RSISOD_TEST_QGIS=PREFIX python benchmarks/review_latency.py [--side PIXELS]

It drives a real QGIS as the plugin's tests do, so it needs the [test] extra, Xvfb and xdotool.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from made_inputs import SAMPLE_TILE, harbour

from rsisod.vector.objects import MEASURES
from tests.qgis_plugin.driver import Desktop, Profile, qgis_environment
from tests.qgis_plugin.scenes import ENGINE, around, middle
from tests.qgis_plugin.tile_server import MERCATOR, POND, VIEW, tile_server, xyz

REPEATS = 10
TANK = (406, 273, 482, 348)  # The left, top, right and bottom of one in the sample tile.
CRS = "EPSG:32631"
MANY = 50_000


def report(qgis: Desktop, name: str, target: shapely.Polygon) -> None:
    """Outline `target` again and again in the open panel, and print the median and worst times."""
    for gesture, places in (("drag", around(target, 0)), ("click", [middle(target)])):
        times = []
        for _ in range(REPEATS):
            times.append(qgis.time_outline(*places))
            qgis.press("mActionUndo")
        shown, styled = zip(*times, strict=True)
        print(
            f"{name}, {gesture}: on screen after {statistics.median(shown):.3f} s (worst "
            f"{max(shown):.3f}), in its layer's style after {statistics.median(styled):.3f} s",
            flush=True,
        )


def on_file(qgis: Desktop, name: str, scene: Path, objects: Path | None = None) -> None:
    """Time the tank in a scene that starts with the sample tile."""
    left, top, right, bottom = TANK
    with rasterio.open(scene) as raster:
        tank = shapely.box(*raster.transform @ (left, bottom), *raster.transform @ (right, top))
    qgis.reset(RSISOD_EXECUTABLE=ENGINE)
    qgis.add_raster(scene)
    if objects:
        qgis.add_vector(objects)
    qgis.look_at(tank.buffer(120).bounds, CRS)
    qgis.arrange()
    qgis.open_panel()
    report(qgis, name, tank)


def many_objects(path: Path, scene: Path) -> Path:
    """Write a layer of small discs all over a scene."""
    with rasterio.open(scene) as raster:
        corners = np.reshape(raster.bounds, (2, 2))
    centres = shapely.points(np.random.default_rng(0).uniform(*corners, (MANY, 2)))
    columns = {"class": "tank", **dict.fromkeys(("score", "score_max", *MEASURES), 0.9)}
    discs = shapely.buffer(centres, 2)
    geopandas.GeoDataFrame(columns, range(MANY), geometry=discs, crs=CRS).to_file(path, index=False)
    return path


def main() -> None:
    """Time a small scene, a large one, a large layer and a basemap."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=20_000, help="of the large scene, in pixels")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        large = harbour(folder / "large.tif", side)
        script = Path(__file__).parents[1] / "scripts/package_plugin.py"
        plugin = subprocess.check_output([sys.executable, script, "--out", folder], text=True)
        profile = Profile(folder / "qgis", qgis_environment())
        with closing(Desktop(profile)) as qgis, tile_server() as server:
            qgis.install(plugin.strip())
            on_file(qgis, "sample tile", shutil.copy(SAMPLE_TILE, folder))
            on_file(qgis, f"{side:,}² pixels", large)
            objects = many_objects(folder / "many.gpkg", large)
            on_file(qgis, f"the same, with {MANY:,} objects", large, objects)
            qgis.reset(RSISOD_EXECUTABLE=ENGINE)
            qgis.add_raster(xyz(server), provider="wms")
            qgis.look_at(VIEW.bounds, MERCATOR)
            qgis.arrange()
            qgis.open_panel()
            report(qgis, "XYZ tiles on loopback", POND)


if __name__ == "__main__":
    main()
