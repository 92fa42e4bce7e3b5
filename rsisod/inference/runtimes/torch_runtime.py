"""Networks run by torch, on a GPU or the CPU."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Event, Lock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rsisod.errors import ModelError, RsisodError
from rsisod.inference.devices import allowed_cores
from rsisod.inference.runtimes.cuda_graph import record
from rsisod.inference.runtimes.interface import MOST_THREADS, Map, Runtime
from rsisod.inference.runtimes.memory import MemoryBudget
from rsisod.models.metadata import ModelInfo

BATCH_PIXELS = {"cuda": 32 * 384**2, "mps": 8 * 384**2, "cpu": 2 * 384**2}
BYTES_PER_PIXEL = 600  # a first guess at a network's activations; too low a guess is halved
USABLE = 0.85  # of the free memory, since torch's allocator leaves gaps


class TorchRuntime(Runtime):
    """Runs a network in batches, and keeps its maps on the device until they are blended.

    Pixels travel as uint8. On CUDA the network runs in half precision and every batch of whole
    windows has one size, so that a window's result does not depend on the windows beside it.

    Attributes:
        batch_size: Windows in a batch; it halves whenever the device runs out of memory.
    """

    def __init__(self, network: nn.Module, info: ModelInfo, device: str) -> None:
        """Take over `network`: it moves to `device` and into evaluation mode."""
        self.info = info
        self._device = torch.device(device)
        self._cuda = self._device.type == "cuda"
        self._network = network.to(self._device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self._lock = Lock()
        self._recorded: tuple[tuple[int, ...], Callable[[Tensor], Tensor]] | None = None
        pixels = BATCH_PIXELS[self._device.type]
        if self._cuda:
            free, _ = torch.cuda.mem_get_info(self._device)
            pixels = min(pixels, free // 2 // BYTES_PER_PIXEL)
            self.memory = MemoryBudget(int(USABLE * free) - pixels * BYTES_PER_PIXEL)
            self.description = f"{torch.cuda.get_device_name(self._device)} (torch, half precision)"
            # A GPU outruns one reading thread many times over.
            self.blocks_at_once = self.scenes_at_once = min(max(allowed_cores(), 3), MOST_THREADS)
            self.block_height = 1024
        elif self._device.type == "mps":
            self.description = "the Apple GPU (torch)"
            self.blocks_at_once = 1  # torch's MPS backend is not safe across threads
        else:
            self.description = "the CPU (torch)"
        self.batch_size = max(1, pixels // info.window**2)

    def run(self, windows: Sequence[NDArray[np.uint8]], stop: Event | None = None) -> list[Map]:
        if not windows:
            return []
        shape = (len(windows), *windows[0].shape)
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=self._cuda)
        np.stack(windows, out=staged.numpy())
        maps: list[Map] = []
        with self._lock, torch.no_grad():
            while len(maps) < len(windows):
                if stop and stop.is_set():
                    raise CancelledError
                size = self.batch_size if self._is_whole(staged) else 1
                maps += self.run_batch(staged[len(maps) : len(maps) + size])
        return maps

    def run_batch(self, pixels: Tensor) -> Sequence[Tensor]:
        """Return one batch's maps, or none after halving `batch_size`. For one thread only."""
        try:
            if self._cuda and self._is_whole(pixels):
                return self._replay(pixels).unbind()
            return self._forward(pixels.to(self._device)).unbind()
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
            if self.batch_size == 1:
                raise RsisodError(
                    f"{self.description} has too little memory for one window: "
                    "pass a smaller --window, or --device cpu"
                ) from error
        self.batch_size //= 2
        self._recorded = None
        torch.cuda.empty_cache()
        return ()

    def _is_whole(self, pixels: Tensor) -> bool:
        """Fitted windows have too many shapes to record, and run one at a time."""
        return not self.info.fits_windows or pixels.shape[2:] == (self.info.window,) * 2

    def _replay(self, pixels: Tensor) -> Tensor:
        shape = (self.batch_size, *pixels.shape[1:])
        if self._recorded is None or self._recorded[0] != shape:
            self._recorded = None  # frees the old recording's memory first
            example = torch.zeros(shape, dtype=torch.uint8, device=self._device)
            self._recorded = shape, record(self._forward, example)
        return self._recorded[1](pixels)

    def _forward(self, pixels: Tensor) -> Tensor:
        images = pixels.contiguous(memory_format=torch.channels_last).float() / 255
        # A recording cannot hold autocast's cached copies of the weights.
        with torch.autocast("cuda", torch.float16, enabled=self._cuda, cache_enabled=False):
            logits: Tensor = self._network(images)
        return logits.float().sigmoid()

    @contextmanager
    def blending(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
            raise RsisodError(
                f"{self.description} has too little memory left to blend a block: close other "
                "programs on it and run the same command to go on, or pass --device cpu"
            ) from error

    def zeros(self, *shape: int) -> Map:
        return torch.zeros(shape, device=self._device)

    def as_floats(self, map_: Map) -> Map:
        return map_

    def lerp(self, target: Map, other: Map, weight: Map) -> None:
        target.lerp_(other, weight)

    def to_device(self, array: NDArray[np.float32]) -> Map:
        with self._lock:  # this copy waits for the device, which is forbidden while recording
            return torch.from_numpy(array).to(self._device)

    def to_host(self, map_: Map) -> NDArray[np.float32]:
        host = torch.empty(map_.shape, pin_memory=self._cuda)
        total = torch.empty((), pin_memory=self._cuda)
        host.copy_(map_, non_blocking=self._cuda)
        total.copy_(map_.sum(), non_blocking=self._cuda)
        if self._cuda:
            # Sleep until these copies are done, while other threads go on feeding the device.
            copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            copied.record(torch.cuda.current_stream(self._device))
            copied.synchronize()
        if total.isnan():
            raise ModelError(
                f"the model gives NaN on {self.description}: its weights are damaged, or it "
                "overflows in half precision and needs --device cpu"
            )
        return host.numpy()


def _is_out_of_memory(error: RuntimeError) -> bool:
    return "out of memory" in str(error)  # MPS has no error class for it
