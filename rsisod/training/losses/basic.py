"""Cross-entropy and IoU over N×1×H×W maps."""

from torch import Tensor
from torch.nn import functional as F

_IMAGE = (1, 2, 3)
_EPSILON = 1e-6


def bce(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the weighted mean of the binary cross-entropy in each image, averaged."""
    error = F.binary_cross_entropy_with_logits(logit.float(), target, reduction="none")
    return ((weight * error).sum(_IMAGE) / (weight.sum(_IMAGE) + _EPSILON)).mean()


def soft_iou(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return one minus the weighted IoU of each image, averaged.

    One pixel is added to both sums, so that an empty label has a gradient.
    """
    probability = logit.float().sigmoid()
    intersection = (weight * probability * target).sum(_IMAGE)
    union = (weight * (probability + target)).sum(_IMAGE) - intersection
    return (1 - (intersection + 1) / (union + 1)).mean()
