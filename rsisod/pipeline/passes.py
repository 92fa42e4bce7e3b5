"""The passes in which a model looks at a scene."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rasterio.windows import Window

from rsisod.inference import grid
from rsisod.models.metadata import ModelInfo
from rsisod.options import ObjectOptions
from rsisod.scene import Imagery, Scene
from rsisod.scene.block import coarsened
from rsisod.vector import Tracer

SMALLEST_SCENE = 64  # pixels; at a coarser scale, a finer pass sees the whole scene as well
CHANNELS_A_BLOCK = 4  # more make a block narrower, which bounds its memory


@dataclass(frozen=True)
class Pass:
    """One sweep of the model's windows, with all that decides its result but the weights.

    Attributes:
        scale: How many times coarser than the working grid its own grid is.
        imagery: The scene on that grid.
        region: The part of that grid to process.
        info: The model's windows, and the scales to fuse pixel by pixel within the pass.
        tracer: Turns its blocks into pieces.
        keep_probability: Whether its blocks are wanted as well.
    """

    scale: int
    imagery: Imagery
    region: Window
    info: ModelInfo
    tracer: Tracer
    keep_probability: bool

    def boxes(self, height: int) -> list[Window]:
        """Return the blocks that touch the AOI, in the order in which they run."""
        width = grid.BLOCK_WIDTH // math.ceil(len(self.tracer.indices) / CHANNELS_A_BLOCK)
        boxes = grid.split_region(self.region, max(width, 1), height)
        return [box for box in boxes if self.imagery.touches(box)]


def pass_scales(scene: Scene, info: ModelInfo) -> list[int]:
    """Return the scale of each pass over a scene."""
    if info.fusion != "objects":
        return [1]
    finest, *coarser = info.scales
    most = max(scene.width, scene.height) / SMALLEST_SCENE
    if info.coarsest_resolution and scene.georef.resolution:
        most = min(most, info.coarsest_resolution / scene.georef.resolution)
    return [finest, *(scale for scale in coarser if scale <= most)]


def plan_passes(
    scene: Scene, region: Window, info: ModelInfo, options: ObjectOptions, keep_probability: bool
) -> list[Pass]:
    """Return one pass for each scale whose objects are merged, or one that fuses all scales."""
    scales = pass_scales(scene, info)
    if info.fusion == "objects":
        info = replace(info, scales=(1,))
    tracers = {scale: Tracer.of_pass(info.channels, options, scale, scales) for scale in scales}
    return [
        Pass(
            scale, scene.coarsened(scale), coarsened(region, scale), info, tracer, keep_probability
        )
        for scale, tracer in tracers.items()
        if any(info.channels[index].class_name for index in tracer.indices)
    ]


def workload(passes: Sequence[Pass]) -> int:
    """Return the pixels of passes, each of which takes at least a window."""
    total = 0
    for each in passes:
        least = grid.FITTED_LEAST if each.info.fits_windows else each.info.window
        total += max(each.region.width, least) * max(each.region.height, least)
    return total
