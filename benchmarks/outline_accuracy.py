"""The mean IoU of `outline` with tight boxes, rough boxes and one click: docs/outlining.md.

    python benchmarks/outline_accuracy.py [--split validation|test] [--model NAME] [--subset]
    python benchmarks/outline_accuracy.py --split test --subset --sam

RSISOD_DATA names the folder that holds real-scenes/, and RSISOD_TEST_RASTERS the one with
labelled/. Choose on the validation split, which has Zanzibar a, and read the test split, which has
Zanzibar b, only to report. `--sam` scores SAM 2.1 Tiny on the same prompts; it needs transformers.
"""

import argparse
import atexit
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import geopandas
import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.features import shapes
from references import labelled_scenes

from rsisod.datasets.coco import read_coco
from rsisod.errors import InputError
from rsisod.interactive.crops import Cropper
from rsisod.interactive.outliner import Outliner
from rsisod.models.locate import OUTLINE_MODEL
from rsisod.progress import Reporter
from rsisod.scene import open_scene

JITTER = 0.1  # Each side of a rough box is off by up to this share of the box's width or height.
SUBSET_PICTURES, SUBSET_OBJECTS = 16, 5  # of VHR-10, and from each of them
SAM, SAM_WINDOW = "facebook/sam2.1-hiera-tiny", 1024

Shapes = NDArray[np.object_]


class Case(NamedTuple):
    """A picture, and its objects' classes, outlines and prompts, all in its pixels."""

    path: Path
    classes: NDArray[np.str_]
    truth: Shapes
    prompts: dict[str, Shapes]

    def select(self, rows: NDArray[Any]) -> "Case":
        prompts = {kind: each[rows] for kind, each in self.prompts.items()}
        return Case(self.path, self.classes[rows], self.truth[rows], prompts)


def case_of(path: Path, classes: list[str], truth: Shapes, rng: np.random.Generator) -> Case:
    """The click is the point farthest from the object's edge, as is usual in the literature."""
    truth = shapely.make_valid(truth, method="structure")
    bounds = shapely.bounds(truth)
    sides = np.tile(bounds[:, 2:] - bounds[:, :2], 2)
    rough = bounds + sides * rng.uniform(-JITTER, JITTER, bounds.shape)
    prompts = {
        "tight box": shapely.box(*bounds.T),
        "rough box": shapely.box(*rough.T),
        "one click": shapely.get_point(shapely.maximum_inscribed_circle(truth), 0),
    }
    return Case(path, np.array(classes), truth, prompts)


def vhr10(split: str, subset: bool) -> Iterator[Case]:
    rng, cases = np.random.default_rng(0), []
    for picture in read_coco(labelled_scenes(split) / "vhr10").images:
        if items := [item for item in picture.objects if item.polygons and not item.crowd]:
            truth = [shapely.MultiPolygon(list(map(shapely.Polygon, i.polygons))) for i in items]
            cases.append(case_of(picture.path, [i.name for i in items], np.array(truth), rng))
    if not subset:
        yield from cases
        return
    for index in rng.permutation(len(cases))[:SUBSET_PICTURES]:
        yield cases[index].select(rng.permutation(len(cases[index].truth))[:SUBSET_OBJECTS])


def zanzibar(split: str) -> Iterator[Case]:
    name = f"oam_zanzibar_{'b' if split == 'test' else 'a'}.tif"
    path = Path(os.environ["RSISOD_TEST_RASTERS"], "labelled", name)
    with rasterio.open(path) as scene:
        roofs = geopandas.read_file(path.with_suffix(".geojson")).to_crs(scene.crs).make_valid()
        truth = roofs.clip(scene.bounds, sort=True).affine_transform(
            (~scene.transform).to_shapely()
        )
    yield case_of(path, ["roof"] * len(truth), truth.to_numpy(), np.random.default_rng(0))


def ours(model: str) -> Callable[[Path, Shapes], Shapes]:
    outliner = Outliner(model)

    def outline(path: Path, prompts: Shapes) -> Shapes:
        """A prompt that is refused scores 0."""
        with (
            closing(Cropper(open_scene(path))) as cropper,
            warnings.catch_warnings(action="ignore"),
        ):
            transform = cropper.scene.native.transform
            layer = geopandas.GeoSeries(prompts).affine_transform(transform.to_shapely())
            found = np.full(len(prompts), shapely.Polygon())
            with suppress(InputError):
                frame = outliner.outline(cropper, layer.to_frame("geometry"), Reporter()).to_frame()
                found[frame.index] = frame.affine_transform((~transform).to_shapely()).to_numpy()
        return found

    return outline


