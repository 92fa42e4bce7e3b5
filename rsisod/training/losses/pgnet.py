"""PGNet's loss, which FIPGNet shares."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from rsisod.training.losses.basic import bce, soft_iou

SIDE_WEIGHT = 1 / 8
EPSILON = 1e-6


def pgnet_loss(outputs: Mapping[str, Tensor], target: Tensor, weight: Tensor) -> Tensor:
    """Sum the saliency loss, the two side losses and the attention-guided loss.

    Args:
        outputs: From `FIPGNet.outputs`.
        target: The label, Nx1xHxW.
        weight: Each pixel's validity, Nx1xHxW.
    """
    sides = outputs["cnn"], outputs["swin"]
    small = _shrink(target, weight, sides[0].shape[-2:])
    return (
        _saliency_loss(outputs["saliency"], target, weight)
        + SIDE_WEIGHT * (_saliency_loss(sides[0], *small) + _saliency_loss(sides[1], *small))
        + attention_guided_loss(outputs["attention"], sides, *small)
    )


def attention_guided_loss(
    logit: Tensor, sides: tuple[Tensor, Tensor], target: Tensor, weight: Tensor
) -> Tensor:
    """Teach the grafting attention which pairs of tokens are both salient.

    A pair counts up to twice where the encoders' own predictions are wrong about it.

    Args:
        logit: One for each pair of tokens, Nx1x(hw)x(hw).
        sides: Each encoder's saliency logits, Nx1xhxw.
        target: The label, Nx1xhxw.
        weight: Each token's validity, Nx1xhxw.
    """
    truth, valid = _pairs(target), _pairs(weight)
    first, second = ((truth - _pairs(side.detach().float().sigmoid())).abs() for side in sides)
    errors = F.binary_cross_entropy_with_logits(logit.float(), truth, reduction="none")
    weighted = (1 + (first + second) / 2) * errors * valid
    return (weighted.sum((2, 3)) / valid.sum((2, 3)).clamp_min(EPSILON)).mean()


def _saliency_loss(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return bce(logit, target, weight) + soft_iou(logit, target, weight)


def _shrink(target: Tensor, weight: Tensor, size: torch.Size) -> tuple[Tensor, Tensor]:
    """Resize the label and its validity, so that no invalid pixel's label has a say."""
    weighted, weight = (
        F.interpolate(x.float(), size, mode="bilinear") for x in (target * weight, weight)
    )
    return weighted / weight.clamp_min(EPSILON), weight


def _pairs(x: Tensor) -> Tensor:
    # Not a matrix product, which autocast would lower to half precision.
    flat = x.flatten(2)
    return flat[..., :, None] * flat[..., None, :]
