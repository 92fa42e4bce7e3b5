"""Models in ONNX files, run by ONNX Runtime."""

import math
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rsisod.errors import ModelError
from rsisod.inference.runtimes.array_runtime import ArrayRuntime
from rsisod.inference.runtimes.output import Output, shape_text
from rsisod.models.deepness import Hints, read_hints
from rsisod.models.metadata import INPUTS, ModelInfo

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
onnxruntime.disable_telemetry_events()  # for a program that loaded it before rsisod

STREAM_WINDOW = 640  # the largest that every core may hold one of
SMALLEST_SIDE = 16
LAYOUTS = ("NCHW", "NHWC", "CHW", "HWC", "NHW")  # in the order in which they are tried
TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def cuda_obstacle() -> str | None:
    """Say what keeps ONNX Runtime from using CUDA, or return None if nothing does."""
    if CUDA in onnxruntime.get_available_providers():
        return None
    # The two packages share a folder, and the CPU's spoils the other.
    return (
        "an .onnx file needs onnxruntime-gpu for CUDA: uninstall onnxruntime and then install "
        "onnxruntime-gpu[cuda,cudnn], or pass the run's folder"
    )


def open_session(
    model: Path | bytes, sizes: Mapping[Any, int] | None, threads: int, cuda: bool = False
) -> onnxruntime.InferenceSession:
    """Open a model for input of these `sizes` by axis, or without them only to look at it."""
    options = onnxruntime.SessionOptions()
    if sizes is None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Known sizes let it fold the arithmetic of shapes, and choose faster kernels.
    for axis, size in (sizes or {}).items():
        if isinstance(axis, str):
            options.add_free_dimension_override_by_name(axis, size)
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it costs memory, and gains little time
    options.log_severity_level = 4  # errors reach the user as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if cuda:
        with redirect_stdout(sys.stderr):  # it prints its complaints, and stdout may carry JSON
            onnxruntime.preload_dlls()  # finds the CUDA and cuDNN that pip or torch installed
    return onnxruntime.InferenceSession(model, options, [CUDA, CPU] if cuda else [CPU])


class OnnxRuntime(ArrayRuntime):
    """Runs windows side by side, each on a thread of its own.

    A small network splits badly across cores, so one-thread streams beat one many-thread stream.
    Large windows get fewer streams and share the spare cores, which bounds memory.

    Attributes:
        path: The model's file.
        on_cpu: Whether it runs there.
        cores: How many it may use.
        streams: How many windows it runs at a time.
    """

    def __init__(
        self, path: Path, *, cores: int, cuda: bool, window: int | None, model_input: str | None
    ) -> None:
        self.path, self._name, self.cores, self.on_cpu = path, str(path), cores, not cuda
        self._session = self._open(None, cuda=False, threads=1)
        metadata = self._session.get_modelmeta().custom_metadata_map
        stored = ModelInfo.from_metadata(metadata, path)
        axes = self._read_input(stored)
        hints = Hints() if stored else read_hints(metadata, path)
        side = self._fixed_side(axes, window)
        hints = hints._replace(window=side or hints.window)
        if self._dtype is np.uint8:
            if model_input not in (None, "0-255"):
                raise ModelError(f"{path} takes bytes from 0 to 255: leave --model-input out")
            hints = hints._replace(input=INPUTS["0-255"])
        self._describe(stored, hints, side or window, model_input)
        self._batch, side = _fixed(axes.get("N")) or 1, self.info.window
        streams = math.ceil(cores / math.ceil((side / STREAM_WINDOW) ** 2))
        sizes = {"N": self._batch, "C": self.info.input.count, "H": side, "W": side}
        varying = "HW" if self.info.fits_windows else ""
        free = {name: sizes[axis] for axis, name in axes.items() if axis not in varying}
        self._session = self._open(free, cuda, threads=cores - streams + 1)
        if CUDA in self._session.get_providers():
            streams, self.description = 2, "CUDA (ONNX Runtime)"
        elif cuda:
            raise ModelError("ONNX Runtime could not start CUDA: check its CUDA libraries")
        else:
            self.description = f"the CPU (ONNX Runtime, {cores} core{'s' * (cores > 1)})"
        self.blocks_at_once = 2 + cores // 8
        self._output_names = [output.name for output in self._session.get_outputs()]
        self.streams = streams
        self._start(streams, self._own_output(stored))

    def _call(self, images: NDArray[np.float32], index: int | None) -> list[NDArray[Any]]:
        if self._grey:
            images = images.mean(axis=1, keepdims=True)
        if self._dtype is np.uint8:
            images = np.rint(images)
        absent = [axis for axis in "NC" if axis not in self._layout]
        images = images.transpose(["NCHW".index(axis) for axis in [*absent, *self._layout]])
        given = np.ascontiguousarray(images[(0,) * len(absent)], self._dtype)
        names = None if index is None else [self._output_names[index]]
        return list(self._session.run(names, {self._input_name: given}))

    def _open(
        self, sizes: dict[object, int] | None, cuda: bool, threads: int
    ) -> onnxruntime.InferenceSession:
        try:
            return open_session(self.path, sizes, threads, cuda)
        except Exception as error:
            raise ModelError(
                f"{self.path} is not a usable ONNX model: export it again ({error})"
            ) from error

    def _read_input(self, stored: ModelInfo | None) -> dict[str, object]:
        """Find the input's type and layout, and return its dimensions by axis."""
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise self._unfit(f"has {len(inputs)} inputs")
        (image,) = inputs
        if image.type not in TYPES:
            raise self._unfit(f"has an input of type {image.type}")
        self._input_name, self._dtype = image.name, TYPES[image.type]
        layouts = [stored.input.layout] if stored else LAYOUTS
        # A file that says 3 on any axis means that one, before a grey or a free one is assumed.
        for bands in (stored.input.count, None) if stored else (3, 1, None):
            for layout in (each for each in layouts if len(each) == len(image.shape)):
                axes = dict(zip(layout, image.shape, strict=True))
                sides = [_fixed(axes[axis]) or SMALLEST_SIDE for axis in "HW"]
                if _fixed(axes.get("C", 1)) == bands and min(sides) >= SMALLEST_SIDE:
                    if bands == 1 and "C" not in axes and (_fixed(axes["N"]) or 1) > 1:
                        continue  # more likely so many bands than such a batch
                    self._layout, self._grey = layout, bands == 1
                    return axes
        raise self._unfit(f"has an input of shape {shape_text(image.shape)}")

    def _fixed_side(self, axes: dict[str, object], window: int | None) -> int | None:
        sides = {side for side in (_fixed(axes["H"]), _fixed(axes["W"])) if side}
        if len(sides) > 1:
            raise ModelError(
                f"{self.path} has an input of shape {shape_text([*axes.values()])}, and windows "
                "are square: export it with equal or free height and width"
            )
        side = max(sides, default=None)
        if side and window not in (None, side):
            raise ModelError(f"{self.path} only takes {side} px windows: leave --window out")
        return side

    def _own_output(self, stored: ModelInfo | None) -> Output | None:
        """Return how to read a file that rsisod wrote, which needs no trial."""
        shape = self._session.get_outputs()[0].shape
        if not (stored and (stored.architecture or stored.provenance) and len(shape) == 4):
            return None
        count, declared = _fixed(shape[1]) or 0, len(stored.channels)
        if count - declared not in (0, 1):  # an export for Deepness has a background first
            return None
        return Output(tuple(range(count - declared, count)), count)


def _fixed(dimension: object) -> int | None:
    return dimension if isinstance(dimension, int) and dimension > 0 else None
