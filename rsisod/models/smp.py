"""Any segmentation-models-pytorch architecture, as a baseline."""

from collections.abc import Iterator

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from rsisod.errors import ModelError
from rsisod.models.backbones import downloading_weights
from rsisod.models.base import Network, Normalize


class SmpNetwork(Network):
    """The network that `smp:ARCHITECTURE/ENCODER` names."""

    def __init__(self, name: str, pretrained: bool = False) -> None:
        super().__init__()
        architecture, _, encoder = name.removeprefix("smp:").partition("/")
        try:
            with downloading_weights(encoder):
                self.model = smp.create_model(
                    architecture, encoder, "imagenet" if pretrained else None, classes=1
                )
        except KeyError as error:
            raise ModelError(
                f"{name} is not an smp architecture and encoder: "
                "write it as in smp:unet/resnet18 or smp:fpn/tu-mobilenetv2_100"
            ) from error
        self.normalize = Normalize()

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.model(self.normalize(image))
        return logits

    def pretrained_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.model.encoder.parameters()
