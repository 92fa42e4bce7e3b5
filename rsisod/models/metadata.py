"""What a model file says about itself: model format 2. This module needs no torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

from rsisod.channels import Channel, class_names, require
from rsisod.errors import InputError, ModelError
from rsisod.options import MAX_OVERLAP, Limits, ModelOptions, ReadOptions, WindowOptions

__all__ = ["Band", "Channel", "Fusion", "Input", "ModelInfo", "PixelFusion"]

FORMAT_VERSION = 2
METADATA_KEY = "rsisod"
GRAPH_PREFIX = "network."  # begins the names that only the graph of an ONNX file uses
FITTED_STEP = 32  # pixels, of which fitted windows are a multiple
MAX_CHANNELS = 64
RGB = ("red", "green", "blue")
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

PixelFusion = Literal["mean", "context", "max", "gate"]
Fusion = Literal[PixelFusion, "objects"]


@dataclass(frozen=True)
class Band:
    """A band that a model takes beside the colours.

    Attributes:
        number: Its place, from 1, in the scene that the model learned from.
        name: Its description there, which may be empty.
        dtype: The type of its stored values.
        range: The stored values that stand for black and white; None if it had no data there.
    """

    number: int
    name: str
    dtype: str
    range: tuple[float, float] | None

    def __post_init__(self) -> None:
        require(isinstance(self.name, str), "band name", self.name)
        object.__setattr__(self, "range", ReadOptions(value_range=self.range).value_range)

    def matches(self, other: Self) -> bool:
        """Tell whether two are the same band: by name or, if one has none, by number."""
        if self.name and other.name:
            return self.dtype == other.dtype and self.name.lower() == other.name.lower()
        return (self.dtype, self.number) == (other.dtype, other.number)


@dataclass(frozen=True)
class Input:
    """The pixels that a model takes.

    Attributes:
        bands: The order of the colours.
        range: The values that stand for black and white.
        layout: The order of the axes, `NCHW` or `NHWC`.
        mean: What is then subtracted from each colour.
        std: What each colour is then divided by.
        extra: The bands that follow the colours, in the order of the scene's own.
        grey: Whether the scene must be grey or in colour; None takes either.
        lacks_blue: The same for a scene with two colours, as in colour infrared.

    Example:
        >>> Input(bands=("blue", "green", "red"), range=(0, 255)).layout
        'NCHW'
    """

    bands: tuple[str, ...] = RGB
    range: tuple[float, float] = (0.0, 1.0)
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    extra: tuple[Band, ...] = ()
    grey: bool | None = None
    lacks_blue: bool | None = None

    def __post_init__(self) -> None:
        require(sorted(self.bands) == sorted(RGB), "input bands", self.bands)
        require(self.layout in ("NCHW", "NHWC"), "input layout", self.layout)
        object.__setattr__(self, "bands", tuple(self.bands))
        for name, limits in ("mean", Limits()), ("std", Limits(0, exclusive=True)):
            values = tuple(getattr(self, name))
            require(len(values) == 3 and all(v in limits for v in values), f"input {name}", values)
            object.__setattr__(self, name, values)
        extra = (band if isinstance(band, Band) else Band(**band) for band in self.extra)
        object.__setattr__(self, "extra", tuple(extra))
        object.__setattr__(self, "range", ReadOptions(value_range=self.range).value_range)

    @property
    def count(self) -> int:
        """The number of bands."""
        return len(self.bands) + len(self.extra)

    @property
    def is_standardised(self) -> bool:
        """Whether `mean` and `std` change anything."""
        return (self.mean, self.std) != ((0, 0, 0), (1, 1, 1))

    def describe(self) -> str:
        """Say which values the colours have."""
        text = "RGB from {:g} to {:g}".format(*self.range)
        if self.is_standardised:
            mean, std = (",".join(f"{v:g}" for v in values) for values in (self.mean, self.std))
            text += f", less {mean} and divided by {std}"
        return text


INPUTS = {  # by the value of --model-input
    "0-1": Input(),
    "0-255": Input(range=(0, 255)),
    "imagenet": Input(mean=IMAGENET_MEAN, std=IMAGENET_STD),
}


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model's architecture, input, output channels, detection defaults and provenance.

    Its values pass the same limits as the options of the same names.

    Attributes:
        architecture: A name that `create_model` takes; None for an ONNX file from elsewhere.
        options: Keyword arguments of `create_model`.
        input: The pixels that it takes.
        channels: What it returns, in order.
        window: Side of the model's input, in pixels.
        overlap: Pixels that neighbouring windows share.
        fits_windows: Whether a small scene gets smaller windows. The graph must take any size.
        scales: Downsampling factors at which the scene is seen.
        fusion: How the scales' probabilities combine. With `objects`, each scale is traced
            on its own, and the objects are merged.
        resolution: Ground metres a pixel that the model expects, if it expects one.
        finest_resolution: A scene with smaller pixels is resampled to these metres a pixel.
        coarsest_resolution: With `objects`, a coarser scale with wider pixels than this is skipped.
        reading: The `bands` and `value_range` that its training imagery was read with, if given.
        provenance: Data, recipe and scores of the training run.

    Example:
        >>> ModelInfo(window=256, overlap=64, channels=(Channel("roof", "object"),)).classes
        ('roof',)
    """

    architecture: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    input: Input = field(default_factory=Input)
    channels: tuple[Channel, ...] = field(default_factory=lambda: (Channel(),))
    window: int
    overlap: int
    fits_windows: bool = False
    scales: tuple[int, ...] = (1,)
    fusion: Fusion = "mean"
    resolution: float | None = None
    finest_resolution: float | None = None
    coarsest_resolution: float | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        window = ModelOptions(window=self.window + 0).window
        checked = WindowOptions(scales=tuple(self.scales), overlap=self.overlap + 0)
        if self.overlap > (most := int(self.window * MAX_OVERLAP)):
            raise InputError(
                f"--overlap must be between 0 and {most} for {window} px windows, "
                f"not {self.overlap}"
            )
        if self.fits_windows and self.window % FITTED_STEP:
            raise InputError(f"this model needs a --window that is a multiple of {FITTED_STEP}")
        object.__setattr__(self, "window", window)
        object.__setattr__(self, "overlap", checked.overlap)
        object.__setattr__(self, "scales", tuple(sorted(set(checked.scales or ()))))
        for limit in self.finest_resolution, self.coarsest_resolution:
            ReadOptions(resolution=limit)
        ReadOptions(**self.reading, resolution=self.resolution)
        require(self.reading.keys() <= {"bands", "value_range"}, "reading", self.reading)
        require(isinstance(self.options, dict), "options", self.options)
        require(isinstance(self.fits_windows, bool), "fits_windows", self.fits_windows)
        require(self.fusion in get_args(Fusion), "fusion", self.fusion)
        names = [channel.class_name for channel in self.channels]
        usable = any(names) and len(set(names)) == len(names) <= MAX_CHANNELS
        require(usable, "channels", [channel.name for channel in self.channels])

    @property
    def classes(self) -> tuple[str, ...]:
        """The values that the `class` column can have."""
        return class_names(self.channels)

    def with_window(self, window: int | None) -> Self:
        """Change the window, keeping the share of it that overlaps."""
        if window is None:
            return self
        return replace(self, window=window, overlap=self.overlap * window // self.window)

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """Return it with the detection defaults that a recipe's `detection` section sets.

        `overlap` is a share of the window. A key of `Channel` applies to every channel, and
        `channels` sets such keys by a channel's name.

        Raises:
            InputError: A key is unknown, or a value is past its limits.
        """
        own = {"overlap", "scales", "fusion", "resolution"}
        own |= {"finest_resolution", "coarsest_resolution"}
        shared = vars(Channel()).keys() - {"name", "kind"}
        try:
            named = dict(defaults.get("channels", {}))
            unknown = defaults.keys() - own - shared - {"channels"}
            unknown |= named.keys() - {channel.name for channel in self.channels}
            unknown |= {key for keys in named.values() for key in keys} - shared
            if unknown:
                raise InputError(f"unknown config key 'detection.{min(unknown)}'")
            every = {key: value for key, value in defaults.items() if key in shared}
            channels = tuple(replace(c, **every | named.get(c.name, {})) for c in self.channels)
            changes = {key: value for key, value in defaults.items() if key in own}
            if "overlap" in changes:
                changes["overlap"] = round(self.window * changes["overlap"])
            return replace(self, channels=channels, **changes)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"config detection has a value of the wrong type ({error})") from error

    def to_metadata(self) -> dict[str, str]:
        """Return the entry to store in a safetensors header or ONNX `metadata_props`."""
        return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: object) -> Self | None:
        """Read the metadata of the file `source`; return None if it holds none of ours."""
        if METADATA_KEY not in metadata:
            return None
        try:
            stored = json.loads(metadata[METADATA_KEY])
            version = stored.pop("format_version")
            if version <= FORMAT_VERSION:
                stored = _from_format_1(stored) if version == 1 else stored
                channels = tuple(Channel(**channel) for channel in stored["channels"])
                return cls(**{**stored, "input": Input(**stored["input"]), "channels": channels})
        except (InputError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{source} has damaged metadata ({error}): export it again") from error
        raise ModelError(
            f"{source} has model format {version}, and this rsisod reads up to "
            f"{FORMAT_VERSION}: upgrade rsisod"
        )


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 took RGB in 0..1 and returned saliency alone, whose defaults were the model's."""
    saliency = {key: stored.pop(key) for key in ("min_score", "min_area") if key in stored}
    return {**stored, "input": {}, "channels": [saliency]}
