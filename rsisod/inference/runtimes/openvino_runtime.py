"""ALNet on OpenVINO, which starts more slowly than ONNX Runtime and then runs faster."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Event, local
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsisod.inference.runtimes.interface import Map, Runtime
from rsisod.inference.runtimes.onnx_runtime import OnnxRuntime
from rsisod.inference.runtimes.output import trial_window
from rsisod.inference.runtimes.streams import StreamRuntime

# The one network whose accuracy is measured in bfloat16, in which it is also trained.
ARCHITECTURE = "alnet-objects"
TRIAL_SIDE = 128
TOLERANCE = 0.25  # by which a trial's summed probabilities may differ from ONNX Runtime's
# How `onnx_forms.shuffle` and the sigmoid end a graph, from the output backwards.
_SHUFFLE = ("Sigmoid", "Reshape", "Transpose", "Reshape", "Transpose", "Reshape")


def accelerated(runtime: Runtime) -> Runtime:
    """Return the same model on OpenVINO, or `runtime` itself where that does not pay or work."""
    info = runtime.info
    suits = isinstance(runtime, OnnxRuntime) and runtime.on_cpu and runtime.certain == 255
    if not (suits and info.architecture == ARCHITECTURE):
        return runtime
    assert isinstance(runtime, OnnxRuntime)
    trial = [trial_window(info.input.count, TRIAL_SIDE if info.fits_windows else info.window)]
    with suppress(ImportError, RuntimeError):  # It is installed on x86-64 only.
        if not has_bfloat16():  # In float32 it gains a tenth, and takes over 1 GB.
            return runtime
        faster = OpenVinoRuntime(runtime)
        (expected,), (found,) = runtime.run(trial), faster.run(trial)
        # A step of 1/255 is rounding, and is all that a map of nothing can differ by.
        difference = (np.abs(np.subtract(found, expected, dtype=np.int16)) - 1).clip(0)
        if difference.sum() <= TOLERANCE * expected.sum():
            return faster
        faster.close()
    return runtime


def has_bfloat16() -> bool:
    """Tell whether OpenVINO computes in bfloat16 on this processor."""
    return "BF16" in _import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoRuntime(StreamRuntime):
    """Runs windows side by side, from bytes to bytes, in bfloat16 if the processor has it."""

    def __init__(self, like: OnnxRuntime) -> None:
        self.info, self.blocks_at_once = like.info, like.blocks_at_once
        self._requests = local()
        # A fixed size runs a quarter faster, so only the fitted windows use the free one.
        sides = [self.info.window, *[-1] * self.info.fits_windows]
        with ThreadPoolExecutor() as pool:
            compiled = pool.map(partial(_compile, _import_openvino(), like), sides)
            self._models = dict(zip(sides, compiled, strict=True))
        half = self._models[sides[0]].get_property("INFERENCE_PRECISION_HINT").bitwidth == 16
        self.description = like.description.replace(
            "ONNX Runtime", "OpenVINO" + ", bfloat16" * half
        )
        self._start_streams(like.streams)

    def run(self, windows: Sequence[NDArray[np.uint8]], stop: Event | None = None) -> list[Map]:
        if not windows:
            return []
        # In one piece, the system gives them large pages, which are much quicker to fill.
        maps = np.empty((len(windows), len(self.info.channels), *windows[0].shape[1:]), np.uint8)
        self._each(lambda index: self._infer(windows[index], maps[index]), range(len(maps)), stop)
        return list(maps)

    def _infer(self, window: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
        side = self.info.window if window.shape[1:] == (self.info.window,) * 2 else -1
        requests = vars(self._requests).setdefault("by_side", {})
        if side not in requests:
            requests[side] = self._models[side].create_infer_request()
        given = [np.ascontiguousarray(window[None])]
        out[:] = requests[side].infer(given, share_inputs=True, share_outputs=True)[0]


def _import_openvino() -> Any:
    """Import it without its converter, which reports each import to Intel."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules[converter]

        def convert_model(*args: object, **kwargs: object) -> Any:
            from openvino.tools.ovc import convert_model

            return convert_model(*args, **kwargs)

        openvino.convert_model = convert_model  # for a program that uses OpenVINO itself
    return sys.modules["openvino"]


def _compile(openvino: Any, like: OnnxRuntime, side: int) -> Any:
    """Compile the graph between bytes and bytes, for windows of this `side` or, at -1, any."""
    ops, core = openvino.opset13, openvino.Core()
    model = core.read_model(like.path)
    model.reshape([1, 3, side, side])
    steps = [model.get_result().input_value(0)]
    if like.output.count > len(like.output.keep):  # An export for Deepness puts a background first.
        steps = [steps[0].get_node().input_value(1)]
    for _ in _SHUFFLE:
        steps.append(steps[-1].get_node().input_value(0))
    shuffled = tuple(step.get_node().get_type_name() for step in steps[:-1]) == _SHUFFLE
    maps = ops.sigmoid(steps[-1]) if shuffled else steps[0]
    levels = ops.convert(ops.add(ops.multiply(maps, np.float32(255)), np.float32(0.5)), "u8")
    if shuffled:  # The form that suits ONNX Runtime is slow here.
        levels = ops.depth_to_space(levels, "depth_first", 2)
    wrapped = openvino.preprocess.PrePostProcessor(openvino.Model([levels], model.get_parameters()))
    wrapped.input().tensor().set_element_type(openvino.Type.u8)
    wrapped.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    threads = {"NUM_STREAMS": like.streams, "INFERENCE_NUM_THREADS": like.cores}
    return core.compile_model(wrapped.build(), "CPU", {**threads, "ENABLE_CPU_PINNING": False})
