"""The named variants of each network."""

from typing import Any, get_type_hints

from pydantic import PositiveInt, TypeAdapter, ValidationError

from rsisod.errors import ModelError, needs_extra
from rsisod.models.alnet import ALNet
from rsisod.models.base import Network
from rsisod.models.fipgnet import FIPGNet
from rsisod.models.locate import MODEL_NAMES

_RESNET = "resnet18.a1_in1k"
_SWIN_B = "swin_base_patch4_window7_224.ms_in22k"
_SWIN_T = "swin_tiny_patch4_window7_224.ms_in1k"
_MOBILENET = "mobilenetv3_large_100.ra_in1k"
_LITE = {"backbone": _MOBILENET, "width": 32, "alignment": "flow", "refine": True}
_WIDER = {**_LITE, "width": 48, "attention": "none"}

VARIANTS: dict[str, tuple[type[Network], dict[str, Any]]] = {
    "alnet-lite": (ALNet, _LITE),
    "alnet-objects": (ALNet, {**_WIDER, "out_channels": 8}),
    "alnet-outline": (ALNet, {**_WIDER, "position": True, "out_channels": 2}),
    "alnet-r": (ALNet, {"backbone": "resnet50.a1_in1k", "width": 256}),
    "alnet-v": (ALNet, {"backbone": "vgg16.tv_in1k", "width": 128}),
    "alnet-ms": (ALNet, {"backbone": "mscan_b", "width": 128}),
    "fipgnet": (FIPGNet, {"cnn": _RESNET, "swin": _SWIN_B}),
    "fipgnet-lite": (FIPGNet, {"cnn": _RESNET, "swin": _SWIN_T}),
    "pgnet": (FIPGNet, {"cnn": _RESNET, "swin": _SWIN_B, "fia": False, "ccm": False}),
}


def full_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Add the variant's own options, so that a model file does not depend on today's variants."""
    return {**VARIANTS[name][1], **options} if name in VARIANTS else options


def build_network(name: str, pretrained: bool, options: dict[str, Any]) -> Network:
    """Build the network `name`; see `rsisod.models.create_model`."""
    if name.startswith("smp:"):
        with needs_extra("train", name):
            from rsisod.models.smp import SmpNetwork

        _check(name, options, types={"out_channels": PositiveInt})
        return SmpNetwork(name, pretrained, **options)
    if name not in VARIANTS:
        raise ModelError(
            f"there is no model {name!r}: choose {', '.join(MODEL_NAMES)} or smp:unet/resnet18"
        )
    network = VARIANTS[name][0]
    types = get_type_hints(network.__init__, include_extras=True)
    _check(name, options, {key: types[key] for key in types.keys() - {"pretrained", "return"}})
    return network(pretrained=pretrained, **full_options(name, options))


def _check(name: str, options: dict[str, Any], types: dict[str, Any]) -> None:
    for key, value in options.items():
        if key not in types:
            choices = ", ".join(sorted(types)) or "none"
            raise ModelError(f"{name} has no option {key!r}: it takes {choices}")
        try:
            TypeAdapter(types[key]).validate_python(value, strict=True)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].lower()
            raise ModelError(f"{key} of {name} cannot be {value!r}: {reason}") from error
