"""Score and time `detect --like` from five random examples.

    python benchmarks/like.py RASTERS [--validation] [--large]

RASTERS holds labelled/oam_zanzibar_{a,b}.tif with their footprints, and the prairie lakes in
scenes/, whose reference is NDWI above Otsu's threshold. The examples and what is found on them
are left out of the scores. Objects pair off at an IoU of 0.5.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio import features
from references import ndwi_water

import rsisod

SCENES = {
    "validation": ("labelled/oam_zanzibar_a.tif", "scenes/naip_prairie_lakes.tif"),
    "test": ("labelled/oam_zanzibar_b.tif", "scenes/naip_prairie_lakes_2020.tif"),
}
EXAMPLES = 5
SMALLEST = 64  # pixels; a speck of the reference is no example, and need not be found
LARGE = 6144


def reference(path):
    """Return a scene's true objects, and which of them are large enough to count."""
    with rasterio.open(path) as scene:
        if (labels := path.with_suffix(".geojson")).exists():
            truth = geopandas.read_file(labels).to_crs(scene.crs).make_valid()
            truth = truth.clip(tuple(scene.bounds), sort=True)
        else:
            water = ndwi_water(*scene.read([2, 4]).astype(float))
            shapes = features.shapes(water.view(np.uint8), water, transform=scene.transform)
            truth = geopandas.GeoSeries(
                [shapely.geometry.shape(s) for s, _ in shapes], crs=scene.crs
            )
        truth = truth.reset_index(drop=True)
        return truth, truth.area >= SMALLEST * scene.res[0] * scene.res[1]


def score(found, truth, counts, examples):
    """Return the IoU of the areas, and the F1 of the objects."""
    given, others = examples.union_all(), truth.drop(examples.index)
    area, true_area = found.union_all() - given, others.union_all() - given
    found = found[found.intersection(given).area < found.area / 2].to_numpy()
    others = others[counts].to_numpy()
    a, b = shapely.STRtree(others).query(found, "intersects")
    pairs = np.sum(shapely.area(found[a] & others[b]) > shapely.area(found[a] | others[b]) / 2)
    return (area & true_area).area / (area | true_area).area, 2 * pairs / (len(found) + len(others))


def timed(action, *args, **options):
    start = time.perf_counter()
    return action(*args, **options), time.perf_counter() - start


def command(scene, folder, *options):
    arguments = ["detect", scene, "--out", folder / "out.gpkg", "--overwrite", "--quiet", *options]
    return timed(subprocess.run, [sys.executable, "-m", "rsisod", *arguments], check=True)[1]


def time_large(path, folder):
    """Time a scene that is mirrored out to `LARGE` pixels, beside the default model alone."""
    with rasterio.open(path) as scene:
        spare = [(0, 0), (0, LARGE - scene.height), (0, LARGE - scene.width)]
        profile = {"crs": scene.crs, "transform": scene.transform, "tiled": True}
        large = folder / "large.tif"
        with rasterio.open(large, "w", "GTiff", LARGE, LARGE, 3, dtype="uint8", **profile) as out:
            out.write(np.pad(scene.read(), spare, "symmetric"))
    like = command(large, folder, "--like", folder / "like.gpkg")
    plain = command(large, folder, "--scales", "1")
    print(f"{LARGE} x {LARGE}: --like {like:.1f} s, detect --scales 1 {plain:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rasters", type=Path)
    parser.add_argument("--validation", action="store_true", help="the scenes for tuning")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--large", action="store_true", help="also time a large scene")
    args = parser.parse_args()
    with rsisod.Detector(device="cpu") as detector, tempfile.TemporaryDirectory() as name:
        for scene in SCENES["validation" if args.validation else "test"]:
            path, folder, rows = args.rasters / scene, Path(name), []
            truth, counts = reference(path)
            for draw in range(args.draws):
                chosen = np.random.default_rng(draw).choice(truth.index[counts], EXAMPLES, False)
                found, seconds = timed(detector.detect, path, like=truth[chosen])
                rows.append((*score(found.geometry, truth, counts, truth[chosen]), seconds))
            truth[chosen].to_file(folder / "like.gpkg")
            cold = command(path, folder, "--like", folder / "like.gpkg")
            iou, f1, seconds = np.transpose(rows)
            print(
                f"{path.name}: IoU {iou.mean():.3f} ({iou.min():.2f} to {iou.max():.2f}), "
                f"F1 {f1.mean():.3f} ({f1.min():.2f} to {f1.max():.2f}), "
                f"warm Detector {np.median(seconds):.1f} s, command {cold:.1f} s"
            )
            if args.large and "zanzibar" in scene:
                time_large(path, folder)


if __name__ == "__main__":
    main()
