"""Ways to bring a coarse feature map onto the grid of a finer one."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.base import resize_like


def _sample(source: Tensor, dy: Tensor, dx: Tensor, padding: str) -> Tensor:
    """Sample `source` at each pixel of an H×W grid over it, moved by K offsets.

    Args:
        source: N×C×h×w features.
        dy: N×K×H×W offsets in pixels of the grid; `dx` likewise.
        padding: What lies outside `source`, as in `grid_sample`.

    Returns:
        N×C×(K·H)×W samples.
    """
    height, width = dy.shape[-2:]
    # Half precision cannot place a sample to within a pixel on a large grid.
    rows = torch.arange(height, device=dy.device, dtype=torch.float32).view(-1, 1)
    cols = torch.arange(width, device=dx.device, dtype=torch.float32)
    y = (2 * (rows + dy.float()) + 1) / height - 1
    x = (2 * (cols + dx.float()) + 1) / width - 1
    grid = torch.stack([x, y], dim=-1).flatten(1, 2)
    return F.grid_sample(source.float(), grid, padding_mode=padding, align_corners=False)


def _offset_conv(inputs: int, outputs: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


class NoAlignment(nn.Module):
    """Plain bilinear upsampling."""

    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return resize_like(coarse, fine)


class FlowAlignment(nn.Module):
    """Upsampling in which each pixel moves by one predicted offset (Δy, Δx)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offsets = _offset_conv(2 * width, 2)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        flow = self.offsets(torch.cat([resize_like(coarse, fine), fine], dim=1))
        return _sample(coarse, flow[:, :1], flow[:, 1:], "border").to(fine.dtype)


class DeformableAlignment(nn.Module):
    """Upsampling followed by a modulated deformable 3×3 convolution.

    It is written with `grid_sample`, so that it exports to standard ONNX. The 27 predicted
    channels are (Δy, Δx) for each tap in row-major order, then the nine mask logits.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.offsets = _offset_conv(2 * width, 27)
        self.conv = nn.Conv2d(width, width, 3, bias=False)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        upsampled = resize_like(coarse, fine)
        predicted = self.offsets(torch.cat([upsampled, fine], dim=1)).float()
        taps = torch.arange(9, device=fine.device).view(1, 9, 1, 1)
        dy = predicted[:, 0:18:2] + (taps // 3 - 1)
        dx = predicted[:, 1:18:2] + (taps % 3 - 1)
        mask = predicted[:, 18:].sigmoid().flatten(1, 2).unsqueeze(1)
        samples = _sample(upsampled, dy, dx, "zeros") * mask
        kernel = self.conv.weight.flatten(1)[:, :, None, None]
        return F.conv2d(samples.reshape(-1, kernel.shape[1], *fine.shape[-2:]), kernel)


ALIGNMENTS = {"deformable": DeformableAlignment, "flow": FlowAlignment, "none": NoAlignment}
