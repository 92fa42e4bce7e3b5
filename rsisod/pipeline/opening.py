"""Opening a scene as a model expects it: its bands, its values and its resolution."""

from collections.abc import Sequence

from rsisod.errors import SceneError
from rsisod.models.metadata import Band, Input, ModelInfo
from rsisod.options import ReadOptions
from rsisod.progress import Reporter
from rsisod.scene import Scene, Source, open_scene
from rsisod.scene.extra_bands import colour_count, extra_bands, with_extra_bands

MAX_ENLARGEMENT = 8  # of a side; beyond it, what a model learned to find is a few pixels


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
