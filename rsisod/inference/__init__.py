"""From a scene's pixels to probabilities: windows, blending, scales, runtimes and execution."""

from typing import TYPE_CHECKING

from rsisod.inference.fusion import fuse
from rsisod.inference.runtimes import Runtime, load_runtime
from rsisod.lazy import lazy_attributes

if TYPE_CHECKING:
    from rsisod.inference.predictor import predict_region
    from rsisod.inference.runtimes.torch_runtime import TorchRuntime

__all__ = ["Runtime", "TorchRuntime", "fuse", "load_runtime", "predict_region"]

# The runtimes must import without the geo packages, and detection without torch.
__getattr__ = lazy_attributes(
    __name__, predict_region=".predictor", TorchRuntime=".runtimes.torch_runtime"
)
