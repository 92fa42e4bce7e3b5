"""MSCAN-b, the encoder of SegNeXt (Guo et al., 2022), which timm lacks.

The layers are named as in the public checkpoints.
"""

import os
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any

import torch
from timm.layers.drop import DropPath
from timm.layers.norm import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.errors import ModelError

CHANNELS = (64, 128, 320, 512)
DEPTHS = (3, 3, 12, 3)
MLP_RATIOS = (8, 8, 4, 4)
STRIP_LENGTHS = (7, 11, 21)
MAX_DROP_PATH = 0.1

WEIGHTS_URL = (
    "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segnext/"
    "mscan_b_20230227-3ab7d230.pth"
)


def _depthwise(channels: int, height: int, width: int) -> nn.Conv2d:
    padding = height // 2, width // 2
    return nn.Conv2d(channels, channels, (height, width), padding=padding, groups=channels)


def _halving(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)


class Gate(nn.Module):
    """Multiply the input by a map drawn from its surroundings at four scales."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv0 = _depthwise(channels, 5, 5)
        for branch, length in enumerate(STRIP_LENGTHS):
            self.add_module(f"conv{branch}_1", _depthwise(channels, 1, length))
            self.add_module(f"conv{branch}_2", _depthwise(channels, length, 1))
        self.conv3 = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = local = self.conv0(x)
        for branch in range(len(STRIP_LENGTHS)):
            across, down = (self.get_submodule(f"conv{branch}_{i}") for i in (1, 2))
            context = context + down(across(local))
        gated: Tensor = x * self.conv3(context)
        return gated


class Attention(nn.Module):
    """The gate between two projections, with a residual of its own inside the block's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.proj_1 = nn.Conv2d(channels, channels, 1)
        self.spatial_gating_unit = Gate(channels)
        self.proj_2 = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        attended: Tensor = x + self.proj_2(self.spatial_gating_unit(F.gelu(self.proj_1(x))))
        return attended


class Block(nn.Module):
    """Attention, then an MLP, each as a residual with a learned scale per channel."""

    def __init__(self, channels: int, mlp_ratio: int, drop_path: float) -> None:
        super().__init__()
        hidden = channels * mlp_ratio
        self.norm1 = nn.BatchNorm2d(channels)
        self.attn = Attention(channels)
        self.norm2 = nn.BatchNorm2d(channels)
        self.mlp = _named(
            fc1=nn.Conv2d(channels, hidden, 1),
            dwconv=_depthwise(hidden, 3, 3),
            act=nn.GELU(),
            fc2=nn.Conv2d(hidden, channels, 1),
        )
        self.layer_scale_1 = nn.Parameter(torch.full((channels,), 0.01))
        self.layer_scale_2 = nn.Parameter(torch.full((channels,), 0.01))
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        attended = self.layer_scale_1[:, None, None] * self.attn(self.norm1(x))
        x = x + self.drop_path(attended)
        mixed = self.layer_scale_2[:, None, None] * self.mlp(self.norm2(x))
        out: Tensor = x + self.drop_path(mixed)
        return out


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _entry(stage: int) -> nn.Module:
    channels = CHANNELS[stage]
    if stage > 0:
        return _named(proj=_halving(CHANNELS[stage - 1], channels), norm=nn.BatchNorm2d(channels))
    half = channels // 2
    first = _halving(3, half), nn.BatchNorm2d(half), nn.GELU()
    return _named(proj=nn.Sequential(*first, _halving(half, channels), nn.BatchNorm2d(channels)))


class MSCAN(nn.Module):
    """MSCAN-b without a classifier. Its public weights expect ImageNet's normalisation.

    Attributes:
        channels: Of the four maps, whose strides are 4, 8, 16 and 32.
    """

    channels = CHANNELS

    def __init__(self) -> None:
        super().__init__()
        rates = iter(torch.linspace(0, MAX_DROP_PATH, sum(DEPTHS), device="cpu").tolist())
        for stage, channels in enumerate(CHANNELS):
            blocks = (Block(channels, MLP_RATIOS[stage], next(rates)) for _ in range(DEPTHS[stage]))
            self.add_module(f"patch_embed{stage + 1}", _entry(stage))
            self.add_module(f"block{stage + 1}", nn.Sequential(*blocks))
            self.add_module(f"norm{stage + 1}", LayerNorm2d(channels, eps=1e-5))

    def forward(self, x: Tensor) -> list[Tensor]:
        """Return the four stages' maps, finest first."""
        maps = []
        for stage in range(1, len(CHANNELS) + 1):
            for part in ("patch_embed", "block", "norm"):
                x = self.get_submodule(f"{part}{stage}")(x)
            maps.append(x)
        return maps


def mscan_b(pretrained: bool) -> MSCAN:
    """Build MSCAN-b, with ImageNet weights from torch's cache or the web if `pretrained`.

    Raises:
        ModelError: The weights cannot be downloaded or read.
    """
    module = MSCAN()
    if pretrained:
        load_mscan_weights(module, _cached_weights())
    return module


def load_mscan_weights(module: MSCAN, path: str | os.PathLike[str]) -> None:
    """Load a checkpoint of SegNeXt's authors or of OpenMMLab, running no code from it.

    Raises:
        ModelError: The file cannot be read, or holds other weights. `module` is then unchanged.
    """
    remedy = f"replace it with {WEIGHTS_URL}"
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, LookupError, pickle.UnpicklingError) as error:
        raise ModelError(f"{path} cannot be read as plain PyTorch weights: {remedy}") from error
    state = _backbone_state(checkpoint) if isinstance(checkpoint, Mapping) else {}
    expected = {key: value.shape for key, value in module.state_dict().items()}
    found = {key: getattr(value, "shape", None) for key, value in state.items()}
    if wrong := sorted({key for key, _ in expected.items() ^ found.items()}):
        raise ModelError(
            f"{path} does not hold MSCAN-b's weights ({len(wrong)} differ, such as {wrong[0]}): "
            f"{remedy}"
        )
    module.load_state_dict(state)


def _backbone_state(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key.removeprefix("backbone.").replace("dwconv.dwconv", "dwconv"): value
        for key, value in checkpoint.get("state_dict", checkpoint).items()
        if not key.startswith("head.")
    }


def _cached_weights() -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", WEIGHTS_URL.rpartition("/")[2])
    if not path.is_file():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # The name ends with the start of the file's SHA-256.
            digest = path.stem.rpartition("-")[2]
            torch.hub.download_url_to_file(WEIGHTS_URL, str(path), digest, progress=False)
        except (OSError, RuntimeError, HTTPException) as error:
            raise ModelError(
                f"MSCAN-b's ImageNet weights cannot be downloaded ({error}): "
                f"save {WEIGHTS_URL} as {path}"
            ) from error
    return path
