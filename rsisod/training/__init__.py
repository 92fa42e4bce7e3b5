"""Training. Importing this package loads no torch."""

import os
from collections.abc import Sequence

from rsisod.errors import InputError, needs_extra
from rsisod.inputs import LayerLike, SceneLike, listed_scenes
from rsisod.paths import StrPath
from rsisod.progress import Reporter, reporting
from rsisod.training.data_options import DataOptions
from rsisod.training.result import TrainingResult

__all__ = ["TrainingResult", "train"]


def train(
    dataset: StrPath | None = None,
    *,
    root: StrPath | None = None,
    images: SceneLike | Sequence[SceneLike] = (),
    labels: LayerLike | None = None,
    class_field: str | None = None,
    aoi: LayerLike | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | None = None,
    crs: str | None = None,
    resolution: float | None = None,
    pixel_size: float | None = None,
    model: StrPath | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
    epochs: int | None = None,
    max_time: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    devices: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> TrainingResult:
    """Train a model, and leave `model.safetensors` and `model.onnx` in `out`.

    Args:
        dataset: `eorssd`, `orssd`, or a folder with masks or COCO annotations. A recipe
            that lists its own `data` needs none.
        root: Where to look for `eorssd` or `orssd`, and to download it if it is missing.
            The paths of a recipe's `data` start from it too.
        images: Rasters to train on in place of a data set.
        labels: Polygons or mask rasters for `images`.
        class_field: The attribute of `labels` that holds their class, or `none` for one kind.
            By default it is the one called `class`, if there is one.
        aoi: Polygons inside which `labels` are complete.
        bands: The red, green and blue band of `images`, or one grey band, from 1.
        value_range: Their values that become black and white.
        nodata: Their value for missing pixels.
        crs: Their CRS, in place of their own.
        resolution: The ground metres a pixel to train at; by default that of `images`.
        pixel_size: The ground metres a pixel of `images` that have no CRS.
        model: A network's name, or a trained model to fine-tune.
        config: A YAML file, or the name of a recipe that comes with rsisod.
        out: The run's folder; by default `runs/<model>`.
        epochs: The run's length in passes over the data.
        max_time: The run's length in minutes; the schedule is fitted to it.
        seed: The seed of the initial weights and of the samples.
        device: `auto`, `cpu`, `cuda` or `mps`.
        devices: How many GPUs or CPU processes share each step.
        resume: Go on from the checkpoint in `out`, if there is one.
        overwrite: Replace a run that `out` holds.
        reporter: Receives progress and each epoch's figures.

    Raises:
        InputError: The data, the recipe or `out` cannot be used. Nothing has been trained.
        RsisodError: The loss became NaN. The last good checkpoint is kept.

    Example:
        >>> result = rsisod.train("eorssd", max_time=60, out="my-run")  # doctest: +SKIP
        >>> rsisod.detect("scene.tif", model=result.out)  # doctest: +SKIP
    """
    reading = {
        "aoi": aoi,
        "bands": None if bands is None else tuple(bands),
        "value_range": value_range,
        "nodata": nodata,
        "crs": crs,
        "resolution": resolution,
        "pixel_size": pixel_size,
    }
    given = {key: value for key, value in reading.items() if value is not None}
    data = DataOptions(dataset, root, listed_scenes(images), labels, given)
    options = {
        "model": None if model is None else os.fspath(model),
        "epochs": epochs,
        "max_time": max_time,
        "seed": seed,
        "devices": devices,
        "layers": None if class_field is None else {"class_field": class_field},
    }
    if class_field is not None and labels is None:
        raise InputError("--class-field names an attribute of --labels: give those too")
    with needs_extra("train", "training"), reporting(reporter) as reporter:
        from rsisod.training.run import run

        return run(data, config, options, out, device, resume, overwrite, reporter)
