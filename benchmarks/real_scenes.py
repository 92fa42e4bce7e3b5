"""A model's scores on real scenes, with default options: the table in docs/results.md.

    python benchmarks/real_scenes.py [PART...] [--split validation|test] [--model NAME]

RSISOD_DATA names the folder that holds real-scenes/ and EORSSD, and RSISOD_TEST_RASTERS the one
with scenes/. Choose on the validation split, and read the test split only to report.
"""

import argparse
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from mirrored_scenes import EMPTY_SIDE, detect_case, empty_case
from numpy.typing import NDArray
from rasterio.features import rasterize
from references import data_folder, labelled_scenes, ndwi_water

import rsisod
from rsisod.datasets.catalog import find_pairs
from rsisod.options import DEFAULT_MODEL
from rsisod.pipeline import loading

PARTS = ("objects", "lakes", "prairie", "empty", "saliency")

Rows = Iterator[tuple[str, str]]


def mask_iou(polygons: NDArray[np.object_], truth: NDArray[np.bool_], transform: Affine) -> float:
    """Return the IoU of a mask with polygons."""
    mask = rasterize(polygons, truth.shape, transform=transform) > 0
    return (mask & truth).sum() / (mask | truth).sum()


@dataclass
class Benchmark:
    """Each of `PARTS` is a method that yields rows of the table."""

    model: str
    split: str
    device: str

    def __post_init__(self) -> None:
        self.detector = rsisod.Detector(self.model, device=self.device)
        self.data = data_folder()
        self.scenes = labelled_scenes(self.split)
        self.eorssd_split = "test" if self.split == "test" else "val"

    def water(self, path: Path) -> NDArray[np.object_]:
        """A model without classes is credited with all its objects."""
        found = self.detector.detect(path)
        name = "water" if "water" in self.detector.info.classes else "other"
        return found.geometry[found["class"] == name].to_numpy()

    def objects(self) -> Rows:
        for name in ("airports", "tank-farms", "vhr10"):
            result = rsisod.evaluate(self.scenes / name, model=self.model, device=self.device)
            for kind, row in result["classes"].items():
                figures = "{f1:.3f} (precision {precision:.2f}, recall {recall:.2f})".format(**row)
                yield f"{name}, {kind}, F1", figures

    def lakes(self) -> Rows:
        scores = [
            mask_iou(self.water(pair.image), pair.read()[1], Affine.identity())
            for pair in find_pairs(self.scenes / "lakes", None, "test")
        ]
        yield "lakes, IoU", f"{np.mean(scores):.3f} ({', '.join(f'{s:.2f}' for s in scores)})"

    def prairie(self) -> Rows:
        if self.split != "test":  # the two scenes have no validation part
            return
        folder = Path(os.environ["RSISOD_TEST_RASTERS"], "scenes")
        for year, name in (2015, "naip_prairie_lakes.tif"), (2020, "naip_prairie_lakes_2020.tif"):
            with rasterio.open(folder / name) as scene:
                truth = ndwi_water(*scene.read([2, 4]).astype(float))
                iou = mask_iou(self.water(folder / name), truth, scene.transform)
            yield f"prairie lakes {year}, IoU with NDWI", f"{iou:.3f}"

    def empty(self) -> Rows:
        cases = filter(None, map(empty_case, find_pairs("eorssd", self.data, self.eorssd_split)))
        false = [(detect_case(self.detector, case)["class"] != "water").sum() for case in cases]
        rate = np.mean(false) / (EMPTY_SIDE**2 / 1e6)
        where = f"{sum(false)} in {np.count_nonzero(false)} of {len(false)} scenes"
        yield "empty ground, false objects a megapixel, water aside", f"{rate:.2f} ({where})"

    def saliency(self) -> Rows:
        options = {"root": self.data, "split": self.eorssd_split, "device": self.device}
        result = rsisod.evaluate("eorssd", model=self.model, **options)
        yield "EORSSD, S", "{s_measure:.3f} (mean F {mean_f:.3f}, MAE {mae:.4f})".format(**result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--as-large", action="store_true", help="run all as a large job would run")
    args = parser.parse_args()
    if args.as_large:
        loading.OPENVINO_FROM = 0
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    benchmark = Benchmark(args.model, args.split, args.device)
    print(f"| {args.split} split | {args.model} |\n|---|---|")
    for part in args.parts or PARTS:
        for label, figures in getattr(benchmark, part)():
            print(f"| {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
