"""The networks and their files. Importing this package loads no torch."""

from typing import TYPE_CHECKING, Any

from rsisod.errors import needs_extra
from rsisod.paths import StrPath

if TYPE_CHECKING:
    from rsisod.models.base import Network

__all__ = ["create_model", "load_model"]


def create_model(name: str, pretrained: bool = False, **options: Any) -> "Network":
    """Build a network that maps RGB in 0..1 to logits, N×C×H×W.

    Args:
        name: One of `MODEL_NAMES`, or `smp:ARCHITECTURE/ENCODER`.
        pretrained: Whether to load ImageNet weights into the backbone. For a trained model,
            use `load_model`.
        **options: Arguments of the network's class that replace those of the named variant.

    Raises:
        ModelError: The name or an option is unknown, or the weights cannot be downloaded.

    Example:
        >>> create_model("alnet-lite", out_channels=3)(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2, 3, 64, 64])
    """
    with needs_extra("train", "building a network"):
        from rsisod.models.factory import build_network

        return build_network(name, pretrained, options)


def load_model(name: StrPath) -> "Network":
    """Load a trained network in evaluation mode, in float32 on the CPU.

    Its `info` names its channels, and gives `Detector(model=network)` the model's own defaults.

    Args:
        name: A bundled model's name, a run's folder, or a model file that rsisod wrote.

    Raises:
        ModelError: There is no such model, or its file is damaged or from elsewhere.

    Example:
        >>> load_model("alnet-lite")(torch.rand(1, 3, 64, 64)).sigmoid().shape
        torch.Size([1, 1, 64, 64])
    """
    with needs_extra("train", "loading a network"):
        from rsisod.models.file import load_trained

        return load_trained(name)[0]
