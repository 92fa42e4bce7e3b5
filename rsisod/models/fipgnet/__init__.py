"""FIPGNet, and PGNet, which it extends. docs/fipgnet.md separates the papers from our choices."""

from rsisod.models.fipgnet.network import FIPGNet

__all__ = ["FIPGNet"]
