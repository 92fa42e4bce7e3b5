"""Choosing what runs a model, and where. Nothing here imports a geo package."""

import os
from pathlib import Path

from rsisod.errors import InputError, ModelError, needs_extra
from rsisod.inference import hardware
from rsisod.inference.runtimes.base import Runtime, with_window
from rsisod.models.locate import DEFAULT_MODEL, ModelFiles, locate_model

__all__ = ["Runtime", "load_runtime", "open_runtime"]


def load_runtime(
    model: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", window: int | None = None
) -> Runtime:
    """Load a model by name, file or run folder.

    Args:
        model: The value of `--model`.
        device: "cpu", "cuda", "mps", or "auto" for a GPU if one can run this model.
        window: Side of the windows, if not the model's own.

    Raises:
        InputError: If the model or the device cannot be used.
    """
    return open_runtime(locate_model(model), device, window, hardware.allowed_cores())


def open_runtime(files: ModelFiles, device: str, window: int | None, cores: int) -> Runtime:
    """Load a model's files, to run on at most `cores` cores."""
    device, passed_over = _choose_device(files, device)
    if files.onnx and (device == "cpu" or not files.torch):
        from rsisod.inference.runtimes.onnx_runtime import OnnxRuntime

        runtime: Runtime = OnnxRuntime(files.onnx, cores=cores, cuda=device != "cpu", window=window)
    else:
        assert files.torch is not None
        runtime = _open_torch(files.torch, device, window)
    if passed_over:
        runtime.description += f", not on the GPU, because {passed_over}"
    return runtime


def _choose_device(files: ModelFiles, device: str) -> tuple[str, str | None]:
    """Return the device to use, and why a GPU was passed over if one was."""
    hardware.check_device(device)
    gpu = None if device == "cpu" else hardware.installed_gpu()
    if device in ("cuda", "mps") and device != gpu:
        raise InputError(f"--device {device} finds no such GPU on this machine: use --device cpu")
    if gpu is None:
        return "cpu", None
    obstacle: str | None
    if files.torch:
        obstacle = hardware.torch_obstacle(gpu)
    elif gpu == "cuda":
        from rsisod.inference.runtimes.onnx_runtime import cuda_obstacle

        obstacle = cuda_obstacle()
    else:
        obstacle = "an .onnx file cannot run on MPS: pass the run's folder"
    if obstacle and device != "auto":
        raise InputError(f"--device {device} cannot be used, because {obstacle}")
    return ("cpu", obstacle) if obstacle else (gpu, None)


def _open_torch(path: Path, device: str, window: int | None) -> Runtime:
    with needs_extra("train", f"running {path.name} through torch"):
        from rsisod.inference.runtimes.torch_runtime import TorchRuntime
        from rsisod.models.file import load_model

        network, info = load_model(path)
    info = with_window(info, window)
    if info.window % network.size_multiple:
        raise ModelError(
            f"this model needs a --window that is a multiple of {network.size_multiple}"
        )
    return TorchRuntime(network, info, device)
