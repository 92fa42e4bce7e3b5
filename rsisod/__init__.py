"""Find what stands out in aerial and satellite imagery, as georeferenced polygons."""

import os
from typing import TYPE_CHECKING

from rsisod import datasets, models
from rsisod._version import __version__
from rsisod.errors import InputError, RsisodError
from rsisod.lazy import lazy_attributes
from rsisod.progress import Reporter

# ONNX Runtime reads this as it loads, and would otherwise store a device id and report its use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# With PROJ's network on and its server out of reach, GDAL reads a warped VRT as zeros.
os.environ["PROJ_NETWORK"] = "OFF"

if TYPE_CHECKING:
    from rsisod.api import detect, vectorize
    from rsisod.detector import Detector
    from rsisod.evaluation import evaluate
    from rsisod.interactive.outlining import outline
    from rsisod.plotting import plot
    from rsisod.training import train
else:
    __getattr__ = lazy_attributes(
        __name__,
        Detector=".detector",
        detect=".api",
        vectorize=".api",
        outline=".interactive.outlining",
        plot=".plotting",
        train=".training",
        evaluate=".evaluation",
    )

__all__ = [
    "Detector",
    "InputError",
    "Reporter",
    "RsisodError",
    "__version__",
    "datasets",
    "detect",
    "evaluate",
    "models",
    "outline",
    "plot",
    "train",
    "vectorize",
]


def __dir__() -> list[str]:
    return __all__
