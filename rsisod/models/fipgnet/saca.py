"""Spatial agent cross attention (SACA), by which the levels exchange information."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.fipgnet.attention import (
    GRID,
    TOKEN_WIDTH,
    TokenConv,
    attention_weights,
    join_heads,
    learned_bias,
    split_heads,
    to_map,
    to_tokens,
)

HEADS = 4
AGENT_GRID = GRID // 2
MLP_WIDTH = 4 * TOKEN_WIDTH


class AgentBias(nn.Module):
    """A bias for each head, agent and token: one by position plus one by pair of levels."""

    def __init__(self, levels: int) -> None:
        super().__init__()
        agents = AGENT_GRID**2
        self.table = learned_bias(HEADS, agents, AGENT_GRID, AGENT_GRID)
        self.rows = learned_bias(HEADS, agents, GRID, 1)
        self.columns = learned_bias(HEADS, agents, 1, GRID)
        self.level_pairs = learned_bias(HEADS, levels, levels)

    def forward(self) -> Tensor:
        """Return heads x all levels' agents x all levels' tokens."""
        table = F.interpolate(self.table, (GRID, GRID), mode="bilinear")
        position = (table + self.rows + self.columns).flatten(2)
        bias = position[:, None, :, None, :] + self.level_pairs[:, :, None, :, None]
        return bias.flatten(3).flatten(1, 2)


class SacaLevel(nn.Module):
    """The weights that belong to one level."""

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(TOKEN_WIDTH), nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH))
        self.local = TokenConv()
        self.project = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(TOKEN_WIDTH),
            nn.Linear(TOKEN_WIDTH, MLP_WIDTH),
            nn.GELU(),
            nn.Linear(MLP_WIDTH, TOKEN_WIDTH),
        )

    def forward(self, tokens: Tensor, attended: Tensor, value: Tensor) -> Tensor:
        tokens = tokens + self.project(attended + self.local(value))
        mixed: Tensor = tokens + self.mlp(tokens)
        return mixed


class SACA(nn.Module):
    """Agents pooled from each level's queries gather from all tokens, then broadcast to them."""

    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(SacaLevel() for _ in range(levels))
        self.norm = nn.LayerNorm(TOKEN_WIDTH)
        self.key = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.value = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.gather_bias = AgentBias(levels)
        self.broadcast_bias = AgentBias(levels)

    def forward(self, tokens: Sequence[Tensor]) -> list[Tensor]:
        """Mix the levels' tokens, each Nx196x128, and return them in the same shape."""
        queries = [
            level.get_submodule("query")(e) for level, e in zip(self.levels, tokens, strict=True)
        ]
        joined = self.norm(torch.cat(list(tokens), dim=1))
        value = self.value(joined)
        attended = self._attend(queries, self.key(joined), value)
        parts = zip(tokens, *(torch.split(x, GRID**2, 1) for x in (attended, value)), strict=True)
        return [level(*part) for level, part in zip(self.levels, parts, strict=True)]

    def _attend(self, queries: list[Tensor], key: Tensor, value: Tensor) -> Tensor:
        pooled = [to_tokens(F.avg_pool2d(to_map(query), 2)) for query in queries]
        query, agents, key, value = (
            split_heads(x, HEADS) for x in (torch.cat(queries, 1), torch.cat(pooled, 1), key, value)
        )
        gathered = attention_weights(agents, key, self.gather_bias()) @ value
        broadcast = attention_weights(query, agents, self.broadcast_bias().transpose(1, 2))
        return join_heads(broadcast @ gathered)
