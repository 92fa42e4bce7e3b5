"""A training run from start to finish: recipe, network, data, fit, model files."""

import gc
import os
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from rsisod._version import __version__
from rsisod.datasets.image_sets import open_image_set
from rsisod.errors import InputError, ModelError
from rsisod.models.base import Network
from rsisod.models.export import export_onnx
from rsisod.models.file import load_trained, save_model
from rsisod.models.locate import is_architecture, run_files
from rsisod.models.metadata import ModelInfo
from rsisod.models.prompts import is_outline_model
from rsisod.paths import StrPath
from rsisod.progress import Reporter
from rsisod.training.accelerator import choose_accelerator
from rsisod.training.averaging import average_models
from rsisod.training.config import (
    Average,
    Config,
    DataSet,
    load_config,
    means_trained_weights,
    stages_of,
)
from rsisod.training.data_options import DataOptions
from rsisod.training.fit import can_preload, create_task, fit
from rsisod.training.folder import RunFolder
from rsisod.training.image_source import ImageSource
from rsisod.training.prompt_source import PromptSource
from rsisod.training.result import TrainingResult
from rsisod.training.samples import SampleSource
from rsisod.training.start import keep_statistics, starting_point, with_channels, with_detection
from rsisod.training.task import SaliencyTask


def run(
    data: DataOptions,
    config_file: StrPath | None,
    options: Mapping[str, Any],
    out: StrPath | None,
    device: str,
    resume: bool,
    overwrite: bool,
    reporter: Reporter,
) -> TrainingResult:
    """Do what `rsisod.train` describes."""
    config = load_config(config_file, options, data=data.kind)
    folder = RunFolder(Path(out) if out else _default_folder(config))
    if resume := resume and folder.can_resume:
        config = load_config(config_file, options, data=data.kind, stored=folder.config)
    stages = stages_of(config) or [config]
    recipes = [stage for stage in stages if isinstance(stage, Config)]
    for recipe in recipes:
        _check_data_options(data, recipe)
    trained = _trained_model(config, data)

    # With several devices, Lightning runs this whole program again for each further one.
    if os.environ.get("LOCAL_RANK", "0") != "0":
        if config.stages:
            *earlier, folder = folder.stages()
            trained = earlier[-1].path if earlier else trained
        _Stage(data, folder.stored_config(), trained, folder, device, Reporter(), resume=True).fit()
        raise SystemExit(0)

    for recipe in recipes:
        folder.check_inputs(recipe, config_file)
        choose_accelerator(device, recipe.devices)
    folder.check(config, resume=resume, overwrite=overwrite)
    if config.stages:
        return _run_stages(data, config, trained, folder, device, resume, reporter)
    stage = _Stage(data, config, trained, folder, device, reporter, resume=resume)
    # Starting deletes an overwritten run's checkpoint, so all that can be refused comes first.
    stage.start()
    stage.fit()
    return stage.finish()


def _run_stages(
    data: DataOptions,
    config: Config,
    trained: StrPath | None,
    folder: RunFolder,
    device: str,
    resume: bool,
    reporter: Reporter,
) -> TrainingResult:
    """Run each stage in a folder of its own, from the model of the one before."""
    stages = stages_of(config)
    begun = len(folder.stages()) if resume else 0
    _check_later_data(stages[max(begun - 1, 0) :], data.root, reporter)
    if resume:
        folder.start(config, None, resume=True)
    for number, recipe in enumerate(stages, 1):
        own = folder.stage(number)
        if isinstance(recipe, Average):
            if not (resume and own.is_done):
                models = [(folder.stage(n).path, w) for n, w in sorted(recipe.average.items())]
                _write_model(*average_models(models), own, reporter)
        elif number > begun or (number == begun and not _has_ended(own, recipe)):
            reporter.message(f"stage {number} of {len(stages)}")
            named = _StageReporter(reporter, number)
            stage = _Stage(data, recipe, trained, own, device, named, resume=resume)
            if number == 1 and not resume:
                folder.start(config, None, resume=False)
            stage.start()
            stage.fit()
            stage.finish()
            del stage
            gc.collect()  # Or its decoded images would lie beside those of the next.
        trained = own.path

    network, info = load_trained(own.path)
    history = [load_trained(stage.path)[1].provenance for stage in folder.stages()]
    provenance = {**info.provenance, "start": history[0]["start"], "stages": history}
    for total in "samples", "minutes":
        provenance[total] = round(sum(stage.get(total, 0) for stage in history), 1)
    provenance.pop("average_of", None)
    model = _write_model(network, replace(info, provenance=provenance), folder, reporter)
    return TrainingResult(folder.path, model, provenance.get("validation", {}), _command(info))


@dataclass
class _StageReporter(Reporter):
    """Gives each stage's progress a name of its own, so that its time left starts afresh."""

    reporter: Reporter
    number: int

    def message(self, text: str) -> None:
        self.reporter.message(text)

    def progress(self, stage: str, done: float, total: float) -> None:
        self.reporter.progress(f"stage {self.number}: {stage}", done, total)


