"""What every network offers, and the layers that they share."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.metadata import IMAGENET_MEAN, IMAGENET_STD, ModelInfo


class Network(nn.Module):
    """Maps N×3×H×W RGB in 0..1 to N×C×H×W logits, one map for each output channel.

    Attributes:
        size_multiple: The input's sides must be multiples of this.
        info: Its channels and detection defaults, if it was loaded from a file.
    """

    size_multiple: int = 32
    info: ModelInfo | None = None

    def outputs(self, image: Tensor) -> dict[str, Tensor]:
        """Return the `saliency` logits, and whatever else the network's loss needs."""
        return {"saliency": self(image)}

    def output_layers(self) -> list[nn.Conv2d]:
        """Return the convolutions that have one run of filters for each output channel."""
        raise NotImplementedError

    def backbones(self) -> list[nn.Module]:
        """Return the modules that start from ImageNet weights."""
        raise NotImplementedError

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        """Yield the parameters that train at the backbone's reduced rate."""
        for backbone in self.backbones():
            yield from backbone.parameters()


class Normalize(nn.Module):
    """Standardises RGB in 0..1 with the statistics of a backbone's weights."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.std


def conv_bn_relu(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """Return a size-preserving convolution without bias, batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resize_like(source: Tensor, reference: Tensor) -> Tensor:
    """Resize bilinearly, with half-pixel centres, to the height and width of `reference`."""
    resized: Tensor = F.interpolate(source, size=reference.shape[-2:], mode="bilinear")
    return resized
