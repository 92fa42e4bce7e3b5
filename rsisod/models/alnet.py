"""ALNet, the alignment integration network.

From "Alignment Integration Network for Salient Object Detection and Its Application for Optical
Remote Sensing Images". docs/alnet.md separates what the paper states from what we chose.

In order: sampling at offsets, the alignments, strip attention, the two modules that sharpen
outlines, position, one decoder step, and the network.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.errors import ModelError
from rsisod.models import onnx_forms
from rsisod.models.backbones import create_backbone
from rsisod.models.base import Network, conv_bn_relu, resize_like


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
    # On Apple's GPU, many versions of torch lack grid_sample's border padding or its gradient.
    if torch.onnx.is_in_onnx_export() or source.is_mps:
        return _gather(source, dy.float(), dx.float(), padding)
    height, width = dy.shape[-2:]
    # Half precision cannot place a sample to within a pixel on a large grid.
    rows = torch.arange(height, device=dy.device, dtype=torch.float32).view(-1, 1)
    cols = torch.arange(width, device=dx.device, dtype=torch.float32)
    y = ((rows + dy.float() + 0.5) / height).flatten(1, 2)
    x = ((cols + dx.float() + 0.5) / width).flatten(1, 2)
    # A NaN position makes grid_sample's backward pass write outside its array on a CPU.
    grid = 2 * torch.stack([x, y], dim=-1).nan_to_num(0, 0, 0) - 1
    return F.grid_sample(source.float(), grid, padding_mode=padding, align_corners=False)


def _gather(source: Tensor, dy: Tensor, dx: Tensor, padding: str) -> Tensor:
    """Do the same with four look-ups, which beat ONNX Runtime's GridSample."""
    count, channels, height, width = source.shape
    table = source.permute(0, 2, 3, 1).reshape(-1, channels)
    first = torch.arange(count, device=source.device).view(-1, 1, 1) * (height * width)
    rows, cols = list(_neighbours(dy, 2, height, padding)), list(_neighbours(dx, 3, width, padding))
    terms = [
        F.embedding(first + row * width + col, table) * (row_weight * col_weight).unsqueeze(-1)
        for row, row_weight in rows
        for col, col_weight in cols
    ]
    return sum(terms[1:], terms[0]).permute(0, 3, 1, 2)


