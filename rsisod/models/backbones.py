"""ImageNet backbones, from timm or our own MSCAN."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import timm
from torch import nn

from rsisod.errors import ModelError
from rsisod.models.base import Normalize


class Backbone(NamedTuple):
    """A module that returns four feature maps, finest first, and what it needs and gives."""

    module: nn.Module
    channels: list[int]
    normalize: Normalize


@contextmanager
def downloading_weights(name: str) -> Iterator[None]:
    """Turn a failed download of the ImageNet weights `name` into an error with a remedy."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"the ImageNet weights of {name} cannot be downloaded ({type(error).__name__}): "
            "check the connection to huggingface.co, point HF_HOME at a cache that holds them, "
            "or set 'pretrained: false' in the config to start from random weights"
        ) from error


def timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    """Create a timm model; a wrong name or a failed download is a `ModelError`."""
    if not timm.is_model(name) or ("." in name and not timm.list_pretrained(name)):
        raise ModelError(f"timm has no backbone {name!r}: see timm.list_pretrained()")
    # timm warns about the classifier's weights, which a backbone leaves out on purpose.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    with downloading_weights(name):
        return timm.create_model(name, pretrained=pretrained, **options)


def create_backbone(name: str, pretrained: bool, drop_path: float = 0.0) -> Backbone:
    """Create `mscan_b`, or the last four stages of a convolutional timm model."""
    if drop_path and name.startswith(("mscan", "vgg")):
        raise ModelError(f"{name} takes no drop_path: set it to 0")
    if name == "mscan_b":
        from rsisod.models.mscan import mscan_b

        mscan = mscan_b(pretrained)
        return Backbone(mscan, list(mscan.channels), Normalize())
    # VGG's last map is only its fifth pooling, which ALNet leaves out.
    taps = (1, 2, 3, 4) if name.startswith("vgg") else (-4, -3, -2, -1)
    module = timm_model(
        name, pretrained, features_only=True, out_indices=taps, drop_path_rate=drop_path or None
    )
    strides = module.feature_info.reduction()
    if len(set(strides)) < 4 or getattr(module, "output_fmt", "NCHW") != "NCHW":
        raise ModelError(f"{name} gives no four convolutional stages: choose a CNN as the backbone")
    statistics = module.pretrained_cfg
    normalize = Normalize(statistics["mean"], statistics["std"])
    return Backbone(module, module.feature_info.channels(), normalize)
