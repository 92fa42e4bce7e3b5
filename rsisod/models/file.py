"""Model files for torch: safetensors, or an ONNX file that we exported."""

import os
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rsisod.errors import ModelError
from rsisod.models.base import Network
from rsisod.models.factory import build_network
from rsisod.models.locate import locate_model
from rsisod.models.metadata import GRAPH_PREFIX, ModelInfo
from rsisod.output.staging import replacing

_Contents = tuple[dict[str, torch.Tensor], dict[str, str]]


def save_model(network: Network, info: ModelInfo, path: str | os.PathLike[str]) -> None:
    """Write the network's weights and its description as safetensors."""
    tensors = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(Path(path)) as staging:
        staging.write_bytes(save(tensors, info.to_metadata()))


def read_model(path: str | os.PathLike[str]) -> tuple[Network, ModelInfo]:
    """Load a network in evaluation mode, in float32 on the CPU.

    Raises:
        ModelError: The file is unreadable or not one of ours.
    """
    path = Path(path)
    try:
        tensors, metadata = (_read_onnx if path.suffix.lower() == ".onnx" else _read)(path)
    except (OSError, ValueError, SafetensorError, DecodeError) as error:
        raise ModelError(
            f"model {path} cannot be read ({error}): copy or train it again"
        ) from error
    info = ModelInfo.from_metadata(metadata, path)
    if info is None or info.architecture is None:
        raise ModelError(f"{path} does not name its architecture: give a file from rsisod train")
    network = build_network(info.architecture, False, info.options)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(
            f"the weights in {path} do not fit {info.architecture}: copy or train it again"
        ) from error
    network.info = info
    return network.eval(), info


def load_trained(model: str | os.PathLike[str]) -> tuple[Network, ModelInfo]:
    """Load what `--model` names: a bundled model, a run's folder or a file of ours."""
    files = locate_model(model)
    return read_model(files.torch or files.onnx or model)


def _read(path: Path) -> _Contents:
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


def _read_onnx(path: Path) -> _Contents:
    model = onnx.load(path, load_external_data=False)
    tensors = {
        t.name: torch.tensor(onnx.numpy_helper.to_array(t))
        for t in model.graph.initializer
        if not t.name.startswith(GRAPH_PREFIX)
    }
    return tensors, {entry.key: entry.value for entry in model.metadata_props}
