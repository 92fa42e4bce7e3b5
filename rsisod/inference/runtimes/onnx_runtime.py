"""Models in ONNX files, run by ONNX Runtime."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rsisod.errors import ModelError
from rsisod.inference.runtimes.interface import Map, Runtime
from rsisod.models.metadata import RGB, Input, ModelInfo

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
CONTRACT = (
    "a model needs one float32 input N×3×H×W (RGB in 0..1) and one output N×1×H×W (probability), "
    "or metadata that declares others"
)
onnxruntime.disable_telemetry_events()  # for a program that loaded it before rsisod

FREE_WINDOW = 512  # for a file that states no size
STREAM_WINDOW = 640  # the largest that every core may hold one of
ROUNDING = 1e-3  # how far outside 0..1 a probability may stray


def cuda_obstacle() -> str | None:
    """Say what keeps ONNX Runtime from using CUDA, or return None if nothing does."""
    if CUDA in onnxruntime.get_available_providers():
        return None
    return "an .onnx file needs onnxruntime-gpu for CUDA: install it, or pass the run's folder"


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
    return onnxruntime.InferenceSession(model, options, [CUDA, CPU] if cuda else [CPU])


class OnnxRuntime(Runtime):
    """Runs windows side by side, each on a thread of its own.

    A small network splits badly across cores, so one-thread streams beat one many-thread stream.
    Large windows get fewer streams and share the spare cores, which bounds memory.
    """

    def __init__(self, path: Path, *, cores: int, cuda: bool, window: int | None) -> None:
        self._path = path
        self._session = self._open(None, cuda=False, threads=1)
        metadata = self._session.get_modelmeta().custom_metadata_map
        stored = ModelInfo.from_metadata(metadata, path)
        self._takes = stored.input if stored else Input()
        self._channels = len(stored.channels) if stored else 1
        # Many channels wait to be blended as bytes, in a quarter of the memory.
        self.certain = 255 if self._channels > 1 else 1
        self._check_signature()
        self._input = self._session.get_inputs()[0]
        self.info = self._complete(stored, window)
        self._batch = _fixed(self._input.shape[0]) or 1
        streams = math.ceil(cores / math.ceil((self.info.window / STREAM_WINDOW) ** 2))
        sizes = self._batch, self._takes.count, self.info.window, self.info.window
        free = dict(zip(self._channels_first(self._input.shape), sizes, strict=True))
        self._session = self._open(free, cuda, threads=cores - streams + 1)
        if CUDA in self._session.get_providers():
            streams, self.description = 2, "CUDA (ONNX Runtime)"
        elif cuda:
            raise ModelError("ONNX Runtime could not start CUDA: check its CUDA libraries")
        else:
            self.description = f"the CPU (ONNX Runtime, {cores} core{'s' * (cores > 1)})"
        self.blocks_at_once = 2 + cores // 8
        self._streams = ThreadPoolExecutor(streams, thread_name_prefix="rsisod-model")

    def run(self, windows: Sequence[NDArray[np.uint8]], stop: Event | None = None) -> list[Map]:
        def run_batch(start: int) -> Map:
            if stop and stop.is_set():
                raise CancelledError
            return self._infer(windows[start : start + self._batch])

        batches = self._streams.map(run_batch, range(0, len(windows), self._batch))
        return [map_ for batch in batches for map_ in batch]

    def blank(self, *shape: int) -> Map:
        return np.zeros(shape, np.float32 if self.certain == 1 else np.uint8)

    def close(self) -> None:
        self._streams.shutdown()

    def _infer(self, windows: Sequence[NDArray[np.uint8]]) -> Map:
        bands, height, width = windows[0].shape
        images = np.empty((self._batch, bands, height, width), np.float32)
        images[len(windows) :] = 0
        for image, window in zip(images, windows, strict=False):
            np.divide(window, np.float32(255), out=image)
        try:
            (output,) = self._session.run(None, {self._input.name: self._as_declared(images)})
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ModelError(
                f"{self._path} fails on a window of {width}×{height} pixels: "
                f"try another --window ({error})"
            ) from error
        if output.shape != (self._batch, self._channels, height, width):
            raise self._unfit(f"turns {_shape(images.shape)} into {_shape(output.shape)}")
        maps: NDArray[np.float32] = output[: len(windows)].astype(np.float32, copy=False)
        low, high = maps.min(), maps.max()
        if not (low >= -ROUNDING and high <= 1 + ROUNDING):
            raise self._unfit(f"gives values from {low:.3g} to {high:.3g} (is a sigmoid missing?)")
        # Always a copy: maps that live long would fragment ONNX Runtime's arena.
        if self.certain == 1:
            return maps.clip(0, 1)
        maps *= self.certain
        return np.rint(maps, out=maps).astype(np.uint8)

    def _as_declared(self, images: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turn N×3×H×W RGB in 0..1 into the input that the file declares."""
        takes = self._takes
        if (takes.bands, takes.range, takes.layout) == (RGB, (0, 1), "NCHW"):
            return images
        black, white = takes.range
        images = images[:, [RGB.index(band) for band in takes.bands]] * (white - black) + black
        return np.ascontiguousarray(images.transpose(["NCHW".index(a) for a in takes.layout]))

    def _channels_first(self, shape: Sequence[object]) -> list[object]:
        return [shape[self._takes.layout.index(axis)] for axis in "NCHW"]

    def _open(
        self, sizes: dict[object, int] | None, cuda: bool, threads: int
    ) -> onnxruntime.InferenceSession:
        try:
            return open_session(self._path, sizes, threads, cuda)
        except Exception as error:
            raise ModelError(
                f"{self._path} is not a usable ONNX model: export it again ({error})"
            ) from error

    def _check_signature(self) -> None:
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) != 1:
            raise self._unfit(f"has {len(inputs)} input(s) and {len(outputs)} output(s)")
        for role, tensor, channels in (
            ("input", inputs[0], self._takes.count),
            ("output", outputs[0], self._channels),
        ):
            if role == "output" and not tensor.shape:
                continue  # an undeclared shape is checked at the first window
            axis = self._takes.layout.index("C") if role == "input" else 1
            if len(tensor.shape) != 4 or _fixed(tensor.shape[axis]) not in (channels, None):
                raise self._unfit(f"has an {role} of shape {_shape(tensor.shape)}")
        if inputs[0].type != "tensor(float)":
            raise self._unfit(f"has an input of type {inputs[0].type}")

    def _complete(self, info: ModelInfo | None, window: int | None) -> ModelInfo:
        sides = {side for side in map(_fixed, self._channels_first(self._input.shape)[2:]) if side}
        if len(sides) > 1:
            raise ModelError(
                f"{self._path} has an input of shape {_shape(self._input.shape)}, and windows are "
                "square: export it with equal or free height and width"
            )
        side = max(sides, default=None)
        if side and window not in (None, side):
            raise ModelError(f"{self._path} only takes {side} px windows: leave --window out")
        own = side or FREE_WINDOW
        return (info or ModelInfo(window=own, overlap=own // 4)).with_window(window)

    def _unfit(self, fault: str) -> ModelError:
        return ModelError(f"{self._path} {fault}: {CONTRACT}")


def _fixed(dimension: object) -> int | None:
    return dimension if isinstance(dimension, int) and dimension > 0 else None


def _shape(dimensions: Sequence[object]) -> str:
    return "×".join(str(dimension or "?") for dimension in dimensions) or "()"
