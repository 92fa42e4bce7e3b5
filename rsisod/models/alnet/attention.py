"""The strip attention module (SAM) and the variants that the paper compares it with."""

import torch
from torch import Tensor, nn

from rsisod.models.base import conv_bn_relu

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
