"""Export to ONNX, with our metadata and that of the Deepness plugin."""

import copy
import io
import os
import warnings
from dataclasses import replace
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from rsisod.errors import ModelError
from rsisod.models.alnet import ALNet
from rsisod.models.base import Network
from rsisod.models.deepness import deepness_metadata
from rsisod.models.metadata import GRAPH_PREFIX, ModelInfo
from rsisod.output.staging import replacing


class _Probability(nn.Module):
    def __init__(self, network: Network, background: bool) -> None:
        super().__init__()
        self.network, self.background = network, background

    def forward(self, image: Tensor) -> Tensor:
        maps = torch.sigmoid(self.network(image))
        return torch.cat([1 - maps.amax(1, keepdim=True), maps], 1) if self.background else maps


def export_onnx(
    network: Network,
    info: ModelInfo,
    path: str | os.PathLike[str],
    any_size: bool = False,
    half: bool = False,
) -> None:
    """Write a graph from N×3×H×W RGB in 0..1 to N×C×H×W probabilities.

    At a fixed size, several channels come after one for the background.
    The file holds the whole state dict under its own names, so `read_model` reads it too.

    Args:
        network: The network, which is left as it is.
        info: Its description; the input is `info.window` pixels square.
        path: The file to write.
        any_size: Leave an ALNet's height and width free. Deepness needs them fixed.
        half: Store the kernels in half precision. The graph still computes in float32.
    """
    if any_size and not isinstance(network, ALNet):
        # The trace of another network may hold its window's size as a constant.
        raise ModelError(f"{info.architecture} exports at one size only: leave --any-size out")
    network = copy.deepcopy(network).cpu().float().eval()
    info = replace(info, fits_windows=any_size and info.fusion == "objects")
    axes = {0: "batch", 2: "height", 3: "width"} if any_size else {0: "batch"}
    # Deepness gives each pixel to its likeliest channel, and so needs one for the background.
    background = len(info.channels) > 1 and not any_size
    # The fastest layers need multiples of 4. Traced on another size, a graph takes any even one.
    side = info.window + 2 * (any_size and not info.fits_windows)
    try:
        model = _trace(_Probability(network, background), side, axes)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error).partition("\n")[0][:160]
        raise ModelError(
            f"{info.architecture} cannot be written as ONNX ({reason}): use its safetensors file"
        ) from error
    _store_weights(model.graph, network.state_dict(), half)
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(info.channels) + background
    onnx.helper.set_model_props(
        model, {**info.to_metadata(), **({} if any_size else deepness_metadata(info))}
    )
    with replacing(Path(path)) as staging:
        staging.write_bytes(model.SerializeToString())


def _trace(network: _Probability, window: int, axes: dict[int, str]) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 3, window, window),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["probability"],
            dynamic_axes={"image": axes, "probability": axes},
            opset_version=17,
            dynamo=False,
            # Folding and merging would rename the weights; ONNX Runtime does both on loading.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[1:]
    return model


def _store_weights(graph: onnx.GraphProto, state: dict[str, Tensor], half: bool) -> None:
    """Replace the traced weights by the state dict, each cast to what the graph expects."""
    traced = {t.name: t for t in graph.initializer}
    kept = [t for name, t in traced.items() if name.removeprefix(GRAPH_PREFIX) not in state]
    casts = []
    for name, value in state.items():
        # Norm statistics are few, and can lie outside the range of half precision.
        is_kernel = value.is_floating_point() and value.dim() > 1 and value.numel() > 256
        stored = onnx.numpy_helper.from_array(
            (value.half() if half and is_kernel else value).numpy(), name
        )
        kept.append(stored)
        # Weights that only training uses get a node too: a runtime warns of unread ones.
        wanted = traced.get(GRAPH_PREFIX + name, stored).data_type
        casts.append(onnx.helper.make_node("Cast", [name], [GRAPH_PREFIX + name], to=wanted))
    nodes = [*casts, *graph.node]
    graph.ClearField("initializer")
    graph.ClearField("node")
    graph.initializer.extend(kept)
    graph.node.extend(nodes)
