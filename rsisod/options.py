"""Every option of detection, declared once with its type, limits, default and help.

The command builds its parameters from these classes, Python's functions pass their keywords to
them, and what a model file sets is checked by them. Nothing heavy is imported here.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

from rsisod.errors import InputError
from rsisod.inputs import LAYER_KINDS, Bbox, LayerLike, ModelLike, is_module, may_be_layer
from rsisod.paths import local_path, redact

DEFAULT_MODEL = "alnet-objects"
DEVICES = ("auto", "cpu", "cuda", "mps")
MODEL_INPUTS = ("0-1", "0-255", "imagenet")
QGIS_PICTURE = "qgis"  # the --crs in which a plain picture hangs below y = 0
MAX_SCALE = 32
MAX_OVERLAP = 0.75  # of a window

T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    """The finite numbers from `low` to `high`; with `exclusive`, `low` itself is left out."""

    low: float = -math.inf
    high: float = math.inf
    exclusive: bool = False

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.exclusive else value >= self.low
        return above and value <= self.high and math.isfinite(value)


@dataclass(frozen=True)
class Option:
    """One option. `option` declares it, and `Options.declared` adds what its field says.

    Attributes:
        metavar: What stands for its value in the command's help.
        help: One sentence on its effect.
        takes: The values that it takes, in the words of its error message.
        limits: The range of its number, or of each of its numbers.
        rule: Any further condition on the whole value.
        geometry: Whether Python may give geometry in memory in place of a file.
        module: Whether Python may give a torch module.
        name: Its keyword in Python.
        kind: The type of its value, or of each of its values.
        many: Whether it takes several values, which the command parts with commas.
        default: None leaves the value to the model or the scene.
    """

    metavar: str
    help: str
    takes: str = ""
    limits: Limits | None = None
    rule: Callable[[Any], object] | None = None
    geometry: bool = False
    module: bool = False
    name: str = ""
    kind: type = str
    many: bool = False
    default: Any = None

    @property
    def flag(self) -> str:
        """Its name on the command line."""
        return "--" + self.name.replace("_", "-")

    def check(self, value: Any) -> Any:
        """Return a value in the option's own type.

        Raises:
            InputError: The option does not take it.
        """
        if value is None:
            return self.default
        if self.module and is_module(value):
            return value
        if self.geometry:
            if not may_be_layer(value):
                raise InputError(f"{self.flag} takes {LAYER_KINDS}, not {type(value)}")
            return value
        try:
            if self.many:
                # Text is parted as on the command line, so that classes="ship" is no four letters.
                parts = value.split(",") if isinstance(value, str) else None
                items = value if parts is None else (self.kind(part.strip()) for part in parts)
                checked = tuple(map(self._one, items))
            else:
                checked = self._one(value)
            if checked == () or (self.rule and not self.rule(checked)):
                raise ValueError
        except (TypeError, ValueError):
            takes = self.takes or {bool: "True or False", Path: "a path"}.get(self.kind, "text")
            shown = redact(repr(value)) if isinstance(value, str | Real | Sequence) else type(value)
            raise InputError(f"{self.flag} takes {takes}, not {shown}") from None
        return checked

    def _one(self, value: Any) -> Any:
        if self.kind is str and isinstance(value, os.PathLike):
            return value
        if self.kind is bool and value not in (True, False):
            raise TypeError
        # An EPSG code or a CRS is taken as its text.
        if self.kind is str and not (isinstance(value, str | int) or hasattr(value, "to_epsg")):
            raise TypeError
        if self.kind in (int, float):
            whole = isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0)
            if not (whole if self.kind is int else isinstance(value, Real)):
                raise TypeError
            if self.limits and value not in self.limits:
                raise ValueError
        return self.kind(value)


def option(metavar: str, help: str, default: Any = None, **rules: Any) -> Any:
    """Declare a field of an `Options` class. `rules` are the attributes of `Option`."""
    return field(default=default, metadata={"option": Option(metavar, help, **rules)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, which checks its values when it is made."""

    def __post_init__(self) -> None:
        for declared in self.declared():
            object.__setattr__(self, declared.name, declared.check(getattr(self, declared.name)))

    @classmethod
    def declared(cls) -> tuple[Option, ...]:
        """Return the group's options."""
        group: type = cls
        return _declared(group)

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Make the group from those of `values` that are its own."""
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    def given(self) -> dict[str, Any]:
        """Return the values that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, other: Self) -> Self:
        """Return these options, with those of `other` where they have none."""
        return replace(other, **self.given())


@cache
def _declared(group: type) -> tuple[Option, ...]:
    hints, declared = get_type_hints(group), []
    for member in fields(group):
        kind = hints[member.name]
        kind = (get_args(kind) or [kind])[0]  # the first type of a union is the command's
        many = get_origin(kind) in (Sequence, tuple)
        kind = get_args(kind)[0] if many else kind
        known = {"name": member.name, "kind": kind, "many": many, "default": member.default}
        declared.append(replace(member.metadata["option"], **known))
    return tuple(declared)


