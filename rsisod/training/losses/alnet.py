"""ALNet's loss: L_B + L_I + β·L_AW + λ·L_AX."""

from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from rsisod.training.losses.basic import bce, soft_iou

_DISC = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy * dy + dx * dx <= 4]


def boundary_label(target: Tensor) -> Tensor:
    """Mark the pixels within two of the other class; outside the image is background."""
    height, width = target.shape[-2:]
    padded = F.pad(target > 0.5, (2, 2, 2, 2))
    near = [padded[..., 2 + y :, 2 + x :][..., :height, :width] for y, x in _DISC]
    return (reduce(torch.logical_or, near) & ~reduce(torch.logical_and, near)).float()


def attention_weighted(logit: Tensor, boundary: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return L_AW: cross-entropy and IoU, weighted by the predicted boundary."""
    # With a gradient, the cheapest way down would be to move the attention off the errors.
    attention = boundary.detach().float().sigmoid() * weight
    return bce(logit, target, attention) + soft_iou(logit, target, attention)


def auxiliary(boundary: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return L_AX: cross-entropy of the boundary, its classes balanced over the batch."""
    label = boundary_label(target)
    known = weight.sum().clamp(min=1)
    share = (label * weight).sum() / known
    balance = label * (1 - share) + (1 - label) * share
    error = F.binary_cross_entropy_with_logits(boundary.float(), label, reduction="none")
    return (weight * balance * error).sum() / known


def alnet_loss(
    outputs: Mapping[str, Tensor],
    target: Tensor,
    weight: Tensor,
    beta: float = 1.0,
    lambda_: float = 20.0,
) -> Tensor:
    """Return the full loss, or L_B + L_I for a network that predicts no boundary."""
    logit = outputs["saliency"]
    loss = bce(logit, target, weight) + soft_iou(logit, target, weight)
    if (boundary := outputs.get("boundary")) is None:
        return loss
    return (
        loss
        + beta * attention_weighted(logit, boundary, target, weight)
        + lambda_ * auxiliary(boundary, target, weight)
    )
