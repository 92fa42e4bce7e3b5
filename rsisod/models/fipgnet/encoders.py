"""PGNet's Swin encoder, which sees the whole image at a low resolution."""

from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.errors import ModelError
from rsisod.models.backbones import timm_model

SWIN_SIZE = (224, 224)


class SwinEncoder(nn.Module):
    """The first three stages of a timm Swin transformer, tapped where PGNet taps them.

    timm's own feature outputs are other tensors: it merges patches at the start of a stage,
    and PGNet at the end.

    Attributes:
        channels: Of the four maps.
    """

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        if not name.startswith("swin_") or "_224" not in name:
            raise ModelError(
                f"{name} is not a Swin transformer for 224 pixels: "
                "give one such as swin_tiny_patch4_window7_224.ms_in1k"
            )
        # PGNet's stochastic depth suits the 24 blocks of Swin-B, and is too much for Swin-T's 12.
        swin = timm_model(name, pretrained, drop_path_rate=0.2 if "tiny" in name else 0.5)
        self.patch_embed = swin.patch_embed
        self.stage1, self.stage2, self.stage3 = (stage.blocks for stage in swin.layers[:3])
        self.merge1, self.merge2 = (stage.downsample for stage in swin.layers[1:3])
        self.channels: list[int] = [swin.embed_dim * factor for factor in (1, 2, 4, 4)]

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return S1 to S4, of sides 56, 28, 14 and 14, for a normalised image of any size."""
        s1 = self.patch_embed(F.interpolate(image, SWIN_SIZE, mode="bilinear"))
        s2 = self.merge1(self.stage1(s1))
        s3 = self.merge2(self.stage2(s2))
        s4 = self.stage3(s3)
        return [s.permute(0, 3, 1, 2) for s in (s1, s2, s3, s4)]