def read_prj(path: str) -> str:
    """Return the CRS in a .prj file, on disk or at one of GDAL's paths, by its code if it has one.

    Raises:
        InputError: The file is missing or holds no CRS.
    """
    import rasterio

    try:
        with rasterio.Env():
            is_gdals = path.startswith("/vsi")
            text = path if is_gdals else Path(path).read_text("utf-8-sig", errors="replace")
            if not is_gdals and re.match(r"\s*(/|\w+://)", text):  # GDAL would fetch it
                raise ValueError(text)
            crs = rasterio.CRS.from_user_input(text.strip())
            # ESRI's dialect names no code, and other programs know a CRS best by that.
            return ":".join(crs.to_authority(confidence_threshold=90) or ()) or crs.to_wkt()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "it is not WKT"
        raise InputError(
            f"{redact(path)} gives no CRS ({reason}): pass a code, as in --crs EPSG:32633"
        ) from None


def _is_crs(text: str) -> bool:
    import pyproj

    try:
        crs = pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        return text == QGIS_PICTURE
    return crs.is_projected or crs.is_geographic or crs.is_engineering


PROBABILITY: dict[str, Any] = {"limits": Limits(0, 1), "takes": "a probability from 0 to 1"}
SIZE: dict[str, Any] = {"limits": Limits(0), "takes": "a finite number, 0 or more"}
METRES_A_PIXEL: dict[str, Any] = {
    "limits": Limits(0, exclusive=True),
    "takes": "ground metres a pixel, above 0",
}


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """Which model is loaded, and where it runs."""

    model: ModelLike = option(
        "NAME|FILE",
        "A name, an .onnx or .safetensors file, or a run's folder.",
        DEFAULT_MODEL,
        module=True,
        takes="a name, a path or a torch module",
    )
    model_input: str | None = option(
        "|".join(MODEL_INPUTS),
        "The pixel values that a model from elsewhere takes.",
        rule=MODEL_INPUTS.__contains__,
        takes=", ".join(MODEL_INPUTS),
    )
    window: int | None = option(
        "PX",
        "Side of the model's input.",
        limits=Limits(16, 4096),
        takes="a whole number of pixels between 16 and 4096",
    )
    device: str = option(
        "|".join(DEVICES),
        "Where the model runs.",
        "auto",
        rule=DEVICES.__contains__,
        takes=", ".join(DEVICES),
    )
    scheduler: str | None = option("ADDRESS", "Run on the workers of this Dask scheduler.")


