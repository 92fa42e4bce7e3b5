"""Choosing a model's detection defaults on labelled validation ground."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from rsisod.channels import ALL, channels_at
from rsisod.detector import Detector
from rsisod.evaluation.matching import Agreement, Labelled, compare_polygons
from rsisod.inference import fuse
from rsisod.models.metadata import ModelInfo, PixelFusion
from rsisod.options import ObjectOptions
from rsisod.pipeline.passes import pass_scales
from rsisod.pipeline.prediction import Prediction
from rsisod.progress import Reporter
from rsisod.scene import Georeference, Scene

Setting = Mapping[str, Any]
"""Detection defaults, with the keys of a recipe's `detection` section."""

MIN_SCORES = (0.0, 0.7, 0.8, 0.9, 0.95, 0.98)
# One faint pixel in the line between two objects joins them, so a tie goes to a low level.
CONTACT_LEVELS = (0.3, 0.5, 0.15)
_MARGIN = 0.005  # A smaller gain on a few objects is chance, and the simpler choice stays.


class Example(NamedTuple):
    """Validation ground. Geometry is in pixels of the scene's working grid.

    Attributes:
        scene: The imagery.
        region: The box to detect in.
        truth: The true objects.
        ground: Where they are complete, if not in all of `region`.
    """

    scene: Scene
    region: Window
    truth: Labelled
    ground: shapely.Geometry | None = None


@dataclass(frozen=True)
class Trial:
    """A setting, and how its objects agree with the truth."""

    setting: Setting
    agreement: Agreement

    @property
    def merit(self) -> float:
        """The figure to raise: outlines and counts matter alike."""
        return (self.agreement.iou + self.agreement.counts.f1) / 2


def sweep(
    detector: Detector, scene: Scene, region: Window, settings: Iterable[Setting]
) -> Iterator[Labelled]:
    """Yield the objects that `detect` finds under each setting, running each scale only once.

    They are in pixels of the working grid. The settings keep overlap and context, and they merge
    objects if and only if the detector's model does.
    """
    grid = Georeference(None, Affine.identity(), scene.width, scene.height)
    grid = replace(grid, stated_size=scene.georef.pixel_size)

    @cache
    def at(scale: int) -> Any:
        (block,) = detector.predict(scene, scales=[scale], region=region).passes.values()
        return block

    for setting in settings:
        info = detector.info.with_defaults(setting)
        if info.fusion == "objects":
            scales = pass_scales(scene, info)
            rows = {scale: channels_at(info.channels, scale, scales) for scale in scales}
            passes = {s: replace(at(s), values=at(s).values[rows[s]]) for s in scales}
        else:
            fused = fuse([at(scale).probability for scale in info.scales], info.fusion)
            passes = {1: replace(at(info.scales[0]), values=fused)}
        prediction = Prediction(scene.name, grid, region, info.channels, passes)
        objects = prediction.objects(ObjectOptions(classes=[ALL]))
        yield Labelled(objects.geometry, objects.columns["class"])


def try_settings(
    detector: Detector, examples: Sequence[Example], settings: Sequence[Setting], reporter: Reporter
) -> list[Trial]:
    """Score each setting as `rsisod evaluate --objects` would, summed over the examples."""
    totals = [Agreement()] * len(settings)
    for done, (scene, region, truth, ground) in enumerate(examples, 1):
        (top, bottom), (left, right) = region.toranges()
        box = shapely.box(left, top, right, bottom)
        scored = box if ground is None else box & ground
        for index, found in enumerate(sweep(detector, scene, region, settings)):
            totals[index] += compare_polygons(found.within(scored), truth.within(scored))
        reporter.progress("tuning", done, len(examples))
    return [Trial(*pair) for pair in zip(settings, totals, strict=True)]


def choose(trials: Sequence[Trial]) -> Trial:
    """Return the first of the trials, which come simplest first, that is close to the best."""
    best = max(trial.merit for trial in trials)
    counts = trials[0].agreement.counts
    # On a few objects other scales often win by chance, so they must win by a standard error.
    error = math.sqrt(best * (1 - best) / max(counts.true_positives + counts.false_negatives, 1))
    plain = [trial for trial in trials if trial.setting["scales"] == trials[0].setting["scales"]]
    if best - max(trial.merit for trial in plain) < error:
        trials = plain
    merits = np.array([trial.merit for trial in trials])
    return trials[int(np.argmax(merits >= merits.max() - _MARGIN))]


def tune(
    detector: Detector, examples: Sequence[Example], scale: int, reporter: Reporter
) -> ModelInfo:
    """Return the model's description with the best scales, fusion and thresholds.

    `scale`, at which the model was trained, is tried first, then its double, then both.
    """
    plain: Setting = {"scales": (scale,), "fusion": "mean", "min_score": 0}
    # Contact comes first, or another scale might be chosen only to make up for its level.
    for contact in (c.name for c in detector.info.channels if c.kind == "contact"):
        levels = [{**plain, "channels": {contact: {"threshold": t}}} for t in CONTACT_LEVELS]
        plain = choose(try_settings(detector, examples, levels, reporter)).setting
    views: list[tuple[tuple[int, ...], str]] = [((scale,), "mean"), ((2 * scale,), "mean")]
    views += [((scale, 2 * scale), fusion) for fusion in get_args(PixelFusion)]
    settings = [
        {**plain, "scales": scales, "fusion": fusion, "min_score": min_score}
        for scales, fusion in views
        for min_score in MIN_SCORES
    ]
    best = choose(try_settings(detector, examples, settings, reporter))
    setting, iou, f1 = best.setting, best.agreement.iou, best.agreement.counts.f1
    reporter.message(
        f"tuned: scales {','.join(map(str, setting['scales']))} ({setting['fusion']}), "
        f"minimum score {setting['min_score']:g}; validation IoU {iou:.3f}, object F1 {f1:.3f}"
    )
    figures = {"iou": round(iou, 4), "object_f1": round(f1, 4)}
    info = detector.info.with_defaults(setting)
    return replace(info, provenance={**info.provenance, "tuning": figures})
