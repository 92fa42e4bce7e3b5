"""torchgeo data sets: ORSSD, EORSSD and any folder of images and masks.

The classes load on first use, so that finding and reading the files needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rsisod.datasets.saliency import EORSSD, ORSSD, MaskFolder, SaliencyDataset, open_dataset

__all__ = ["EORSSD", "ORSSD", "MaskFolder", "SaliencyDataset", "open_dataset"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("rsisod.datasets.saliency"), name)