@dataclass(frozen=True, kw_only=True)
class WindowOptions(Options):
    """How the model's windows cover a scene."""

    scales: Sequence[int] | None = option(
        "1,2,4",
        "Downsampling factors at which the scene is seen.",
        limits=Limits(1, MAX_SCALE),
        takes=f"whole numbers from 1 to {MAX_SCALE}, such as 1,2,4",
    )
    overlap: int | None = option(
        "PX",
        "Pixels that neighbouring windows share.",
        limits=Limits(0),
        takes="a whole number of pixels, from 0 to three quarters of a window",
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """How a scene is read, in place of what its files say.

    Example:
        >>> ReadOptions(bands=[3, 2, 1]).bands
        (3, 2, 1)
    """

    aoi: LayerLike | None = option(
        "FILE", "Use only the ground that these polygons cover.", geometry=True
    )
    bbox: Sequence[float] | None = option(
        "W,S,E,N",
        "Use only the ground within these longitudes and latitudes (WGS 84).",
        limits=Limits(-360, 360),
        rule=lambda box: len(box) == 4 and box[0] != box[2] and -90 <= box[1] < box[3] <= 90,
        takes="degrees in the order west, south, east, north, such as 4.3,51.8,4.5,51.9",
    )
    resolution: float | None = option(
        "M", "Resample to this many ground metres a pixel.", **METRES_A_PIXEL
    )
    pixel_size: float | None = option(
        "M", "The ground metres a pixel of a picture that has no CRS.", **METRES_A_PIXEL
    )
    bands: Sequence[int] | None = option(
        "R,G,B",
        "The red, green and blue bands, counted from 1, or one grey band.",
        limits=Limits(1),
        rule=lambda bands: len(bands) in (1, 3),
        takes="three band numbers (3,2,1) or one, counted from 1",
    )
    value_range: tuple[float, float] | None = option(
        "LO,HI",
        "The values that become black and white.",
        limits=Limits(),
        rule=lambda values: len(values) == 2 and values[0] < values[1],
        takes="two numbers, the lower first, such as 0,3000",
    )
    nodata: float | None = option("V", "The value that marks missing pixels.", takes="a number")
    crs: str | None = option(
        "CRS",
        "The scene's CRS or a .prj file; qgis places a plain picture where QGIS draws it.",
        rule=_is_crs,
        takes="a known map CRS, such as EPSG:32633, or a .prj file",
    )

    def __post_init__(self) -> None:
        # Read now, so that outputs record the CRS and not a path.
        is_file = isinstance(self.crs, str) and self.crs.lower().endswith((".prj", ".wkt"))
        if is_file or isinstance(self.crs, os.PathLike):
            object.__setattr__(self, "crs", read_prj(str(local_path(str(self.crs), "--crs"))))
        super().__post_init__()
        if self.bbox:  # From here on it is an AOI like any other.
            if self.aoi is not None:
                raise InputError("--aoi and --bbox both say where to look: give one of them")
            if 0 < self.bbox[0] - self.bbox[2] <= 180:  # It would be all but what was meant.
                raise InputError(
                    "--bbox has its west beyond its east, and would reach over half way round "
                    "the Earth: give west, south, east, north in that order"
                )
            vars(self).update(aoi=Bbox(*self.bbox), bbox=None)


@dataclass(frozen=True, kw_only=True)
class ObjectOptions(Options):
    """Which objects are kept, and how closely they are drawn.

    Where the ground size of a pixel is unknown, areas and `simplify` are in pixels.
    """

    classes: Sequence[str] | None = option(
        "ship,tank|all", "The classes to keep.", rule=all, takes="names such as ship,tank, or all"
    )
    threshold: float | None = option("P", "More probable pixels belong to objects.", **PROBABILITY)
    min_score: float | None = option(
        "P", "Drop objects whose peak probability is lower.", **PROBABILITY
    )
    sensitivity: float | None = option(
        "X",
        "Above 1, also keep weaker objects; below 1, only the surest.",
        limits=Limits(0, exclusive=True),
        takes="a number above 0, such as 3",
    )
    min_area: float | None = option("M2", "Drop objects of fewer square metres.", **SIZE)
    max_area: float | None = option("M2", "Drop objects of more square metres.", **SIZE)
    simplify: float | None = option("M", "Metres an outline may move; 0 keeps pixel edges.", **SIZE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_area is not None and self.max_area < (self.min_area or 0):
            raise InputError("--max-area is below --min-area, which would leave no object")


@dataclass(frozen=True, kw_only=True)
class LayerOptions(Options):
    """Where the layer of objects is written."""

    out: Path | None = option("PATH", "A .gpkg, .geojson, .parquet, .fgb, .shp, .csv or .kml file.")
    layer: str = option("NAME", "The layer's name.", "objects")
    overwrite: bool = option("", "Replace existing outputs.", False)


@dataclass(frozen=True, kw_only=True)
class OutputOptions(LayerOptions):
    """The layer, and the rasters that may be written beside it."""

    saliency: Path | None = option("OUT.tif", "Also write the probabilities, as a GeoTIFF.")
    preview: Path | None = option("OUT.png", "Also draw the outlines on the scene.")


@dataclass(frozen=True, kw_only=True)
class ExampleOptions(Options):
    """The examples to learn from, in place of the model's own classes."""

    like: LayerLike | None = option(
        "FILE", "Find all objects like these few polygons.", geometry=True
    )
    unlike: LayerLike | None = option(
        "FILE", "Polygons of what --like should not find.", geometry=True
    )
    save_model: Path | None = option("OUT.onnx", "Keep what --like learned, as a --model.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.like is None and (self.save_model or self.unlike is not None):
            flag = "--save-model" if self.save_model else "--unlike"
            raise InputError(f"{flag} needs examples to learn from: give them with --like")
        if self.save_model and self.save_model.suffix.lower() != ".onnx":
            raise InputError("--save-model writes an ONNX file: end its name with .onnx")


@dataclass(frozen=True, kw_only=True)
class DetectOptions(WindowOptions, ReadOptions, ExampleOptions, ObjectOptions, OutputOptions):
    """The options of one detection with a loaded model."""


@dataclass(frozen=True, kw_only=True)
class VectorizeOptions(ObjectOptions, LayerOptions):
    """The options of making polygons from saved probabilities."""


def documented(*groups: type[Options]) -> Callable[[T], T]:
    """Add the help of the options of `groups` to a docstring."""

    def decorate(target: T) -> T:
        lines = [f"    {o.name}: {o.help}" for group in groups for o in group.declared()]
        parts = [inspect.cleandoc(target.__doc__ or ""), "", "Keyword Args:", *lines]
        target.__doc__ = "\n".join(
            [*parts, "", "An option that is None is left to the model or the scene."]
        )
        return target

    return decorate
