"""Time detection on each kind of scene in memory, and weigh it on a large Dask-backed DataArray.

python benchmarks/in_memory.py FOLDER [--side 20000] [--trivial]
"""

import argparse
import sys
from pathlib import Path

from made_inputs import SAMPLE_TILE, harbour, red_channel_model, river_and_specks
from processes import measure

KINDS = {
    "path": "scene = path",
    "open dataset": "scene = rasterio.open(path)",
    "array": "d = rasterio.open(path); scene = d.read(); place = d.transform, d.crs",
    "DataArray": "import rioxarray; scene = rioxarray.open_rasterio(path)",
    "Dask DataArray": "import rioxarray; scene = rioxarray.open_rasterio(path, chunks=2048)",
    # Dask cannot slice through this step, so it computes whole chunks.
    "Dask DataArray, computed": (
        "import rioxarray; scene = rioxarray.open_rasterio(path, chunks=2048).clip(1, 255)"
    ),
}
RUN = """
import sys, time, geopandas, rasterio, rsisod
path, place, detector = sys.argv[1], (None, None), rsisod.Detector(sys.argv[2], device="cpu")
{make}
wall, cpu = time.perf_counter(), time.process_time()
objects = detector.detect(scene, transform=place[0], crs=place[1], reporter=rsisod.Reporter())
print(f"{{time.perf_counter() - wall:.2f}} | {{time.process_time() - cpu:.2f}} | {{len(objects)}}")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the made scenes are kept")
    parser.add_argument("--side", type=int, default=20_000, help="of the large scene")
    parser.add_argument("--trivial", action="store_true", help="use a model that costs nothing")
    arguments = parser.parse_args()
    folder, side, trivial = arguments.folder, arguments.side, arguments.trivial
    folder.mkdir(parents=True, exist_ok=True)
    model = red_channel_model(folder / "red.onnx") if trivial else "alnet-objects"

    def made(side: int) -> Path:
        path = folder / f"{'river' if trivial else 'harbour'}-{side}.tif"
        if not path.exists():
            river_and_specks(path, side, tiled=True) if trivial else harbour(path, side)
        return path

    runs = [(scene, kind) for scene in (SAMPLE_TILE, made(4096)) for kind in KINDS]
    print(
        "| scene | given as | seconds | CPU seconds | objects | peak MB |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for scene, kind in [*runs, (made(side), "Dask DataArray, computed")]:
        run = measure(sys.executable, "-c", RUN.format(make=KINDS[kind]), scene, model)
        print(f"| {scene.name} | {kind} | {run.last_line} | {run.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
