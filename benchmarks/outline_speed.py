"""The wall times of outlining, through each interface: docs/outlining.md and docs/serve.md.

    python benchmarks/outline_speed.py [--side 20000] [--boxes 500]

The large scene is a sample tile among its mirror images, deflated and without overviews. Each
prompt on it lies at a new place, so that its pixels come from the file.
"""

import argparse
import statistics
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from made_inputs import SAMPLE_TILE, boxes_on, harbour
from processes import RSISOD, Engine, measure, timed

import rsisod
from rsisod.interactive.outliner import Outliner
from rsisod.models.locate import OUTLINE_MODEL

REQUESTS = 30


def serve(scene: Path, model: str) -> None:
    with closing(Engine()) as engine:
        ask = partial(engine.ask, scene=str(scene), options={"model": model})
        print(f"  serve, the answer to open: {timed(partial(ask, 'open')):.2f} s")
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
