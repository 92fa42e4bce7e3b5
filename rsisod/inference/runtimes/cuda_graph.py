"""A network's forward pass as one CUDA launch.

A light network is hundreds of short kernels. Launched one by one from Python, each waits its turn
for the interpreter lock behind the threads that read and trace, and the GPU idles.
"""

import gc
import warnings
from collections.abc import Callable

import torch
from torch import Tensor


def record(forward: Callable[[Tensor], Tensor], batch: Tensor) -> Callable[[Tensor], Tensor]:
    """Return `forward` for pinned batches that fit into `batch`, which it keeps as its input."""
    stream = torch.cuda.Stream(batch.device)  # type: ignore[no-untyped-call]
    graph = torch.cuda.CUDAGraph()
    output = None
    torch.cuda.synchronize(batch.device)
    with torch.cuda.stream(stream):
        forward(batch)  # chooses kernels and allocates their workspaces
        if not _waits_for_device(forward, batch):
            stream.synchronize()
            gc.collect()  # freeing an older recording in the middle of this one would spoil it
            torch.cuda.empty_cache()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                output = forward(batch)
            finally:
                graph.capture_end()
    stream.synchronize()

    def replay(pixels: Tensor) -> Tensor:
        batch[: len(pixels)].copy_(pixels, non_blocking=True)
        if output is None:
            return forward(batch)[: len(pixels)]
        graph.replay()
        return output[: len(pixels)].clone()

    return replay


def _waits_for_device(forward: Callable[[Tensor], Tensor], batch: Tensor) -> bool:
    """Tell whether `forward` exchanges values with the host, which cannot be recorded."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        forward(batch)
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode(mode)
    return False
