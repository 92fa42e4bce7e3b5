"""Where a run trains."""

import os
from typing import NamedTuple

import torch
from torch.nn import functional as F

from rsisod.errors import InputError
from rsisod.inference.devices import choose_device, torch_obstacle


class Accelerator(NamedTuple):
    """`cpu`, `cuda` or `mps`, and the same for people, with why a GPU was passed over."""

    name: str
    description: str


def choose_accelerator(device: str, count: int) -> Accelerator:
    """Turn `--device` into a device that trains; asking for what the machine lacks is an error."""
    chosen, obstacle = choose_device(device, lambda gpu: _obstacle(gpu, asked=device))
    found = {"cuda": torch.cuda.device_count(), "mps": 1, "cpu": count}[chosen]
    if found < count:
        raise InputError(
            f"torch finds {found} {chosen} devices and the run needs {count}: "
            "pass --device cpu or fewer --devices"
        )
    because = f", not on the GPU, because {obstacle}" if obstacle else ""
    return Accelerator(chosen, chosen + because)


def _obstacle(gpu: str, asked: str) -> str | None:
    if gpu == "mps" and asked == "auto":
        return "training on Apple's is untried: --device mps chooses it"
    return torch_obstacle(gpu) or _trial(torch.device(gpu, int(os.environ.get("LOCAL_RANK", 0))))


def _trial(device: torch.device) -> str | None:
    """Run a convolution and its gradient. torch also counts cards that it has no kernels for."""
    try:
        kernel = torch.ones(4, 4, 3, 3, device=device, requires_grad=True)
        loss = F.conv2d(torch.ones(1, 4, 8, 8, device=device), kernel).sum()
        torch.autograd.grad(loss, kernel)[0].cpu()  # Kernels fail only once they are waited for.
    except (RuntimeError, AssertionError) as error:
        return "a trial there failed: " + str(error).partition("\n")[0]
    return None