def _neighbours(
    offset: Tensor, axis: int, size: int, padding: str
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the index and the weight of the source's pixel on each side of a moved position."""
    count = offset.shape[axis]
    centres = torch.arange(count, device=offset.device).view(-1, *[1] * (3 - axis))
    home = (centres + 0.5) * size / count - 0.5
    # Whole pixels stay integers, so that bfloat16 holds only a small remainder.
    rest = home - home.floor() + offset * (size / count)
    low = (home.floor().long() + rest.floor().long()).flatten(1, 2)
    fraction = (rest - rest.floor()).flatten(1, 2)
    for index, weight in ((low, 1 - fraction), (low + 1, fraction)):
        inside = index.clamp(min=0).minimum(torch.as_tensor(size - 1))
        yield inside, weight if padding == "border" else weight * (inside == index)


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
        if torch.onnx.is_in_onnx_export():
            flow = onnx_forms.narrow_conv(self.offsets, coarse, fine)
        else:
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


# For each kind, the axes that keys and values are averaged over; None keeps every pixel.
ATTENTIONS: dict[str, tuple[int | None, ...]] = {
    "vertical": (2,),
    "horizontal": (3,),
    "both": (2, 3),
    "non-local": (None,),
    "none": (),
}


class StripAttention(nn.Module):
    """Adds to each pixel what it gathers from the means of the map's columns or rows."""

    def __init__(self, width: int, kind: str = "vertical") -> None:
        super().__init__()
        self.axes = ATTENTIONS[kind]
        self.query = conv_bn_relu(width, max(width // 8, 1), 1)
        self.key = conv_bn_relu(width, max(width // 8, 1), 1)
        self.value = conv_bn_relu(width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        query = self.query(features).flatten(2)
        key, value = self.key(features), self.value(features)
        for axis in self.axes:
            keys, values = (x.flatten(2) if axis is None else x.mean(axis) for x in (key, value))
            # The logits are unscaled and non-negative, so they can overflow half precision.
            with torch.autocast(features.device.type, enabled=False):
                weights = (query.float().transpose(1, 2) @ keys.float()).softmax(dim=-1)
            gathered = values @ weights.to(values.dtype).transpose(1, 2)
            features = features + gathered.reshape(features.shape)
        return features


class BoundaryEnhancement(nn.Module):
    """Learns boundary features and merges them into the decoder's (BEM)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.guidance = conv_bn_relu(width, half, 1)
        self.boundary = nn.Sequential(
            nn.Conv2d(half, 1, 3, padding=1, bias=False), nn.BatchNorm2d(1)
        )
        self.merge = conv_bn_relu(width + half, width, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the enhanced features and the boundary logits."""
        guidance = self.guidance(features)
        return self.merge(torch.cat([features, guidance], dim=1)), self.boundary(guidance)


class Refinement(nn.Module):
    """Predicts a correction for every pixel's logit from the image at stride 2."""

    def __init__(self, width: int, out_channels: int = 1, detail: int = 16) -> None:
        super().__init__()
        self.stem = conv_bn_relu(3, detail, 3, stride=2)
        self.reduce = conv_bn_relu(width, detail, 1)
        self.merge = conv_bn_relu(detail, detail, 3)
        self.correct = nn.Conv2d(detail, 4 * out_channels, 3, padding=1)
        for parameter in self.correct.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, image: Tensor, logits: Tensor) -> Tensor:
        """Return the coarse `logits` at the image's size, corrected."""
        detail = self.stem(image)
        phases = self.correct(self.merge(detail + resize_like(self.reduce(features), detail)))
        if torch.onnx.is_in_onnx_export() and 4 * logits.shape[-1] == image.shape[-1]:
            count = self.correct.out_channels // 4
            return onnx_forms.shuffle(onnx_forms.enlarged_phases(logits, count) + phases, count)
        return resize_like(logits, image) + F.pixel_shuffle(phases, 2)


class Position(nn.Module):
    """Adds a learnt vector for each row and each column, stretched to the size of the map."""

    _STEPS = 32
    _GAIN = 5  # An optimiser moves each weight by about its rate, and these must reach about one.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(1, width, self._STEPS, 1))
        self.cols = nn.Parameter(torch.zeros(1, width, 1, self._STEPS))

    def forward(self, features: Tensor) -> Tensor:
        pattern = resize_like(self._GAIN * (self.rows + self.cols), features)
        return features + pattern.to(features.dtype)


class Integration(nn.Module):
    """One decoder step: align the coarser result, add this level's features, attend."""

    def __init__(self, width: int, alignment: str, attention: str) -> None:
        super().__init__()
        self.align = ALIGNMENTS[alignment](width)
        self.merge = conv_bn_relu(width, width, 3)
        self.attend = nn.Identity() if attention == "none" else StripAttention(width, attention)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        integrated: Tensor = self.attend(self.merge(self.align(coarse, fine) + fine))
        return integrated


class ALNet(Network):
    """The alignment integration network.

    Args:
        backbone: `mscan_b`, or the name of a convolutional timm model.
        width: Channels in the decoder.
        pretrained: Whether to load the backbone's ImageNet weights.
        alignment: `deformable`, `flow` or `none`.
        attention: `vertical`, `horizontal`, `both`, `non-local` or `none`.
        attention_levels: The levels that attend, from 1 (finest) to 3.
        boundary: Whether to use the boundary enhancement module.
        refine: Whether to correct the logits at full resolution; the paper does not.
        position: Whether the decoder learns where in the window each pixel lies, as it must to
            outline the object in the middle; the paper does not.
        out_channels: How many maps it returns.
        drop_path: Stochastic depth of a timm backbone in training.

    Example:
        >>> network = ALNet(backbone="resnet18", width=32, out_channels=3)
        >>> network(torch.rand(2, 3, 64, 96)).shape
        torch.Size([2, 3, 64, 96])
    """

    def __init__(
        self,
        *,
        backbone: str,
        width: Annotated[int, Field(ge=2)],
        pretrained: bool = False,
        alignment: str = "deformable",
        attention: str = "vertical",
        attention_levels: Sequence[Literal[1, 2, 3]] = (2, 3),
        boundary: bool = True,
        refine: bool = False,
        position: bool = False,
        out_channels: Annotated[int, Field(ge=1)] = 1,
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        for option, value, choices in (
            ("alignment", alignment, ALIGNMENTS),
            ("attention", attention, ATTENTIONS),
        ):
            if value not in choices:
                raise ModelError(f"{option} cannot be {value!r}: choose {', '.join(choices)}")
        self.backbone, self.channels, self.normalize = create_backbone(
            backbone, pretrained, drop_path
        )
        top = nn.Sequential(
            conv_bn_relu(self.channels[3], 2 * width, 1), conv_bn_relu(2 * width, width, 3)
        )
        self.preprocess = nn.ModuleList(
            [*(conv_bn_relu(c, width, 1) for c in self.channels[:3]), top]
        )
        if position:
            for layer in self.preprocess:
                layer.add_module("position", Position(width))
        self.integrate = nn.ModuleList(
            Integration(width, alignment, attention if level in attention_levels else "none")
            for level in (1, 2, 3)
        )
        self.enhance = BoundaryEnhancement(width) if boundary else None
        self.head = nn.Conv2d(width, out_channels, 3, padding=1)
        # Objects cover about a twentieth of an image; starting there spares the first steps.
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]
        self.refine = Refinement(width, out_channels) if refine else None

    def forward(self, image: Tensor) -> Tensor:
        return self.outputs(image)["saliency"]

    def outputs(self, image: Tensor) -> dict[str, Tensor]:
        """Return the `saliency` (all channels') and `boundary` logits at the input's size.

        `stage3` and `stage4`, the backbone's two deepest maps, serve distillation.
        """
        image = self.normalize(image)
        stages = self.backbone(image)
        outputs = {"stage3": stages[2], "stage4": stages[3]}
        levels = [layer(stage) for layer, stage in zip(self.preprocess, stages, strict=True)]
        features = levels[3]
        for index in (2, 1, 0):
            features = self.integrate[index](features, levels[index])
        if self.enhance is not None:
            features, boundary = self.enhance(features)
            outputs["boundary"] = resize_like(boundary, image)
        logits = self.head(features)
        if self.refine is None:
            outputs["saliency"] = resize_like(logits, image)
        else:
            outputs["saliency"] = self.refine(features, image, logits)
        return outputs

    def output_layers(self) -> list[nn.Conv2d]:
        return [self.head, *([self.refine.correct] if self.refine else [])]

    def backbones(self) -> list[nn.Module]:
        return [self.backbone]
