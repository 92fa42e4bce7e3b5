"""Training samples from a user's scenes and their labels."""

import hashlib
import math
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from rasterio.windows import Window

from rsisod.channels import OTHER, Channel
from rsisod.datasets.holdout import hold_out, spread_windows
from rsisod.datasets.labelled_image import SALIENCY, LabelledImage
from rsisod.datasets.labelled_scene import LabelledPatch, LabelledScene
from rsisod.datasets.mask_labels import find_masks
from rsisod.datasets.samplers import BalancedSampler
from rsisod.datasets.scene_labels import open_labelled
from rsisod.detector import Detector
from rsisod.errors import InputError
from rsisod.evaluation.matching import Labelled
from rsisod.evaluation.tuning import Example, tune
from rsisod.models.base import Network
from rsisod.models.file import save_model
from rsisod.models.metadata import ModelInfo
from rsisod.progress import Reporter
from rsisod.scene import Patch, ReadOptions, fill_invalid
from rsisod.training.augmentation import View, draw_sample, reach, warp
from rsisod.training.config import Config
from rsisod.training.data_options import DataOptions
from rsisod.training.image_source import CONTACT
from rsisod.training.targets import Sample, to_sample

_VALIDATION_WINDOWS = 16
_EMPTY_TRIES = 10


