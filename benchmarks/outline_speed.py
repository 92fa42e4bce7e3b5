"""The wall times of outlining, through each interface: docs/outlining.md and docs/serve.md.

    python benchmarks/outline_speed.py [--side 20000] [--boxes 500]

The large scene is a sample tile among its mirror images, deflated and without overviews. Each
prompt on it lies at a new place, so that its pixels come from the file.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from made_inputs import SAMPLE_TILE, harbour
from processes import RSISOD, measure

import rsisod
from rsisod.interactive.outliner import Outliner
from rsisod.models.locate import OUTLINE_MODEL

REQUESTS = 30


def boxes_on(scene: Path, count: int, seed: int) -> geopandas.GeoSeries:
    """Return boxes of 30 to 150 pixels at random places."""
    rng = np.random.default_rng(seed)
    with rasterio.open(scene) as file:
        corners = rng.uniform(0, min(file.shape) - 150, (count, 2))
        boxes = shapely.box(*corners.T, *(corners + rng.uniform(30, 150, (count, 2))).T)
        return geopandas.GeoSeries(boxes, crs=file.crs).affine_transform(
            file.transform.to_shapely()
        )


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def serve(scene: Path, model: str) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*RSISOD, "serve"], text=True, **pipes) as process:

        def ask(method: str, **params: object) -> None:
            params |= {"scene": str(scene), "options": {"model": model}}
            request = {"id": 1, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            while not (line := json.loads(process.stdout.readline())).keys() & {"result", "error"}:
                pass
            if "error" in line and "stands out" not in line["error"]["message"]:
                raise SystemExit(line["error"]["message"])

        print(f"  serve, from its start to the answer to open: {timed(partial(ask, 'open')):.2f} s")
        boxes, points = boxes_on(scene, REQUESTS, 1), boxes_on(scene, REQUESTS, 2).centroid
        for name, prompts in {"box": boxes, "click": points}.items():
            times = [1000 * timed(partial(ask, "outline", geometry=each.wkt)) for each in prompts]
            median, longest = statistics.median(times), max(times)
            print(f"  serve, a {name}: median {median:.0f} ms, longest {longest:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=20_000)
    parser.add_argument("--boxes", type=int, default=500)
    parser.add_argument("--model", default=OUTLINE_MODEL)
    args = parser.parse_args()
    with closing(Outliner(args.model)) as outliner:
        crops = np.zeros((200, 3, *[outliner.runtime.info.window] * 2), np.uint8)
        print(
            f"the bare network: {timed(partial(outliner.runtime.predict, crops)) * 5:.1f} ms a crop"
        )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for scene, count in (
            (SAMPLE_TILE, 1),
            (harbour(folder / "large.tif", args.side), args.boxes),
        ):
            print(f"{scene.name}, with {count} boxes:")
            (boxes := boxes_on(scene, count, 0)).to_file(file := folder / f"boxes-{count}.gpkg")
            options = "--boxes", file, "--model", args.model, "--out", folder / f"{count}.gpkg"
            run = measure(*RSISOD, "outline", scene, *options, "--quiet", "--json")
            print(f"  the command: {run.seconds:.2f} s, {run.megabytes:.0f} MB")
            print(
                f"  Python: {timed(partial(rsisod.outline, scene, boxes, model=args.model)):.2f} s"
            )
            serve(scene, args.model)


if __name__ == "__main__":
    main()
