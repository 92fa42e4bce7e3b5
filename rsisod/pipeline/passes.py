"""How a model looks at a scene: on which grid, and in which passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.inference import grid
from rsisod.models.metadata import Band, Input, ModelInfo
from rsisod.options import ObjectOptions, ReadOptions
from rsisod.progress import Reporter
from rsisod.scene import Imagery, Scene, Source, open_scene
from rsisod.scene.block import coarsened
from rsisod.scene.extra_bands import colour_count, extra_bands, with_extra_bands
from rsisod.vector import Tracer

SMALLEST_SCENE = 64  # pixels; at a coarser scale, a finer pass sees the whole scene as well
MAX_ENLARGEMENT = 8  # of a side; beyond it, what a model learned to find is a few pixels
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
    return [finest, *(s for s in coarser if max(scene.width, scene.height) / s >= SMALLEST_SCENE)]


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


def pixels_of(passes: Sequence[Pass]) -> int:
    """Return the pixels of passes, each of which takes at least a window."""
    total = 0
    for each in passes:
        least = grid.FITTED_LEAST if each.info.fits_windows else each.info.window
        total += max(each.region.width, least) * max(each.region.height, least)
    return total


def open_for_model(
    source: Source, given: ReadOptions, info: ModelInfo, reporter: Reporter | None = None
) -> Scene:
    """Open a scene as the user says and, where the user says nothing, as the model expects."""
    trained = ReadOptions(**info.reading)
    options = given.over(trained)

    def adapt(own: float | None, dtype: str) -> ReadOptions:
        changes: dict[str, object] = {}
        black, white = trained.value_range or (0, 255)
        if dtype == "uint8" and not given.value_range and not (black >= 0 and 1 < white <= 255):
            # A range of other values would turn 8 bits black or white.
            changes["value_range"] = None
        if own and not given.resolution:
            changes["resolution"] = _resolution_for(info, own)
        return ReadOptions.pick(vars(options) | changes)

    try:
        scene = open_scene(source, options, reporter, adapt)
    except SceneError as error:
        if "--bands" in str(error) and (note := trained_reading(given, info)):
            raise SceneError(f"{error}. {note}") from None
        raise
    return _with_bands_of(info.input, scene)


def _with_bands_of(takes: Input, scene: Scene) -> Scene:
    """Add the bands that a model takes beside the colours, and refuse a scene that has others."""
    remedy = "give a scene with the same bands, or learn again on this one with --like"
    count, words = colour_count(scene), {1: "grey", 2: "in two colours", 3: "in colour"}
    if takes.grey not in (None, count == 1) or takes.lacks_blue not in (None, count == 2):
        own = words[1 if takes.grey else 2 if takes.lacks_blue else 3]
        raise SceneError(
            f"{scene.name} is {words[count]}, and the model's examples were {own}: {remedy}"
        )
    if not takes.extra:
        return scene
    dtype = scene.summary()["dtype"]
    has = [Band(number, name, dtype, None) for number, name in extra_bands(scene).items()]
    if len(has) != len(takes.extra) or not all(map(Band.matches, has, takes.extra)):
        raise SceneError(
            f"beside its colours, {scene.name} has {_listed(has)}, and the model takes "
            f"{_listed(takes.extra)}: {remedy}"
        )
    return with_extra_bands(scene, [band.range for band in takes.extra])


def _listed(bands: Sequence[Band]) -> str:
    if not bands:
        return "no band"
    names = ", ".join(band.name or f"number {band.number}" for band in bands)
    return f"{len(bands)} {bands[0].dtype} band{'s' * (len(bands) > 1)} ({names})"


def _resolution_for(info: ModelInfo, own: float) -> float | None:
    """Return the resolution at which the model sees a scene, or None for the scene's own."""
    if info.resolution and own > MAX_ENLARGEMENT * info.resolution:
        raise SceneError(
            f"its pixels are {own:.3g} m, over the limit of {MAX_ENLARGEMENT} times the "
            f"{info.resolution:.3g} m that the model was trained at: use a finer scene or another "
            "model, or give --resolution to run it anyway"
        )
    if info.finest_resolution and own < info.finest_resolution:
        return info.resolution or info.finest_resolution
    return info.resolution


def trained_reading(given: ReadOptions, info: ModelInfo) -> str | None:
    """Say which reading options the model brings and the user has not overridden, if any."""
    flags = [
        f"{declared.flag} {','.join(f'{value:g}' for value in info.reading[declared.name])}"
        for declared in given.declared()
        if info.reading.get(declared.name) and getattr(given, declared.name) is None
    ]
    if not flags:
        return None
    return f"The model was trained with {' '.join(flags)}, which applies unless you give another"
