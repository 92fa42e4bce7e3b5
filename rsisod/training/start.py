"""The network that a run starts from, and how its model file will describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rsisod.errors import InputError
from rsisod.models.base import Network
from rsisod.models.factory import build_network, full_options
from rsisod.models.file import load_trained
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.paths import StrPath
from rsisod.training.config import Config

_DEFAULT_WINDOW = 288
_DETECTION = {"overlap": 0.25, "scales": (1, 2), "fusion": "mean", "min_score": 0.9}


def starting_point(
    config: Config, trained: StrPath | None, *, download: bool
) -> tuple[Network, ModelInfo]:
    """Build a new network, or load the one to go on from.

    Args:
        config: The recipe.
        trained: The model to go on from, if any.
        download: Whether ImageNet weights are needed; a checkpoint replaces them.
    """
    if trained is None:
        network, info = _new_network(config, download)
    else:
        network, info = load_trained(trained)
        # A run's ONNX file has a fixed size, and its two files must give one result.
        info = replace(info, provenance=_inherited(info), fits_windows=False)
        info = info.with_window(config.window)
    for size in (info.window, *config.augmentation.sizes):
        if size % network.size_multiple:
            raise InputError(f"config: size {size} must be a multiple of {network.size_multiple}")
    if len(info.channels) == 1:
        info = info.with_defaults(_DETECTION)
    if config.channels:
        had = {(channel.name, channel.kind): channel for channel in info.channels}
        channels = [had.get(key) or Channel(*key) for key in config.channels.items()]
        network, info = with_channels(network, info, channels)
    return network, info


def with_channels(
    network: Network, info: ModelInfo, channels: Sequence[Channel]
) -> tuple[Network, ModelInfo]:
    """Return the network with other output channels.

    A channel keeps the weights of the one with its name. A new class starts from the saliency
    channel's, and any other channel starts by marking nothing.
    """
    names = [channel.name for channel in info.channels]
    if [channel.name for channel in channels] == names:
        return network, replace(info, channels=tuple(channels))
    assert info.architecture is not None
    options = {**info.options, "out_channels": len(channels)}
    changed = build_network(info.architecture, False, options)
    _copy_weights(network, info.channels, changed, channels)
    return changed, replace(info, options=options, channels=tuple(channels))


def with_detection(info: ModelInfo, detection: Mapping[str, Any], network: Network) -> ModelInfo:
    """Apply a recipe's `detection` section, whose `window` may differ from that of training."""
    defaults = dict(detection)
    window = defaults.pop("window", None)
    if window is not None and not (isinstance(window, int) and window % network.size_multiple == 0):
        raise InputError(f"config detection.window must be a multiple of {network.size_multiple}")
    return info.with_window(window).with_defaults(defaults)


def keep_statistics(network: Network) -> None:
    """Let the backbone's batch norms train with the means and variances that they have.

    On a little uniform imagery some variances shrink to nearly nothing. Other ground is then
    amplified from layer to layer, until a whole empty window comes out as an object.
    """
    for backbone in network.backbones():
        for module in backbone.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()


def _new_network(config: Config, download: bool) -> tuple[Network, ModelInfo]:
    channels = tuple(Channel(*key) for key in config.channels.items()) or (Channel(),)
    options = full_options(config.model, config.network)
    if len(channels) != options.get("out_channels", 1):
        options = {**options, "out_channels": len(channels)}
    imagenet = config.pretrained and not config.start
    network = build_network(config.model, imagenet and download, options)
    provenance = {"start": "ImageNet backbone" if imagenet else "random weights"}
    if config.start and config.pretrained:
        parent, parent_info = load_trained(config.start)
        _copy_weights(parent, parent_info.channels, network, channels)
        provenance = _inherited(parent_info)
    return network, ModelInfo(
        architecture=config.model,
        options=options,
        channels=channels,
        window=config.window or _DEFAULT_WINDOW,
        overlap=0,
        provenance=provenance,
    ).with_defaults(_DETECTION)


def _inherited(parent: ModelInfo) -> dict[str, Any]:
    """Return what a model's provenance takes from the model that it starts from."""
    start = f"a model trained on {parent.provenance.get('data', 'other data')}"
    return {"start": start, "sources": parent.provenance.get("sources", [])}


@torch.no_grad()
def _copy_weights(
    source: Network, had: Sequence[Channel], target: Network, wanted: Sequence[Channel]
) -> None:
    """Copy each layer that has the same name and shape, and the output layers by channel."""
    layers = dict(source.named_modules())
    names = [channel.name for channel in had]
    saliency = next((index for index, c in enumerate(had) if c.kind == "saliency"), None)
    for name, layer in target.named_modules():
        if name not in layers:
            continue
        old, new = _own_tensors(layers[name]), _own_tensors(layer)
        if layer not in target.output_layers():
            if {k: v.shape for k, v in old.items()} == {k: v.shape for k, v in new.items()}:
                for key, tensor in new.items():
                    tensor.copy_(old[key])
        elif old["weight"].shape[1:] == new["weight"].shape[1:]:
            for index, channel in enumerate(wanted):
                fallback = None if channel.kind == "contact" else saliency
                origin = names.index(channel.name) if channel.name in names else fallback
                for key, tensor in new.items():
                    rows = tensor.chunk(len(wanted))[index]
                    if origin is not None:
                        rows.copy_(old[key].chunk(len(had))[origin])
                    else:
                        rows.fill_(-3.0 if key == "bias" else 0.0)


def _own_tensors(layer: nn.Module) -> dict[str, Tensor]:
    return dict([*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)])
