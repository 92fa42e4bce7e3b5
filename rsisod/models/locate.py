"""From the value of `--model` to files on disk. This module needs no torch."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from rsisod.errors import ModelError
from rsisod.options import DEFAULT_MODEL
from rsisod.paths import local_path

OUTLINE_MODEL = "alnet-outline"
MODEL_NAMES = (
    "alnet-objects",
    "alnet-lite",
    OUTLINE_MODEL,
    "alnet-r",
    "alnet-v",
    "alnet-ms",
    "fipgnet",
    "fipgnet-lite",
    "pgnet",
)
BUNDLED = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("weights/*.onnx"))}


@dataclass(frozen=True)
class ModelFiles:
    """The file that each runtime would load.

    Attributes:
        onnx: For ONNX Runtime, or None if the model needs torch.
        torch: For `rsisod.models.file.read_model`, or None if the model needs ONNX Runtime.
    """

    onnx: Path | None
    torch: Path | None

    def paths(self) -> list[Path]:
        """List the files, with the weights that `torch.onnx.export` puts beside a graph."""
        weights = Path(f"{self.onnx}.data") if self.onnx else None
        return sorted({path for path in (self.onnx, self.torch, weights) if path and path.exists()})

    def sha256(self) -> str:
        """Return a digest of the files' contents."""
        checksum = hashlib.sha256()
        for path in self.paths():
            checksum.update(path.read_bytes())
        return checksum.hexdigest()


def is_architecture(model: str | os.PathLike[str]) -> bool:
    """Tell a network's name from a path."""
    return isinstance(model, str) and (model in MODEL_NAMES or model.startswith("smp:"))


def locate_model(model: str | os.PathLike[str] = DEFAULT_MODEL) -> ModelFiles:
    """Find the trained weights for a name, a run's folder or a model file."""
    if isinstance(model, str) and model in BUNDLED:
        return ModelFiles(onnx=BUNDLED[model], torch=BUNDLED[model])
    if is_architecture(model):
        raise ModelError(
            f"{model} has no trained weights: run rsisod train --dataset eorssd --model {model} "
            "--out my-run, then pass --model my-run"
        )
    path = local_path(model, "a model")
    if path.is_dir():
        onnx, torch = (p if p.is_file() else None for p in run_files(path))
        if not (onnx or torch):
            raise ModelError(
                f"{path} holds no model.onnx or model.safetensors: finish its training"
            )
        return ModelFiles(onnx, torch)
    if not path.is_file():
        names = ", ".join(MODEL_NAMES)
        raise ModelError(
            f"model {path} does not exist: give a file, a run's folder or one of {names}"
        )
    match path.suffix.lower():
        case ".onnx":
            return ModelFiles(onnx=path, torch=None)
        case ".safetensors":
            return ModelFiles(onnx=None, torch=path)
    raise ModelError(f"{path} is not a model file: give an .onnx or .safetensors file")


def run_files(folder: Path) -> tuple[Path, Path]:
    """Return the ONNX and safetensors files that training leaves in `folder`."""
    return folder / "model.onnx", folder / "model.safetensors"
