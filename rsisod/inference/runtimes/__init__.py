"""Choosing what runs a model, and where. Nothing here imports a geo package."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rsisod.errors import ModelError, RsisodError, needs_extra
from rsisod.inference import devices
from rsisod.inference.runtimes.interface import Runtime
from rsisod.models.locate import ModelFiles, locate_model
from rsisod.options import DEFAULT_MODEL, ModelOptions

if TYPE_CHECKING:
    from rsisod.inference.runtimes.module_runtime import ModuleRuntime

__all__ = ["Runtime", "load_runtime", "open_module", "open_runtime"]

R = TypeVar("R", bound=Runtime)


def load_runtime(
    model: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", window: int | None = None
) -> Runtime:
    """Load a model by name, file or run folder, on a machine that may have no geo packages.

    Args:
        model: The value of `--model`.
        device: "cpu", "cuda", "mps", or "auto" for a GPU if one can run this model.
        window: Side of the windows, if not the model's own.

    Raises:
        InputError: If the model or the device cannot be used.
    """
    return open_runtime(locate_model(model), device, window, devices.allowed_cores())


def open_runtime(
    files: ModelFiles, device: str, window: int | None, cores: int, model_input: str | None = None
) -> Runtime:
    """Load a model's files, to run on at most `cores` cores."""
    open_on = partial(_open, files, window, cores, model_input)
    return _on_device(open_on, device, partial(_obstacle, files))


def open_module(module: Any, options: ModelOptions) -> "ModuleRuntime":
    """Make a copy of a caller's torch module ready to run."""
    from rsisod.inference.runtimes.module_runtime import ModuleRuntime

    open_on = partial(ModuleRuntime, module, window=options.window, model_input=options.model_input)
    return _on_device(open_on, options.device, devices.torch_obstacle)


def _on_device(
    open_on: Callable[[str], R], device: str, find_obstacle: Callable[[str], str | None]
) -> R:
    chosen, obstacle = devices.choose_device(device, find_obstacle)
    if device != "auto":
        return open_on(chosen)
    if chosen != "cpu":
        try:
            return _tried(open_on(chosen))
        except (RuntimeError, RsisodError) as error:  # a full card, or an operator that it lacks
            obstacle = "a trial there failed: " + str(error).partition("\n")[0]
    runtime = open_on("cpu")
    if obstacle:
        runtime.description += f", not on the GPU, because {obstacle}"
    return runtime


def _obstacle(files: ModelFiles, gpu: str) -> str | None:
    if files.torch:
        return devices.torch_obstacle(gpu)
    if gpu == "mps":
        return "an .onnx file cannot run on MPS: pass the run's folder"
    from rsisod.inference.runtimes.onnx_runtime import cuda_obstacle

    return cuda_obstacle()


def _tried(runtime: R) -> R:
    info = runtime.info
    runtime.predict(np.zeros((1, info.input.count, info.window, info.window), np.uint8))
    return runtime


def _open(
    files: ModelFiles, window: int | None, cores: int, model_input: str | None, device: str
) -> Runtime:
    if files.torch and model_input:
        raise ModelError("a model of rsisod declares its input: leave --model-input out")
    if files.torch and (device != "cpu" or not files.onnx):
        return _open_torch(files.torch, device, window)
    from rsisod.inference.runtimes.onnx_runtime import OnnxRuntime

    assert files.onnx is not None
    cuda = device == "cuda"
    return OnnxRuntime(files.onnx, cores=cores, cuda=cuda, window=window, model_input=model_input)


def _open_torch(path: Path, device: str, window: int | None) -> Runtime:
    with needs_extra("train", f"running {path.name} through torch"):
        from rsisod.inference.runtimes.torch_runtime import TorchRuntime
        from rsisod.models.file import read_model

        network, info = read_model(path)
    info = info.with_window(window)
    if info.window % network.size_multiple:
        raise ModelError(
            f"this model needs a --window that is a multiple of {network.size_multiple}"
        )
    return TorchRuntime(network, info, device)