class SceneSource:
    """A `SampleSource` of crops from labelled scenes, validated on ground that no crop shows.

    Attributes:
        train: The training ground.
        held_out: The validation ground.
        scale: How many times coarser than the working grid most crops are read.
    """

    def __init__(
        self, data: DataOptions, config: Config, info: ModelInfo, reporter: Reporter
    ) -> None:
        assert data.labels is not None
        settings = config.layers
        self._settings, self._augmentation = settings, config.augmentation
        self._window, self._reporter = info.window, reporter
        # PGNet's family shrinks its input to one size, so a crop must show what a window does.
        whole = "pgnet" in (info.architecture or "")
        crop = info.window if whole else min(settings.crop, info.window)

        # As in detection, the model's own bands and values hold unless others are given.
        self._reading = ReadOptions(**data.reading).over(ReadOptions(**info.reading))
        self._scenes = open_labelled(
            data.images,
            data.labels,
            self._reading,
            reporter,
            class_field=settings.class_field,
            background=settings.background,
        )
        first, others = self._scenes[0], len(self._scenes) - 1
        self.name = first.scene.name + (f" and {others} more" if others else "")
        self.train, self.held_out = hold_out(self._scenes, settings.validation)
        self.scale = _fitting_scale(self._scenes, crop)
        self._sampler = BalancedSampler(self.train, crop, settings.samples, settings.objects)

        named = first.classes != (OTHER,)
        channels = [Channel(name, "object") for name in first.classes] if named else [Channel()]
        self._mask_names = first.classes if named else (SALIENCY,)
        # In a mask, objects that touch are one.
        learns_contact = settings.contact and not find_masks(data.labels)
        self.channels = (*channels, CONTACT) if learns_contact else tuple(channels)
        if config.channels and config.channels != {c.name: c.kind for c in self.channels}:
            raise InputError("config channels differs from the classes of --labels: leave it out")
        _report_counts(self.train, self.held_out, reporter)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_reporter": Reporter()}  # A console cannot go to a loader's worker.

    def __len__(self) -> int:
        return len(self._sampler)

    def draw(self, index: int, rng: np.random.Generator) -> Sample:
        return draw_sample(
            lambda view: self._cut(view, rng), self.channels, self._augmentation, rng
        )

    def validation(self) -> list[Sample]:
        samples, side = [], self._window
        for labelled, cell in spread_windows(self.held_out, side * self.scale, _VALIDATION_WINDOWS):
            window = Window(cell.col_off // self.scale, cell.row_off // self.scale, side, side)
            with labelled.scene:  # Forked loader workers must inherit no open file.
                patch = labelled.read(window, self.scale)
            samples.append(to_sample(self._to_image(labelled, patch), self.channels))
        return samples

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for labelled in (*self.train, *self.held_out):
            digest.update(labelled.scene.describe().encode())
            # Whole pixels, so that another version of PROJ makes no difference.
            for shapes in labelled.objects, labelled.ground:
                digest.update(np.rint(shapely.get_coordinates(shapes)).astype(np.int64).tobytes())
            if labelled.classes != (OTHER,):
                digest.update(repr((labelled.classes, labelled.object_classes.tolist())).encode())
        return digest.hexdigest()

    def describe_model(self, network: Network, info: ModelInfo) -> ModelInfo:
        """Record how the imagery was read, and tune the defaults on the validation ground."""
        resolutions = [r for s in self._scenes if (r := s.scene.georef.resolution)]
        given = self._reading.given()
        info = replace(
            info,
            fusion="mean",
            resolution=statistics.median_low(resolutions) if resolutions else None,
            finest_resolution=None,
            coarsest_resolution=None,
            reading={key: given[key] for key in ("bands", "value_range") if key in given},
        )
        with tempfile.TemporaryDirectory() as folder:
            save_model(network, info, file := Path(folder, "model.safetensors"))
            with Detector(file, device="cpu") as detector:
                return tune(detector, self.tuning_examples(), self.scale, self._reporter)

    def tuning_examples(self) -> list[Example]:
        """Return up to 8 megapixels of the validation ground, in the scenes that detection sees."""
        whole = {labelled.scene.source: labelled.scene for labelled in self._scenes}
        step, examples = min(self.scale, 2), []
        for labelled, cell in spread_windows(self.held_out, 1024 * step, 8 // step**2):
            classes = np.array(labelled.classes, object)[labelled.object_classes]
            truth, ground = Labelled(labelled.objects, classes), labelled.ground
            scene = whole[labelled.scene.source]
            examples.append(Example(scene, cell, truth, shapely.multipolygons(ground)))
        return examples

    def _cut(self, view: View, rng: np.random.Generator) -> LabelledImage:
        """Read just enough of a scene for one view of it."""
        size = self._sampler.size
        coarse = view.kind == "plain" and rng.random() < self._settings.coarse
        # The scene does the whole-number part of the shrinking, as it does in detection.
        step = max(int(view.scale), 1)
        scale, zoom = self.scale * step * (2 if coarse else 1), view.scale / step
        side = math.ceil(reach(size, view.angle) * zoom)
        empty = view.kind == "empty"
        for _ in range(_EMPTY_TRIES if empty else 1):
            labelled, window = self._sampler.draw(rng, side, scale, objects=0 if empty else None)
            patch = labelled.read(window, scale)
            if not patch.instances.any():
                break
        return warp(self._to_image(labelled, patch), (side / 2, side / 2), zoom, view.angle, size)

    def _to_image(self, labelled: LabelledScene, patch: LabelledPatch) -> LabelledImage:
        rgb = fill_invalid(Patch(patch.rgb, patch.has_data))
        numbers = labelled.class_numbers(patch.instances)
        # Only neighbours must differ, so the numbers may wrap round.
        instances = np.where(patch.instances, patch.instances % 65_535 + 1, 0).astype(np.uint16)
        return LabelledImage(
            np.ascontiguousarray(rgb.transpose(1, 2, 0)),
            {name: (numbers == n) * np.uint8(255) for n, name in enumerate(self._mask_names, 1)},
            frozenset(self._mask_names),
            patch.valid * np.uint8(255),
            instances,
        )


def _fitting_scale(scenes: Sequence[LabelledScene], crop: int) -> int:
    """Return the finest scale at which the median object fits into a crop."""
    bounds = shapely.bounds(np.concatenate([labelled.objects for labelled in scenes]))
    length = np.median((bounds[:, 2:] - bounds[:, :2]).max(axis=1))
    return next((scale for scale in (1, 2) if length <= crop * scale), 4)


def _report_counts(
    train: Sequence[LabelledScene], held_out: Sequence[LabelledScene], reporter: Reporter
) -> None:
    classes = train[0].classes
    trained, held = (
        sum(np.bincount(labelled.object_classes, minlength=len(classes)) for labelled in part)
        for part in (train, held_out)
    )
    reporter.message(
        f"{np.sum(trained)} objects to train on, and {np.sum(held)} on separate ground to validate"
    )
    if unseen := np.array(classes)[np.equal(trained, 0)].tolist():
        reporter.message(
            f"the training ground holds no {' and no '.join(unseen)}, which the model will not "
            "learn: draw some in other parts of the imagery"
        )
