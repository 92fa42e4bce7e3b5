"""The networks and their files. Importing this package loads no torch."""

from typing import TYPE_CHECKING, Any

from rsisod.errors import needs_extra

if TYPE_CHECKING:
    from rsisod.models.base import Network

__all__ = ["create_model"]


def create_model(name: str, pretrained: bool = False, **options: Any) -> "Network":
    """Build a network that maps RGB in 0..1 to saliency logits.

    Args:
        name: One of `MODEL_NAMES`, or `smp:ARCHITECTURE/ENCODER`.
        pretrained: Whether to load ImageNet weights into the backbone.
        **options: Arguments of the network's class that replace those of the named variant.

    Raises:
        ModelError: The name or an option is unknown, or the weights cannot be downloaded.
    """
    with needs_extra("train", "building a network"):
        from rsisod.models.factory import build_network

        return build_network(name, pretrained, options)
