"""A trained ALNet's graph as a source of features, and with a linear classifier on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from rsisod.errors import ModelError
from rsisod.models.metadata import GRAPH_PREFIX, ModelInfo

# The features are what these layers take in: the backbone's stages, and the decoder's result.
# Weights keep their names in every export, which nodes do not.
TAPS = ("preprocess.0.0", "preprocess.1.0", "preprocess.2.0", "preprocess.3.1.0", "head")
INPUT, OUTPUT = "bands", "like"
VALLEY_REACH, VALLEY_DEPTH = 3, 0.7  # in pixels of the network's input, and in logits
DARK = 0.02  # keeps the ratios of black pixels calm


class FeatureGraph:
    """The network up to its features, behind an input of N×`bands`×H×W levels in 0..1.

    Attributes:
        features: The names of the feature maps. The first two are the input's own pixels and
            their shares of its brightness, and the others come from `TAPS`.
    """

    def __init__(self, path: Path | None, bands: int, zoom: int) -> None:
        """Load the ALNet at `path`, which sees the first three bands enlarged `zoom` times."""
        self._model = model = onnx.load(path) if path else onnx.ModelProto()
        layers = model.graph.node
        inputs = {node.input[1]: node.input[0] for node in layers if node.op_type == "Conv"}
        taps = [inputs.get(f"{GRAPH_PREFIX}{tap}.weight", "") for tap in TAPS]
        if not all(taps):
            raise ModelError(
                "--like learns on the features of an ALNet that rsisod wrote as ONNX, and this "
                "model is none: leave --model out"
            )
        self._bands, self._zoom = bands, zoom
        self._nodes: list[onnx.NodeProto] = []
        self._constants = list(model.graph.initializer)
        rgb = self._add("Gather", INPUT, np.arange(3), axis=1)
        if zoom > 1:
            rgb = self._add(
                "Resize", rgb, "", np.array([1, 1, zoom, zoom], np.float32), mode="linear"
            )
        self._nodes += [helper.make_node("Identity", [rgb], [model.graph.input[0].name]), *layers]
        brightness = self._add("Conv", INPUT, np.full((1, bands, 1, 1), 1 / bands, np.float32))
        shares = self._add("Div", INPUT, self._add("Add", brightness, np.float32(DARK)))
        self.features = [self._add("Identity", INPUT), shares, *taps]

    def extractor(self) -> bytes:
        """Return a model whose outputs are the features."""
        return self._build([helper.make_empty_tensor_value_info(name) for name in self.features])

    def classifier(
        self, weights: Sequence[NDArray[np.float32]], bias: NDArray[np.float32], info: ModelInfo
    ) -> bytes:
        """Return a model of C classes and their contacts, from C×K `weights` for each map."""
        logits = ""
        # Each map is reduced to C channels before it is enlarged, from the coarsest up.
        *pixels, first, second, third, top, decoded = zip(self.features, weights, strict=True)
        for name, kernel in (top, third, second, first, decoded, *pixels):
            term = self._add("Conv", name, kernel[:, :, None, None])
            if logits:
                size = self._add("Shape", term)
                term = self._add(
                    "Add", term, self._add("Resize", logits, "", "", size, mode="linear")
                )
            logits = term
        logits = self._add("Add", logits, bias[:, None, None])
        smooth = self._add("AveragePool", logits, kernel_shape=[3, 3], pads=[1] * 4)
        # Objects that need enlarging are too small to be smoothed.
        maps = smooth if self._zoom == 1 else logits, self._contact(smooth)
        self._nodes.append(
            helper.make_node("Sigmoid", [self._add("Concat", *maps, axis=1)], [OUTPUT])
        )
        return self._build([_tensor(OUTPUT, len(bias) + 1)], info.to_metadata())

    def _contact(self, logits: str) -> str:
        """Return the logit that a pixel lies in a narrow valley, as between two roofs."""
        best = closed = self._add("ReduceMax", logits, axes=[1])
        reach = max(VALLEY_REACH // self._zoom, 1)
        for _ in "dilate", "erode":
            for down, across in (reach, 0), (0, reach):
                kernel, pads = [2 * down + 1, 2 * across + 1], [down, across] * 2
                closed = self._add("MaxPool", closed, kernel_shape=kernel, pads=pads)
            closed = self._add("Neg", closed)
        return self._add("Sub", self._add("Sub", closed, best), np.float32(VALLEY_DEPTH))

    def _add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Append a node whose inputs are names or arrays, and return the name of its output."""
        name, names = f"like.{len(self._nodes)}", []
        for place, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}.{place}")
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(np.asarray(value), names[-1]))
        self._nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def _build(
        self, outputs: Sequence[onnx.ValueInfoProto], metadata: dict[str, str] | None = None
    ) -> bytes:
        """Serialise as much of the graph as the outputs depend on."""
        needed, nodes = {output.name for output in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        inputs = [_tensor(INPUT, self._bands)]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "like", inputs, outputs, constants),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
        )
        helper.set_model_props(model, metadata or {})
        return bytes(model.SerializeToString())


def _tensor(name: str, channels: int) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["batch", channels, "height", "width"]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
