"""The ONNX metadata of Deepness, a QGIS plugin: written into exports, and read from any file."""

import ast
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rsisod.errors import InputError, ModelError
from rsisod.models.metadata import Input, ModelInfo
from rsisod.options import MAX_OVERLAP, ModelOptions, ObjectOptions, ReadOptions


class Hints(NamedTuple):
    """What a file from elsewhere says of itself. All but `overlap`, a share, are in our units."""

    input: Input | None = None
    class_names: tuple[str, ...] = ()
    resolution: float | None = None
    threshold: float | None = None
    window: int | None = None
    overlap: float = 0.25


def read_hints(metadata: Mapping[str, str], source: object) -> Hints:
    """Read the Deepness keys of the file `source`.

    Raises:
        ModelError: A value is unusable, or the model is no segmentation model.
    """
    if (kind := metadata.get("model_type", "").strip('"')).lower() in OTHER_KINDS:
        raise ModelError(f"{source} is a Deepness {kind}: give a segmentation model")
    found: dict[str, Any] = {}
    for key, (name, convert) in _KEYS.items():
        try:
            if key in metadata:
                found[name] = convert(_parse(metadata[key]))
        except (InputError, ValueError, TypeError, LookupError, SyntaxError) as error:
            raise ModelError(
                f"{source} has an unusable {key} in its metadata ({metadata[key][:60]}): "
                "correct or remove it"
            ) from error
    if statistics := {name: found.pop(name) for name in ("mean", "std") if name in found}:
        # No mean or deviation of values from 0 to 1 exceeds 1.
        in_levels = max(map(max, statistics.values())) > 1
        found["input"] = Input(range=(0, 255 if in_levels else 1), **statistics)
    return Hints(**found)


def deepness_metadata(info: ModelInfo) -> dict[str, str]:
    """Return the keys for a graph with one channel, or with a background before its channels."""
    names = [channel.name for channel in info.channels]
    entries: dict[str, object] = {
        "model_type": "Segmentor",
        # Deepness takes a single channel for the second of two classes.
        "class_names": dict(
            enumerate(["background", *(["object"] if names == ["saliency"] else names)])
        ),
        "tile_size": info.window,
        "tiles_size": info.window,
        "tiles_overlap": round(100 * info.overlap / info.window),
        "seg_thresh": 0.5,
    }
    if info.resolution is not None:
        entries["resolution"] = 100 * info.resolution
    return {key: json.dumps(value) for key, value in entries.items()}


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)  # Ultralytics writes its names as a Python dictionary.


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, list) and not isinstance(value[0], str):  # one entry for each output
        value = value[0]
    if isinstance(value, dict):
        numbered = {int(number): name for number, name in value.items()}
        value = [numbered[number] for number in range(len(numbered))]
    if not isinstance(value, list):
        raise TypeError
    return tuple(map(str, value))


def _each_colour(value: Any) -> tuple[float, ...]:
    values = tuple(map(float, value if isinstance(value, list) else [value]))
    return values * 3 if len(values) == 1 else values


OTHER_KINDS = ("detector", "regressor", "superresolution", "recognition")
_KEYS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "standardization_mean": ("mean", lambda value: Input(mean=_each_colour(value)).mean),
    "standardization_std": ("std", lambda value: Input(std=_each_colour(value)).std),
    "names": ("class_names", _names),
    "class_names": ("class_names", _names),
    "resolution": ("resolution", lambda cm: ReadOptions(resolution=float(cm) / 100).resolution),
    "seg_thresh": ("threshold", lambda value: ObjectOptions(threshold=float(value)).threshold),
    "tiles_size": ("window", lambda value: ModelOptions(window=int(value)).window),
    "tile_size": ("window", lambda value: ModelOptions(window=int(value)).window),
    "tiles_overlap": ("overlap", lambda percent: min(max(float(percent) / 100, 0), MAX_OVERLAP)),
}
