"""Forms of ALNet's layers that give the same values, and run faster on a CPU once exported."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.base import resize_like


def narrow_conv(conv: nn.Conv2d, coarse: Tensor, fine: Tensor) -> Tensor:
    """Apply a 3×3 `conv` with few outputs to `coarse`, enlarged, and `fine` side by side.

    A CPU computes 16 channels at a time, so a convolution to two is mostly waste. Here each tap
    of the kernel is a channel, which is then shifted.
    """
    count = conv.out_channels
    # A tenth, empty tap makes a number of channels that ONNX Runtime has fast kernels for.
    taps = F.pad(conv.weight.flatten(2), (0, 1)).transpose(1, 2).flatten(0, 1)
    above, own = torch.split(taps[:, :, None, None], conv.in_channels // 2, dim=1)
    terms = resize_like(F.conv2d(coarse, above), fine) + F.conv2d(fine, own)
    shifts = torch.eye(10, 9).repeat(count, 1).view(-1, 1, 3, 3)
    shifted = F.conv2d(terms, shifts, padding=1, groups=10 * count)
    return F.conv2d(shifted, _copies(count, 10).transpose(0, 1), conv.bias)


def enlarged_phases(maps: Tensor, channels: int) -> Tensor:
    """Return what `shuffle` turns into `maps` enlarged four times, bilinearly."""
    padded = F.conv2d(F.pad(maps, (1, 1, 1, 1), "replicate"), _copies(channels, 4))
    # On the doubled map, the first and the second of each pair of pixels have fixed weights.
    weights = torch.tensor([[0, 3, 4, 1, 0], [0, 1, 4, 3, 0]]) / 8
    kernels = (weights.view(2, 1, 5, 1) * weights.view(1, 2, 1, 5)).view(4, 1, 5, 5)
    doubled = F.interpolate(padded, scale_factor=2)
    return F.conv2d(doubled, kernels.repeat(channels, 1, 1, 1), groups=4 * channels)


def shuffle(phases: Tensor, channels: int) -> Tensor:
    """Do `pixel_shuffle` by 2, one axis at a time, which ONNX Runtime does five times as fast."""
    height, width = phases.shape[-2:]
    wide = phases.reshape(-1, 2, height * width).transpose(1, 2)
    tall = wide.reshape(-1, 2, height, 2 * width).transpose(1, 2)
    return tall.reshape(-1, channels, 2 * height, 2 * width)


def _copies(channels: int, times: int) -> Tensor:
    """Return the 1×1 kernel that repeats each channel."""
    return torch.eye(channels)[torch.arange(channels * times) // times, :, None, None]
