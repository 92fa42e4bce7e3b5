"""Every feature's wall time through each interface, beside its floor: docs/performance.md.

    python benchmarks/features.py [FEATURE...] [--sizes small large] [--interfaces command ...]

The imagery is the test split's airports: a corner of one, and all six as one GeoTIFF. RSISOD_DATA
names the folder that holds real-scenes/. `qgis_process` is found as for the plugin's tests. The
command and `qgis_process` start cold. Python has its imports done, and `serve` has started.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import floors
import geopandas
import made_inputs
import rasterio.shutil
from processes import RSISOD, Engine, Qgis, measure, serving_files, timed
from references import labelled_scenes

import rsisod

FEATURES = [
    *("detect", "pictures", "jpeg2000", "http", "like", "outline"),
    *("vectorize", "formats", "evaluate", "train"),
]
INTERFACES = "command", "python", "serve", "qgis_process"
FORMATS = ["gpkg", "geojson", "fgb", "shp", "parquet", "kml", "csv"]
QUIET = rsisod.Reporter()


@dataclass
class Case:
    """One job, as each interface is asked for it, and the least that it could cost."""

    name: str
    command: list[object]
    python: Callable[[], object]
    floor: Callable[[float], float] = float
    """Takes the seconds that the bare network needs for the windows of the call from Python."""
    serve: tuple[str, dict[str, Any]] | None = None
    qgis_process: list[str] = field(default_factory=list)


@dataclass
class Cases:
    """Each of `FEATURES` is a method that yields its cases at one size."""

    folder: Path
    large: bool
    stack: ExitStack

    @cached_property
    def scene(self) -> Path:
        return made_inputs.airports(self.folder / "scene.tif", "test", None if self.large else 1024)

    @property
    def out(self) -> Path:
        return self.folder / "out.gpkg"

    def _detecting(self, name: str, scene: object, reading: float = 0) -> Case:
        return Case(
            name,
            ["detect", scene, "--out", self.out],
            partial(rsisod.detect, scene, out=self.out, overwrite=True, reporter=QUIET),
            lambda network: network + reading,
            ("detect", {"scene": str(scene)}),
            ["rsisod:detect", f"INPUT={scene}"],
        )

    def detect(self) -> Iterator[Case]:
        yield self._detecting("detect", self.scene)

    def pictures(self) -> Iterator[Case]:
        count = 1000 if self.large else 100
        case = self._detecting(
            f"{count:,} pictures", made_inputs.chips(self.folder / "chips", count)
        )
        case.serve, case.qgis_process = None, []
        yield case

    def jpeg2000(self) -> Iterator[Case]:
        rasterio.shutil.copy(self.scene, path := self.folder / "scene.jp2", driver="JP2OpenJPEG")
        yield self._detecting("JPEG 2000", path, floors.plain_read(path))

    def http(self) -> Iterator[Case]:
        rasterio.shutil.copy(self.scene, self.folder / "cog.tif", driver="COG", compress="deflate")
        url = f"{self.stack.enter_context(serving_files(self.folder))}/cog.tif"
        case = self._detecting("a COG over HTTP", url, floors.plain_read(url))
        case.qgis_process[1] = f"INPUT=/vsicurl/{url}"
        yield case

    def like(self) -> Iterator[Case]:
        examples = made_inputs.aircraft(self.scene, "test")[:5]
        shapes = rsisod.outline(self.scene, examples).geometry
        shapes.to_file(like := self.folder / "like.gpkg")
        yield Case(
            "--like",
            ["detect", self.scene, "--like", like, "--out", self.out],
            partial(rsisod.detect, self.scene, like=like, reporter=QUIET),
            serve=("like", {"scene": str(self.scene), "like": shapes.to_wkt().tolist()}),
            qgis_process=["rsisod:like", f"INPUT={self.scene}", f"LIKE={like}"],
        )

    def outline(self) -> Iterator[Case]:
        boxes = made_inputs.boxes_on(self.scene, count := 2000 if self.large else 1, seed=0)
        boxes.to_file(file := self.folder / "boxes.gpkg")
        yield Case(
            f"outline, {count:,} box{'es' * self.large}",
            ["outline", self.scene, "--boxes", file, "--out", self.out],
            partial(rsisod.outline, self.scene, file, reporter=QUIET),
            serve=None
            if self.large
            else ("outline", {"scene": str(self.scene), "geometry": boxes[0].wkt}),
            qgis_process=["rsisod:outline", f"INPUT={self.scene}", f"BOXES={file}"],
        )

    def _vectorizing(self, name: str, raster: Path, out: Path, floor: float) -> Case:
        python = partial(rsisod.vectorize, raster, out=out, overwrite=True, reporter=QUIET)
        return Case(name, ["vectorize", raster, "--out", out], python, lambda _: floor)

    def vectorize(self) -> Iterator[Case]:
        raster = self.folder / "saliency.tif"
        python = partial(rsisod.detect, self.scene, saliency=raster, overwrite=True, reporter=QUIET)
        yield Case(
            "detect --saliency",
            ["detect", self.scene, "--saliency", raster, "--out", self.out],
            python,
            lambda network: network + floors.plain_write(raster, self.folder / "copy.tif"),
        )
        case = self._vectorizing("vectorize", raster, self.out, floors.plain_read(raster))
        case.qgis_process = ["rsisod:vectorize", f"INPUT={raster}"]
        yield case

    def formats(self) -> Iterator[Case]:
        scene = made_inputs.river_and_specks(
            self.folder / "specks.tif", 12_000 if self.large else 1200, True
        )
        model, raster = (
            made_inputs.red_channel_model(self.folder / "red.onnx"),
            self.folder / "p.tif",
        )
        objects = rsisod.detect(scene, model=model, saliency=raster, reporter=QUIET)
        tracing = timed(partial(rsisod.vectorize, raster, reporter=QUIET))
        for suffix in FORMATS:
            floor = tracing + floors.geopandas_write(objects, self.folder / f"plain.{suffix}")
            out = self.folder / f"specks.{suffix}"
            yield self._vectorizing(f"{len(objects):,} objects to .{suffix}", raster, out, floor)

    def evaluate(self) -> Iterator[Case]:
        name = "airports" if self.large else "vhr10"
        coco = labelled_scenes("test") / name
        python = partial(rsisod.evaluate, coco, reporter=QUIET)
        yield Case(f"evaluate, {name}", ["evaluate", "--dataset", coco], python)
        found, truth = files = self.folder / "found.gpkg", self.folder / "truth.gpkg"
        boxes = made_inputs.box_lattice(count := 100_000 if self.large else 1000)
        boxes.to_file(truth)
        boxes.translate(1, 1).to_file(found)
        yield Case(
            f"evaluate, {count:,} polygons",
            ["evaluate", "--objects", found, "--truth", truth],
            partial(rsisod.evaluate, objects=found, truth=truth),
            lambda _: timed(lambda: geopandas.overlay(*map(geopandas.read_file, files))),
        )

    def train(self) -> None:
        """Print samples a second, since a run's length is the user's choice."""
        made_inputs.aircraft(self.scene, "test").to_file(labels := self.folder / "labels.gpkg")
        data = "--images", self.scene, "--labels", labels, "--out", (run := self.folder / "run")
        measure(*RSISOD, "train", *data, "--max-time", 0.5, "--device", "cpu", "--json")
        ours, bare = floors.training_rates(run)
        print(f"| train, samples a second | {bare:.1f} | {ours:.1f} | | | | {bare / ours:.2f} |")


def time_case(case: Case, interfaces: list[str], qgis: Qgis | None, out: Path) -> str:
    """Return the case's row of the table."""
    times = {}
    with floors.recording_windows() as bare_network:
        times["python"] = timed(case.python)
        floor = case.floor(bare_network())
    if "command" in interfaces:
        overwrite = ["--overwrite"] * (case.command[0] != "evaluate")
        times["command"] = measure(*RSISOD, *case.command, *overwrite, "--json").seconds
    if "serve" in interfaces and case.serve:
        with closing(Engine()) as engine:
            times["serve"] = timed(partial(engine.ask, case.serve[0], **case.serve[1]))
    if qgis and case.qgis_process:
        times["qgis_process"] = timed(partial(qgis.run, *case.qgis_process, f"OUTPUT={out}"))
    cells = [f"{times[name]:.2f}" if name in times else "" for name in INTERFACES]
    ratio = times.get("command", times["python"]) / floor
    return f"| {case.name} | {floor:.2f} | {' | '.join(cells)} | {ratio:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"of {', '.join(FEATURES)}")
    parser.add_argument(
        "--sizes", nargs="+", default=["small", "large"], choices=["small", "large"]
    )
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    args = parser.parse_args()
    if unknown := set(args.features) - set(FEATURES):
        parser.error(f"no such feature: {', '.join(unknown)}")
    rsisod.detect(made_inputs.SAMPLE_TILE)
    for size in args.sizes:
        print(f"\n| {size} input, seconds | floor | {' | '.join(INTERFACES)} | command ÷ floor |")
        print("|---" * 7 + "|")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            qgis = Qgis(folder / "qgis") if "qgis_process" in args.interfaces else None
            cases = Cases(folder, size == "large", stack)
            for feature in args.features or FEATURES:
                for case in getattr(cases, feature)() or ():
                    print(time_case(case, args.interfaces, qgis, cases.out), flush=True)


if __name__ == "__main__":
    main()
