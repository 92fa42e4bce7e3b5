"""ALNet, the alignment integration network. docs/alnet.md says what is the paper's and what ours."""

from rsisod.models.alnet.network import ALNet

__all__ = ["ALNet"]
