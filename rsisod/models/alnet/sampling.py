"""Bilinear sampling of a feature map at predicted offsets."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F


def sample(source: Tensor, dy: Tensor, dx: Tensor, padding: str) -> Tensor:
    """Sample `source` at each pixel of an H×W grid over it, moved by K offsets.

    Args:
        source: N×C×h×w features.
        dy: N×K×H×W offsets in pixels of the grid.
        dx: Likewise.
        padding: What lies outside `source`: `zeros` or `border`.

    Returns:
        N×C×(K·H)×W samples.
    """
    height, width = dy.shape[-2:]
    # Half precision cannot place a sample to within a pixel on a large grid.
    rows = torch.arange(height, device=dy.device, dtype=torch.float32).view(-1, 1)
    cols = torch.arange(width, device=dx.device, dtype=torch.float32)
    y = ((rows + dy.float() + 0.5) / height).flatten(1, 2)
    x = ((cols + dx.float() + 0.5) / width).flatten(1, 2)
    if torch.onnx.is_in_onnx_export():
        return _gather(source, y, x, padding)
    # A NaN position makes grid_sample's backward pass write outside its array on a CPU.
    grid = 2 * torch.stack([x, y], dim=-1).nan_to_num(0, 0, 0) - 1
    return F.grid_sample(source.float(), grid, padding_mode=padding, align_corners=False)


def _gather(source: Tensor, y: Tensor, x: Tensor, padding: str) -> Tensor:
    """Sample at positions in 0..1 with four look-ups, which beat ONNX Runtime's GridSample."""
    count, channels, height, width = source.shape
    table = source.permute(0, 2, 3, 1).reshape(-1, channels)
    first = torch.arange(count).view(-1, 1, 1) * (height * width)
    rows, cols = list(_neighbours(y, height, padding)), list(_neighbours(x, width, padding))
    terms = [
        F.embedding(first + row * width + col, table) * (row_weight * col_weight).unsqueeze(-1)
        for row, row_weight in rows
        for col, col_weight in cols
    ]
    return sum(terms[1:], terms[0]).permute(0, 3, 1, 2)


def _neighbours(position: Tensor, size: int, padding: str) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the index and the weight of the pixel on each side of a position."""
    pixel = position * size - 0.5
    low = pixel.floor()
    for index, weight in ((low.long(), 1 - (pixel - low)), (low.long() + 1, pixel - low)):
        inside = index.clamp(min=0).minimum(torch.as_tensor(size - 1))
        yield inside, weight if padding == "border" else weight * (inside == index)
