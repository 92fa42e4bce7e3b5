"""A caller's own torch module."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rsisod.errors import ModelError
from rsisod.inference.runtimes.array_runtime import ArrayRuntime
from rsisod.models.deepness import Hints
from rsisod.models.metadata import ModelInfo


class ModuleRuntime(ArrayRuntime):
    """Runs a copy of any module as it is written, in its own precision and a window at a time.

    Nothing is known of its code, so it gets none of the fast paths of `TorchRuntime`.
    """

    def __init__(
        self, module: nn.Module, device: str, window: int | None, model_input: str | None
    ) -> None:
        self._name, self._device = type(module).__name__, device
        self._module = _copy_of(module, self._name).to(device)
        types = (each.dtype for each in module.parameters() if each.is_floating_point())
        self._dtype = next(types, torch.float32)
        self.description = f"{'the CPU' if device == 'cpu' else device.upper()} (torch)"
        stored = getattr(module, "info", None)  # which `load_model` sets
        self._describe(
            stored if isinstance(stored, ModelInfo) else None, Hints(), window, model_input
        )
        self._start(streams=1)

    def sha256(self) -> str:
        """Return a digest of the module's layers and weights."""
        checksum = hashlib.sha256(repr(self._module).encode())
        for tensor in _tensors(self._module.state_dict()):
            checksum.update(_to_array(tensor).tobytes())
        return checksum.hexdigest()

    def _call(self, images: NDArray[np.float32], index: int | None) -> list[NDArray[Any]]:
        with torch.no_grad():
            result = self._module(torch.from_numpy(images).to(self._device, self._dtype))
        tensors = list(_tensors(result))
        return [_to_array(each) for each in (tensors if index is None else [tensors[index]])]


def _copy_of(module: nn.Module, name: str) -> nn.Module:
    """Return a copy in evaluation mode."""
    # torch copies no tensor that it has computed, such as a feature map kept from the last batch.
    held = _tensors([vars(part) for part in module.modules()])
    detached = {id(each): each.detach().clone() for each in held if not each.is_leaf}
    try:
        return copy.deepcopy(module, detached).eval()
    except Exception as error:  # It runs the caller's code.
        reason = str(error).partition("\n")[0]
        raise ModelError(
            f"{name} cannot be copied for evaluation ({reason}): save it with torch.onnx.export, "
            "and pass that file"
        ) from error


def _tensors(result: object) -> Iterator[Tensor]:
    """Yield the tensors in a tuple, as smp returns, or in a mapping, as torchvision does."""
    if isinstance(result, Tensor):
        yield result
    elif isinstance(result, Mapping | list | tuple):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _tensors(part)


def _to_array(tensor: Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
