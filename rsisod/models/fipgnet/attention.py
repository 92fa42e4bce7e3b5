"""What grafting, SACA and CCM share: token layouts and scaled dot-product attention."""

import torch
from torch import Tensor, nn

GRID = 14
TOKEN_WIDTH = 128


def to_tokens(x: Tensor) -> Tensor:
    """NxCxHxW to Nx(HW)xC."""
    return x.flatten(2).transpose(1, 2)


def to_map(tokens: Tensor, side: int = GRID) -> Tensor:
    """Nx(side²)xC to NxCxsidexside."""
    return torch.unflatten(tokens.transpose(1, 2), 2, (side, side))


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """NxLxC to NxheadsxLx(C/heads)."""
    return torch.unflatten(tokens, 2, (heads, -1)).transpose(1, 2)


def join_heads(tokens: Tensor) -> Tensor:
    """Undo `split_heads`."""
    return tokens.transpose(1, 2).flatten(2)


def attention_weights(query: Tensor, key: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return softmax(QKᵀ/√d + bias)."""
    # Scaling before the product keeps it in the range of float16.
    scores: Tensor = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    return (scores if bias is None else scores + bias).softmax(-1)


def learned_bias(*shape: int) -> nn.Parameter:
    """Return an attention bias with Agent Attention's initial values."""
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=0.02))


class TokenConv(nn.Conv2d):
    """DWC: a depthwise 3x3 convolution of tokens, laid out on their grid."""

    def __init__(self) -> None:
        super().__init__(TOKEN_WIDTH, TOKEN_WIDTH, 3, padding=1, groups=TOKEN_WIDTH)

    def forward(self, input: Tensor) -> Tensor:
        return to_tokens(super().forward(to_map(input)))