def sam() -> Callable[[Path, Shapes], Shapes]:
    """SAM sees the picture, or a window of it that it need not shrink, and encodes each once."""
    import torch
    from transformers import Sam2Model

    from rsisod.models.base import Normalize

    network = Sam2Model.from_pretrained(SAM, use_kernels=False).eval()
    seconds: list[float] = []

    @cache
    def encode(path: Path, left: int, top: int) -> tuple[Any, tuple[int, int]]:
        picture, started = Image.open(path).convert("RGB"), time.process_time()
        if picture.width > 1.5 * SAM_WINDOW:
            picture = picture.crop(
                (left, top, left + SAM_WINDOW, min(top + SAM_WINDOW, picture.height))
            )
        pixels = np.array(picture.resize((SAM_WINDOW, SAM_WINDOW), Image.Resampling.BILINEAR))
        image = Normalize()(torch.from_numpy(pixels).permute(2, 0, 1) / 255)
        features = network.get_image_embeddings(image)
        seconds.append(time.process_time() - started)
        return features, picture.size[::-1]

    @torch.no_grad()
    def one(path: Path, prompt: shapely.Geometry) -> shapely.Geometry:
        size, centre = np.array(Image.open(path).size), shapely.get_coordinates(prompt.centroid)[0]
        corner = np.clip((centre / (SAM_WINDOW / 2)).round() - 1, 0, None) * SAM_WINDOW / 2
        corner = np.minimum(corner, np.maximum(size - SAM_WINDOW, 0)) * (size[0] > 1.5 * SAM_WINDOW)
        features, shape = encode(path, *corner.astype(int).tolist())
        zoom = SAM_WINDOW / np.array(shape[::-1])
        place = torch.tensor((np.reshape(prompt.bounds, (2, 2)) - corner) * zoom).float()
        inputs = {"input_boxes": place.view(1, 1, 4)}
        if is_point := prompt.geom_type == "Point":
            inputs = {
                "input_points": place[:1].view(1, 1, 1, 2),
                "input_labels": torch.tensor([[[1]]]),
            }
        # For a point it offers three masks, of which the one that it rates best is taken.
        output = network(image_embeddings=features, multimask_output=is_point, **inputs)
        best = output.pred_masks[0, 0, output.iou_scores.argmax()][None, None]
        mask = torch.nn.functional.interpolate(best, shape, mode="bilinear")[0, 0].numpy() > 0
        pieces = shapes(mask.view(np.uint8), mask, transform=Affine.translation(*corner))
        return shapely.union_all([shapely.geometry.shape(piece) for piece, _ in pieces])

    atexit.register(
        lambda: print(f"{np.mean(seconds):.1f} s to encode each of {len(seconds)} pictures")
    )
    return lambda path, prompts: np.array([one(path, prompt) for prompt in prompts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--model", default=OUTLINE_MODEL)
    parser.add_argument("--subset", action="store_true", help="a seeded part of VHR-10")
    parser.add_argument("--sam", action="store_true", help="score SAM 2.1 Tiny instead")
    args = parser.parse_args()
    outline = sam() if args.sam else ours(args.model)
    sets = {"VHR-10": vhr10(args.split, args.subset), "Zanzibar": zanzibar(args.split)}
    for name, each in sets.items():
        cases = list(each)
        truth, classes = (
            np.concatenate(part)
            for part in zip(*((c.truth, c.classes) for c in cases), strict=True)
        )
        for kind in cases[0].prompts:
            started = time.process_time()
            found = np.concatenate([outline(case.path, case.prompts[kind]) for case in cases])
            spent = (time.process_time() - started) / len(truth)
            shared = shapely.area(shapely.intersection(found, truth))
            iou = shared / (shapely.area(found) + shapely.area(truth) - shared)
            by_class = ", ".join(f"{c} {iou[classes == c].mean():.3f}" for c in np.unique(classes))
            print(
                f"{name}, {len(truth)} objects, {kind}: mean IoU {iou.mean():.3f} ({by_class}), "
                f"{1000 * spent:.0f} ms of CPU each",
                flush=True,
            )


if __name__ == "__main__":
    main()
