"""What FIPGNet adds to PGNet: the lateral maps become tokens, interact, and are corrected."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rsisod.models.base import resize_like
from rsisod.models.fipgnet.attention import GRID, TOKEN_WIDTH, to_map
from rsisod.models.fipgnet.ccm import CCM
from rsisod.models.fipgnet.saca import SACA


def pool_to_tokens(x: Tensor) -> Tensor:
    """Average NxCxHxW features adaptively to the token grid, as Nx196xC.

    This is `adaptive_avg_pool2d` as two matrix products. ONNX has no operator for it where a side
    is not a multiple of the grid's.
    """
    height, width = x.shape[-2:]
    rows = _pooling_matrix(height, x) @ x.permute(0, 2, 3, 1).flatten(2)
    return (_pooling_matrix(width, x) @ torch.unflatten(rows, 2, (width, -1))).flatten(1, 2)


def _pooling_matrix(size: int, like: Tensor) -> Tensor:
    cell = torch.arange(GRID, device=like.device)[:, None]
    pixel = torch.arange(size, device=like.device)
    overlaps = (((pixel + 1) * GRID > cell * size) & (pixel * GRID < (cell + 1) * size)).float()
    return (overlaps / overlaps.sum(1, keepdim=True)).to(like.dtype)


class Embedding(nn.Module):
    """A linear map to the token width, plus a learned vector for each position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Linear(channels, TOKEN_WIDTH)
        self.position = nn.Parameter(torch.zeros(GRID**2, TOKEN_WIDTH))

    def forward(self, pooled: Tensor) -> Tensor:
        tokens: Tensor = self.project(pooled) + self.position
        return tokens


class Reconstruction(nn.Module):
    """Add tokens back to the map that they came from. It adds nothing until it is trained."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(TOKEN_WIDTH, channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        correction = self.norm(self.project(to_map(tokens)))
        return x + resize_like(correction, x)


class Interaction(nn.Module):
    """FIA, CCM or both, on maps with the given channels."""

    def __init__(self, channels: Sequence[int], *, fia: bool, ccm: bool) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(Embedding(c) for c in channels)
        self.saca = SACA(len(channels)) if fia else None
        self.ccms = nn.ModuleList(CCM(c) for c in channels) if ccm else None
        self.reconstructions = nn.ModuleList(Reconstruction(c) for c in channels)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Return the corrected maps, in their own shapes."""
        pooled = [pool_to_tokens(x) for x in maps]
        tokens = [embed(p) for embed, p in zip(self.embeddings, pooled, strict=True)]
        if self.saca is not None:
            tokens = self.saca(tokens)
        if self.ccms is not None:
            tokens = [ccm(p, t) for ccm, p, t in zip(self.ccms, pooled, tokens, strict=True)]
        return [add(x, t) for add, x, t in zip(self.reconstructions, maps, tokens, strict=True)]
