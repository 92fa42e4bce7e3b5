"""PGNet's cross-model grafting module (CMGM)."""

from typing import NamedTuple

from torch import Tensor, nn

from rsisod.models.fipgnet.attention import (
    attention_weights,
    join_heads,
    split_heads,
    to_map,
    to_tokens,
)
from rsisod.models.fipgnet.decoder import WIDTH, conv_block, logit_head, resize_aligned

HEADS = 8


class Graft(NamedTuple):
    """The grafted features, and what they were made from, all on the Swin map's grid."""

    features: Tensor
    cnn: Tensor
    swin: Tensor
    attention: Tensor


class Grafting(nn.Module):
    """Attention whose queries and values come from the CNN and whose keys come from Swin."""

    def __init__(self, cnn_channels: int, swin_channels: int) -> None:
        super().__init__()
        self.cnn = conv_block(cnn_channels)
        self.swin = conv_block(swin_channels)
        self.cnn_norm = nn.LayerNorm(WIDTH)
        self.swin_norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.refine = nn.Sequential(conv_block(WIDTH), conv_block(WIDTH))
        self.cnn_head = logit_head()
        self.swin_head = logit_head()
        self.attention_head = nn.Sequential(conv_block(HEADS, HEADS), logit_head(HEADS))

    def forward(self, cnn: Tensor, swin: Tensor) -> Graft:
        cnn, swin = self.cnn(resize_aligned(cnn, swin)), self.swin(swin)
        tokens = self.cnn_norm(to_tokens(cnn))
        query, value = (split_heads(linear(tokens), HEADS) for linear in (self.query, self.value))
        key = split_heads(self.key(self.swin_norm(to_tokens(swin))), HEADS)
        attention = attention_weights(query, key)
        grafted = cnn + to_map(self.project(join_heads(attention @ value)), swin.shape[-1])
        return Graft(grafted + self.refine(grafted), cnn, swin, attention)

    def side_logits(self, graft: Graft) -> dict[str, Tensor]:
        """Return what only the loss needs: each encoder's saliency, and a logit per token pair."""
        return {
            "cnn": self.cnn_head(graft.cnn),
            "swin": self.swin_head(graft.swin),
            "attention": self.attention_head(graft.attention + graft.attention.transpose(-1, -2)),
        }
