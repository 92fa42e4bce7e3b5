"""Ways to bring a coarse feature map onto the grid of a finer one."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.alnet.sampling import sample
from rsisod.models.base import resize_like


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
        return sample(coarse, flow[:, :1], flow[:, 1:], "border").to(fine.dtype)


class DeformableAlignment(nn.Module):
    """Upsampling followed by a modulated deformable 3×3 convolution.

    It is written with plain sampling, so that it exports to standard ONNX. The 27 predicted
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
        samples = sample(upsampled, dy, dx, "zeros") * mask
        kernel = self.conv.weight.flatten(1)[:, :, None, None]
        return F.conv2d(samples.reshape(-1, kernel.shape[1], *fine.shape[-2:]), kernel)


ALIGNMENTS = {"deformable": DeformableAlignment, "flow": FlowAlignment, "none": NoAlignment}