class _Stage:
    """One schedule of training. Making it reads and checks everything, and writes nothing."""

    def __init__(
        self,
        data: DataOptions,
        config: Config,
        trained: StrPath | None,
        folder: RunFolder,
        device: str,
        reporter: Reporter,
        *,
        resume: bool,
    ) -> None:
        self._resume = resume and folder.checkpoint.exists()
        self._config, self._folder, self._reporter = config, folder, reporter
        self._accelerator, self._place = choose_accelerator(device, config.devices)
        torch.manual_seed(config.seed)
        network, info = starting_point(config, trained, download=not self._resume)
        teacher = load_trained(config.teacher)[0] if config.teacher else None
        self._source = _open_source(data, config, info, self._accelerator, reporter)
        network, info = with_channels(network, info, self._source.channels)
        self._info = with_detection(info, config.detection, network)
        network.train()
        if config.optimizer.keep_statistics and (trained or config.start):
            keep_statistics(network)
        self._task = create_task(network, teacher, self._source, config)
        self._held_out = self._source.validation()

    def start(self) -> None:
        """Make the folder this stage's."""
        fingerprint = self._source.fingerprint()
        if self._resume:
            self._folder.check_data(fingerprint)
        self._folder.start(self._config, fingerprint, resume=self._resume)
        self._reporter.message(
            f"{'resuming' if self._resume else 'training'} {self._info.architecture} "
            f"on {self._source.name}, on {self._place}"
        )

    def fit(self) -> None:
        """Train to the end."""
        fit(
            self._task,
            self._source,
            self._held_out,
            self._folder,
            self._accelerator,
            self._reporter,
        )

    def finish(self) -> TrainingResult:
        """Write the model files."""
        network, info = self._task.average.cpu().eval(), self._info
        provenance = info.provenance | _provenance(self._task, self._source, self._accelerator)
        info = self._source.describe_model(network, replace(info, provenance=provenance))
        model = _write_model(network, info, self._folder, self._reporter)
        return TrainingResult(self._folder.path, model, self._task.scores, _command(info))


def _check_data_options(data: DataOptions, config: Config) -> None:
    if data.kind and config.data:
        raise InputError("the config lists its own data: leave --dataset and --images out")
    if not (data.dataset is not None or (data.images and data.labels is not None) or config.data):
        raise InputError("there is nothing to train on: give --dataset, or --images and --labels")


def _check_later_data(
    stages: Sequence[Config | Average], root: StrPath | None, reporter: Reporter
) -> None:
    """Open the data sets that the first of the stages does not, so that none fails hours later."""
    first, *later = [
        {path: entry for path, entry in stage.data.items() if entry.is_used}
        for stage in stages
        if isinstance(stage, Config)
    ] or [{}]
    for path, entry in ChainMap(*later).items():
        if path not in first:
            open_image_set(path, root, entry.holds_out, reporter)


def _trained_model(config: Config, data: DataOptions) -> StrPath | None:
    """Return the model that the run fine-tunes, or None if it builds a new network."""
    bundled = config.pretrained and means_trained_weights(config.model, data.kind)
    if is_architecture(config.model) and not bundled:
        return None
    if config.network or config.start:
        raise InputError("config network and start cannot change a trained model: leave them out")
    return config.model


def _has_ended(folder: RunFolder, config: Config) -> bool:
    """Tell a finished stage from one that a resume makes longer."""
    stored = folder.stored_config()
    return folder.is_done and (stored.epochs, stored.max_time) == (config.epochs, config.max_time)


def _write_model(network: Network, info: ModelInfo, folder: RunFolder, reporter: Reporter) -> Path:
    """Write both model files, and return the ONNX file if the network has one."""
    onnx_file, torch_file = run_files(folder.path)
    folder.path.mkdir(exist_ok=True)
    save_model(network, info, torch_file)
    onnx_file.unlink(missing_ok=True)  # An earlier run's file would be taken for this one's.
    try:
        export_onnx(network, info, onnx_file)
    except ModelError as error:
        reporter.message(str(error))
        return torch_file
    return onnx_file


def _command(info: ModelInfo) -> str:
    return "outline" if is_outline_model(info.channels) else "detect"


def _default_folder(config: Config) -> Path:
    name = config.model if is_architecture(config.model) else Path(config.model).resolve().stem
    return Path("runs", re.sub(r"[^\w-]+", "-", name))


def _open_source(
    data: DataOptions, config: Config, info: ModelInfo, accelerator: str, reporter: Reporter
) -> SampleSource:
    outlines = is_outline_model(info.channels)
    if data.images and outlines:
        raise InputError("a model that outlines learns from COCO annotations: give --dataset")
    if data.images:
        from rsisod.training.scene_source import SceneSource

        return SceneSource(data, config, info, reporter)
    sets = config.data if data.dataset is None else {os.fspath(data.dataset): DataSet()}
    source = (PromptSource if outlines else ImageSource)(sets, data.root, config, info, reporter)
    usual = 0 if accelerator == "cpu" else 2  # A GPU outruns the decoding.
    if can_preload(config, accelerator):
        source.preload(2**30 * (usual if config.cache_gb is None else config.cache_gb))
    return source


def _provenance(task: SaliencyTask, source: SampleSource, accelerator: str) -> dict[str, Any]:
    config = task.config
    # Model files get shared, so they hold no path of the machine that trained them.
    recipe = config.model_dump(
        mode="json", exclude={"model", "teacher", "start", "data", "workers", "detection", "stages"}
    )
    return {
        "rsisod": __version__,
        "data": source.name,
        "recipe": recipe,
        "distilled": config.teacher is not None,
        "samples": task.global_step * config.batch_size * config.devices,
        "minutes": round(task.seconds / 60, 1),
        "device": torch.cuda.get_device_name() if accelerator == "cuda" else accelerator,
        "validation": {name: round(value, 4) for name, value in task.scores.items()},
    }
