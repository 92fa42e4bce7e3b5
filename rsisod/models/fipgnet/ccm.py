"""The channel agent cross attention module (CCM), which matches a level with its mixed tokens."""

import torch
from torch import Tensor, nn

from rsisod.models.fipgnet.attention import TOKEN_WIDTH, TokenConv, attention_weights, learned_bias

CHANNELS_PER_AGENT = 4
AGENTS = TOKEN_WIDTH // CHANNELS_PER_AGENT


class CCM(nn.Module):
    """Agent attention in which each channel is a token, and agents are means of channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, TOKEN_WIDTH)
        self.norm = nn.LayerNorm(TOKEN_WIDTH)
        self.mixed_norm = nn.LayerNorm(TOKEN_WIDTH)
        self.query = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.key = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.value = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.gather_bias = learned_bias(AGENTS, TOKEN_WIDTH)
        self.broadcast_bias = learned_bias(TOKEN_WIDTH, AGENTS)
        self.local = TokenConv()
        self.project = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)

    def forward(self, pooled: Tensor, mixed: Tensor) -> Tensor:
        """Return Nx196x128 tokens.

        Args:
            pooled: The level's features on the token grid, Nx196xC.
            mixed: The level's tokens from SACA, Nx196x128.
        """
        tokens, mixed = self.embed(pooled), self.mixed_norm(mixed)
        query = self.query(self.norm(tokens)).transpose(1, 2)
        key, value = self.key(mixed).transpose(1, 2), self.value(mixed)
        gathered = attention_weights(_agents(query), key, self.gather_bias) @ value.transpose(1, 2)
        attended = attention_weights(query, _agents(key), self.broadcast_bias) @ gathered
        matched: Tensor = tokens + self.project(attended.transpose(1, 2) + self.local(value))
        return matched


def _agents(channels: Tensor) -> Tensor:
    return torch.unflatten(channels, 1, (AGENTS, CHANNELS_PER_AGENT)).mean(2)
