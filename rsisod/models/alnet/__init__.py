"""ALNet, the alignment integration network; docs/alnet.md describes it."""

from rsisod.models.alnet.network import ALNet

__all__ = ["ALNet"]
