"""torchgeo data sets: ORSSD, EORSSD, any folder of images and masks, and labelled scenes."""

from typing import TYPE_CHECKING

from rsisod.lazy import lazy_attributes

if TYPE_CHECKING:
    from rsisod.datasets.ground import LabelledScene
    from rsisod.datasets.labels import open_labelled
    from rsisod.datasets.saliency import EORSSD, ORSSD, MaskFolder, SaliencyDataset
    from rsisod.datasets.samplers import BalancedSampler
else:
    # Finding and reading the files needs no torch, so the classes load on first use.
    __getattr__ = lazy_attributes(
        __name__,
        EORSSD=".saliency",
        ORSSD=".saliency",
        BalancedSampler=".samplers",
        LabelledScene=".ground",
        MaskFolder=".saliency",
        SaliencyDataset=".saliency",
        open_labelled=".labels",
    )

__all__ = [
    "EORSSD",
    "ORSSD",
    "BalancedSampler",
    "LabelledScene",
    "MaskFolder",
    "SaliencyDataset",
    "open_labelled",
]
