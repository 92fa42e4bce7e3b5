"""torchgeo data sets: ORSSD, EORSSD, any folder of images and masks, and labelled scenes."""

from typing import TYPE_CHECKING

from rsisod.lazy import lazy_attributes

if TYPE_CHECKING:
    from rsisod.datasets.saliency import EORSSD, ORSSD, MaskFolder, SaliencyDataset, open_dataset

__all__ = ["EORSSD", "ORSSD", "MaskFolder", "SaliencyDataset", "open_dataset"]

# Finding and reading the files needs no torch, so the classes load on first use.
__getattr__ = lazy_attributes(__name__, **dict.fromkeys(__all__, ".saliency"))
