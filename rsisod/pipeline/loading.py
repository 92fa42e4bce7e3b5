"""A loaded model, and the choice of where it runs."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import PurePath
from threading import Lock

from rsisod.errors import InputError, ModelError, needs_extra
from rsisod.inference import devices
from rsisod.inference.runtimes import Runtime, open_module, open_runtime
from rsisod.inputs import is_path
from rsisod.models.locate import ModelFiles, locate_model
from rsisod.models.prompts import is_outline_model
from rsisod.options import ModelOptions
from rsisod.pipeline.blocks import Runner, run_blocks

# Importing torch, starting CUDA and choosing kernels take some seconds. In that time a core gets
# through about this many pixels times bytes of weights: 15 megapixels with 5 MB.
GPU_START = 15e6 * 5e6
OPENVINO_FROM = 8e6  # pixels, which make up for its start


class LoadedModel(ExitStack):
    """A model that is ready to run on this machine or on a cluster.

    Attributes:
        options: What it was loaded with.
        name: What outputs call it.
        sha256: A digest of its weights.
        files: Where it comes from; a torch module has none.
        runtime: Runs it on this machine.
    """

    runtime: Runtime

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.options, self.files = options, ModelFiles(None, None)
        self._cluster: Callable[[bool], Runner] | None = None
        self._may_move, self._choosing = False, Lock()
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def is_large(self, pixels: int) -> bool:
        """Tell whether `auto` prefers OpenVINO to ONNX Runtime for so many pixels."""
        return self.options.device == "auto" and pixels >= OPENVINO_FROM

    def runner(self, pixels: int) -> Runner:
        """Return what should run so many pixels. `auto` takes a GPU or OpenVINO if that pays."""
        if self._cluster:
            return self._cluster(self.is_large(pixels))
        with self._choosing:
            self._move_to_gpu(pixels)
            runtime = self._faster if self.is_large(pixels) else self.runtime
        run = partial(run_blocks, runtime, runtime.blocks_at_once)
        return Runner(run, runtime.description, runtime.block_height, runtime.scenes_at_once)

    def _move_to_gpu(self, pixels: int) -> None:
        if self._may_move and (onnx := self.files.onnx):
            weights = sum(path.stat().st_size for path in ModelFiles(onnx, None).paths())
            if pixels * weights >= GPU_START * devices.allowed_cores():
                self._may_move = False
                if devices.installed_gpu():
                    self._open("auto")
                    vars(self).pop("_faster", None)

    @cached_property
    def _faster(self) -> Runtime:
        from rsisod.inference.runtimes.openvino_runtime import accelerated

        return self.enter_context(closing(accelerated(self.runtime)))

    def _load(self) -> None:
        options, model = self.options, self.options.model
        if is_path(model):
            self.name, self.files = PurePath(model).name, locate_model(model)
            self._may_move = (
                options.device == "auto" and bool(self.files.onnx) and not options.scheduler
            )
            # With a scheduler the device is the workers'; here the model is only read and checked.
            self._open("cpu" if options.scheduler or self._may_move else options.device)
            self.sha256 = self.files.sha256()
        elif options.scheduler:
            raise InputError(
                "a torch module cannot be sent to a --scheduler: save it with torch.onnx.export, "
                "and pass that file"
            )
        else:
            self.runtime = runtime = open_module(model, options)
            self.callback(runtime.close)
            self.name, self.sha256 = type(model).__name__, runtime.sha256()
        if is_outline_model(self.runtime.info.channels):
            raise ModelError(
                f"{self.name} outlines a given box or point and finds nothing itself: "
                "use rsisod outline"
            )
        if options.scheduler:
            with needs_extra("cluster", "--scheduler"):
                from rsisod.pipeline.cluster import open_cluster
            cluster = open_cluster(self.files, options, self.runtime.block_height)
            self._cluster = self.enter_context(cluster)

    def _open(self, device: str) -> None:
        window, takes = self.options.window, self.options.model_input
        self.runtime = open_runtime(self.files, device, window, devices.allowed_cores(), takes)
        self.callback(self.runtime.close)
