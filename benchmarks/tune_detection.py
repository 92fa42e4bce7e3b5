"""Score detection defaults on the validation split of the real scenes.

    python benchmarks/tune_detection.py "{min_score: 0.8}" "{min_score: 0.9, scales: [1, 4]}"

Each argument is a `detection` section of a recipe, laid over the model's own defaults. The model
runs once at each scale. Cells are scored as in real_scenes.py, and RSISOD_DATA names the data.
With --prepared, the validation sets for water that scripts/prepare_objects.py wrote are scored too.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml
from affine import Affine
from mirrored_scenes import EMPTY_SIDE, empty_case
from rasterio.features import rasterize
from real_scenes import mask_iou
from references import data_folder, labelled_scenes

import rsisod
from rsisod.datasets.catalog import find_pairs
from rsisod.datasets.coco import read_coco
from rsisod.evaluation.coco_scores import score_image
from rsisod.evaluation.matching import Counts
from rsisod.evaluation.tuning import sweep
from rsisod.options import DEFAULT_MODEL
from rsisod.scene import open_scene

PARTS = ("airports", "tank-farms", "vhr10", "lakes", "empty")


def water_overlap(image, results):
    """Count for each result the pixels that it and the label both call water, and either does."""
    truth = image.read(set()).masks.get("water", np.zeros(image.size[::-1])) > 127
    masks = (rasterize(f.polygons[f.classes == "water"], truth.shape) > 0 for f in results)
    return [((mask & truth).sum(), (mask | truth).sum()) for mask in masks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("settings", nargs="+", type=yaml.safe_load)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--prepared", type=Path, help="the folder of prepared data sets")
    args = parser.parse_args()
    detector, scenes = rsisod.Detector(args.model), labelled_scenes("validation")

    def found_in(path):
        with open_scene(path) as scene:
            return list(sweep(detector, scene, scene.region, args.settings))

    def show(label, cells):
        print(f"{label:22}" + "".join(f"{cell:>16}" for cell in cells), flush=True)

    show("F1 precision recall", range(1, len(args.settings) + 1))
    for folder in sorted(args.prepared.glob("*-validation")) if args.prepared else ():
        counts = [water_overlap(image, found_in(image.path)) for image in read_coco(folder).images]
        name = folder.name.removesuffix("-validation")
        show(f"{name}, IoU", (f"{both / either:.3f}" for both, either in np.sum(counts, axis=0)))
    for part in filter(None, args.parts.split(",")):
        if part == "lakes":
            scores = [
                [
                    mask_iou(f.polygons[f.classes == "water"], pair.read()[1], Affine.identity())
                    for f in found_in(pair.image)
                ]
                for pair in find_pairs(scenes / part, None, "test")
            ]
            show("lakes, IoU", (f"{score:.3f}" for score in np.mean(scores, axis=0)))
        elif part == "empty":
            with tempfile.TemporaryDirectory() as folder:
                cases = filter(None, map(empty_case, find_pairs("eorssd", data_folder(), "val")))
                found = [found_in(case.write(folder)) for case in cases]
            for name in detector.info.classes:
                counts = [[np.sum(f.classes == name) for f in row] for row in found]
                rates = np.mean(counts, axis=0) / (EMPTY_SIDE**2 / 1e6)
                show(f"empty, {name} a MP", (f"{rate:.2f}" for rate in rates))
        else:
            totals = defaultdict(lambda: [Counts()] * len(args.settings))
            for image in read_coco(scenes / part).images:
                for index, objects in enumerate(found_in(image.path)):
                    for name, counts in score_image(image, objects, detector.info.classes).items():
                        totals[name][index] += counts
            for name, row in sorted(totals.items()):
                show(
                    f"{part}, {name}", (f"{c.f1:.3f} {c.precision:.2f} {c.recall:.2f}" for c in row)
                )


if __name__ == "__main__":
    main()
