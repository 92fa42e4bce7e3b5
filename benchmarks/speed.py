"""Wall time and peak memory of `rsisod detect`, beside its targets, on scenes made here.

    python benchmarks/speed.py [PART...] [--geoai-python PATH]

It needs the [train] and [cluster] extras, Linux or macOS, and an otherwise idle machine. `released`
and `peers` read the test split's airports from the folder that RSISOD_DATA names.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import geopandas
from made_inputs import SAMPLE_TILE, airports, harbour, red_channel_model, river_and_specks
from processes import RSISOD, Measured, dask_cluster, disturb, measure

from rsisod import Detector
from rsisod.inference.devices import allowed_cores
from rsisod.models.locate import locate_model
from rsisod.options import DEFAULT_MODEL

PARTS = ("start", "released", "peers", "default", "size", "recovery")
RELEASED = "d4ad897"  # 0.1.0
HERE = Path(__file__).resolve().parent


def show(label: str, value: float, unit: str, least: float = 0, most: float = 0) -> None:
    """Print a figure, and whether it meets its target if it has one."""
    line = f"  {label:58}{value:10,.{0 if value >= 100 else 2}f} {unit:6}"
    if least or most:
        met = value >= least if least else value <= most
        line += f"target {'≥' if least else '≤'} {least or most:.3g}: {'met' if met else 'MISSED'}"
    print(line.rstrip(), flush=True)


@dataclass
class Benchmark:
    """Each of `PARTS` is a method, whose docstring is its heading."""

    folder: Path
    model: str
    side: int
    large_side: int
    repeats: int
    geoai_python: str | None

    @cached_property
    def scene(self) -> Path:
        return harbour(self.folder / "harbour.tif", self.side)

    @cached_property
    def airports(self) -> Path:
        return airports(self.folder / "airports.tif", "test")

    def command(self, scene: Path, *options: object, out: str = "objects.gpkg") -> list[object]:
        fixed = ["--model", self.model, "--out", self.folder / out, "--overwrite"]
        return [*RSISOD, "detect", scene, *fixed, *options]

    def detect(self, scene: Path, *options: object, out: str = "objects.gpkg") -> Measured:
        (self.folder / out).unlink(missing_ok=True)
        return measure(*self.command(scene, *options, out=out), "--json", "--quiet")

    def start(self) -> None:
        """A cold process (median of 5)"""
        seconds = statistics.median(measure(*RSISOD, "--help").seconds for _ in range(5))
        show("rsisod --help", seconds, "s", most=0.4)
        for tile in sorted(SAMPLE_TILE.parent.glob("*.tif")):
            seconds = statistics.median(self.detect(tile).seconds for _ in range(5))
            show(f"detect {tile.name}", seconds, "s", most=1)
            with Detector(self.model, device="cpu") as detector:
                warm = timeit.repeat(partial(detector.detect, tile), number=1, repeat=6)[1:]
            show("  the same with a loaded Detector", statistics.median(warm), "s")

    def released(self) -> None:
        """Each version's defaults on the six airports (best of the repeats, in turns)"""
        archive = subprocess.check_output(["git", "-C", HERE.parent, "archive", RELEASED, "rsisod"])
        subprocess.run(["tar", "-x", "-C", self.folder], input=archive, check=True)
        python = "env", f"PYTHONPATH={self.folder}", sys.executable, "-P", "-m", "rsisod"
        out = "--out", self.folder / "released.gpkg", "--overwrite", "--json"
        runs = {
            "0.1.0": partial(measure, *python, "detect", self.airports, *out),
            "this version": partial(self.detect, self.airports),
            "this version with --device cpu": partial(self.detect, self.airports, "--device=cpu"),
        }
        best = self._best(runs)
        show("0.1.0's time over this version's", best[0].seconds / best[1].seconds, "×", least=2)

    def peers(self) -> None:
        """The same weights on the six airports (best of the repeats, in turns)"""
        if not self.geoai_python:
            print("  geoai was not run: pass --geoai-python")
            return
        info = Detector(self.model, device="cpu").info
        runs = {
            "rsisod at one scale": partial(self.detect, self.airports, "--scales=1"),
            "geoai on the same windows": partial(self._geoai, info.window, info.overlap),
            "rsisod with its defaults": partial(self.detect, self.airports),
            "geoai with its default windows": self._geoai,
        }
        best = [run.seconds for run in self._best(runs)]
        show("geoai's time over rsisod's, on the same windows", best[1] / best[0], "×", least=2.5)
        show("the same, with each tool's defaults", best[3] / best[2], "×", least=3)

    def _best(self, runs: dict[str, Callable[[], Measured]]) -> list[Measured]:
        rounds = [[run() for run in runs.values()] for _ in range(self.repeats)]
        best = [min(each) for each in zip(*rounds, strict=True)]
        for name, run in zip(runs, best, strict=True):
            show(f"{name}, in {run.megabytes:,.0f} MB", run.seconds, "s")
        return best

    def _geoai(self, *window_and_overlap: int) -> Measured:
        """Its imports are not timed, and rsisod's are."""
        files = locate_model(self.model)
        outputs = self.folder / "geoai.tif", self.folder / "geoai.gpkg"
        script = ["env", f"PYTHONPATH={HERE.parent}", self.geoai_python, HERE / "geoai_detect.py"]
        run = measure(
            *script, files.torch or files.onnx, self.airports, *outputs, *window_and_overlap
        )
        return run._replace(seconds=float(run.last_line))

    def default(self) -> None:
        """Default options"""
        run = self.detect(self.scene)
        show("the whole command", self.side**2 / 1e6 / run.seconds, "MP/s", least=1)
        show("peak memory", run.megabytes, "MB", most=1000)

    def size(self) -> None:
        """A trivial model on a scene-long river and many specks, and on a tenth of the pixels"""
        model = red_channel_model(self.folder / "red.onnx")
        for layout in ("tiled", "striped"):
            runs = []
            for side in (round(self.large_side / 10**0.5), self.large_side):
                scene = river_and_specks(self.folder / "river.tif", side, layout == "tiled")
                runs.append(run := self.detect(scene, "--model", model))
                label = f"{layout}, {side:,}², {json.loads(run.last_line)['count']:,} objects"
                show(label, run.seconds, "s")
                show(label, run.megabytes, "MB", most=1000)
            small, large = runs
            show(f"{layout}, growth of memory", large.megabytes / small.megabytes, "×", most=1.3)
            show(f"{layout}, growth of time (10 is linear)", large.seconds / small.seconds, "×")

    def recovery(self) -> None:
        """Disturbed runs against an undisturbed one, at one scale"""
        self.detect(self.scene, "--scales=1", out="calm.gpkg")
        resumed = self.command(self.scene, "--scales=1", out="resumed.gpkg")
        disturb(resumed, 0.7, subprocess.Popen.kill)
        show("killed at 70% and run again, went on from", 100 * disturb(resumed, 2, print), "%")
        self._compare("resumed.gpkg")
        with dask_cluster(self.folder, workers=2) as (address, workers):
            options = "--scales=1", "--scheduler", address
            run = self.detect(self.scene, *options, out="cluster.gpkg")
            show("two Dask workers of one thread", run.seconds, "s")
            lost = self.command(self.scene, *options, out="lost.gpkg")
            disturb(lost, 0.2, lambda _: workers[0].kill())
        print("  the same, losing a worker at 20%")
        self._compare("lost.gpkg")

    def _compare(self, name: str) -> None:
        calm, other = (
            geopandas.read_file(self.folder / file, layer="objects").to_wkb()
            for file in ("calm.gpkg", name)
        )
        verdict = "identical: met" if calm.equals(other) else "different: MISSED"
        print(f"    its {len(other):,} polygons and their columns are {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--geoai-python", help="the Python of an environment with geoai-py, onnx")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--side", type=int, default=6000, help="of the scene of real imagery")
    parser.add_argument("--large-side", type=int, default=40000, help="of the scene for `size`")
    parser.add_argument("--repeats", type=int, default=2, help="of `released` and `peers`")
    options = vars(parser.parse_args())
    parts = options.pop("parts") or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    info = Detector(options["model"], device="cpu").info
    print(f"{options['model']} on {allowed_cores()} cores, {options['side']:,}² pixels")
    print(f"window {info.window}, overlap {info.overlap}, scales {info.scales}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), **options)
        for part in (getattr(benchmark, name) for name in parts):
            print(f"\n{part.__doc__}", flush=True)
            part()


if __name__ == "__main__":
    main()
