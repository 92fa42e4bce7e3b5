"""What a model's output means, decided once for the model, and how it becomes probabilities."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rsisod.channels import Channel, usable_name
from rsisod.models.metadata import MAX_CHANNELS

ROUNDING = 2e-3  # how far a probability may stray, in half precision too
MAX_STRIDE = 32
CONTRACT = (
    "give a segmentation model that turns one RGB image into a map of probabilities or logits"
)
_BACKGROUND = re.compile(r"(?i)_*(background|bg|none|nothing|unlabell?ed|void|no[nt]?[ _-].+)_*")

Values = Literal["probabilities", "logits", "softmax logits", "class numbers", "levels to 255"]


class UnreadableError(ValueError):
    """An output cannot be interpreted. The message goes on from the model's name."""

    def __init__(self, fault: str, remedy: str = CONTRACT) -> None:
        super().__init__(f"{fault}: {remedy}")


@dataclass(frozen=True)
class Output:
    """How to read a model's output.

    Attributes:
        keep: The channels, or class numbers, that are no background.
        count: How many channels it has.
        index: Its place among the model's outputs.
        values: What it holds.
        channels_last: Whether the channel axis, if it has one, follows the rows and columns.
        margin: The pixels on each side of a window that it leaves out.
        stride: How many of a window's pixels lie between two of its own.
        classes: How many channels or class numbers it tells apart.
    """

    keep: tuple[int, ...]
    count: int
    index: int = 0
    values: Values = "probabilities"
    channels_last: bool = False
    margin: int = 0
    stride: int = 1
    classes: int = 0

    def decode(self, raw: NDArray[Any], window: tuple[int, ...]) -> NDArray[np.float32]:
        """Return a batch's N×C×H×W probabilities, for windows of this shape less the margin."""
        sides = tuple(math.ceil(side / self.stride) - 2 * self.margin for side in window)
        maps = _channels_first(raw, self.count, sides, self.channels_last)
        if self.values == "class numbers":
            if maps.max() >= self.classes:
                raise UnreadableError(
                    f"gives the class number {maps.max():g}, which it does not name",
                    "export it without its argmax, or list all its classes as class_names in its "
                    "metadata",
                )
            maps = maps == np.reshape(self.keep, (-1, 1, 1))
        maps = maps.astype(np.float32, copy=False)
        if self.stride > 1:
            maps = _enlarged(_enlarged(maps, window[0], axis=2), window[1], axis=3)
        if self.values == "softmax logits":
            maps = np.exp(maps - maps.max(axis=1, keepdims=True))
            maps /= maps.sum(axis=1, keepdims=True)
        elif self.values == "logits":
            maps = (1 + np.tanh(maps / 2)) / 2
        elif self.values == "levels to 255":
            maps = maps / np.float32(255)
        if not _are_probabilities(maps):
            raise UnreadableError(
                f"gives values from {maps.min():.3g} to {maps.max():.3g} on this scene, which "
                "are no probabilities (is a sigmoid or a softmax missing?)"
            )
        return maps if maps.shape[1] == len(self.keep) else maps[:, self.keep]

    def describe(self, outputs: int) -> str:
        """Say how it is read."""
        text = f"{self.values} in {self.count} channel{'s' * (self.count > 1)}"
        if background := sorted({*range(self.count)} - {*self.keep}) if self.count > 1 else None:
            text += f", with channel {background[0]} as background"
        if outputs > 1:
            text += f", from output {self.index + 1} of {outputs}"
        if self.margin:
            text += f", without {self.margin} px on each side"
        if self.stride > 1:
            text += f", enlarged {self.stride} times"
        return text


def trial_window(bands: int, side: int) -> NDArray[np.uint8]:
    """Return noisy patches of all colours, from black to white, on which logits leave 0..1."""
    rng = np.random.default_rng(0)
    patches = rng.choice([0, 64, 128, 192, 255], (bands, 8, 8))
    patches[:, 2, 2], patches[:, 5, 5] = 0, 255
    cells = np.arange(side) * 8 // side
    noise = rng.integers(-12, 13, (bands, side, side))
    return np.asarray((patches[:, cells][:, :, cells] + noise).clip(0, 255), np.uint8)


def interpret(
    outputs: Sequence[NDArray[Any]], batch: int, window: int, names: Sequence[str], declared: bool
) -> Output:
    """Work out how to read a model from its `outputs` for a `batch` of trial windows.

    Args:
        outputs: All of them. Of the largest maps, the first of floats is used, or else the first.
        batch: How many windows there were.
        window: Their side.
        names: The classes that the file names, if any.
        declared: Whether those are exactly the channels to return, which only a background can
            precede.

    Raises:
        UnreadableError: No output is a map of the window, or it does not fit `names`.
    """
    forms = {i: form for i, raw in enumerate(outputs) if (form := _form(raw, batch, window))}
    if not forms:
        shapes = " and ".join(shape_text(np.shape(raw)) for raw in outputs[:3])
        raise UnreadableError(f"turns {window}×{window} pixels into {shapes}, which is no map")
    index = max(forms, key=lambda i: (forms[i][1], outputs[i].dtype.kind == "f"))
    count, side, channels_last = forms[index]
    maps = _channels_first(outputs[index], count, (side, side), channels_last)
    if np.isnan(maps).any():
        raise UnreadableError("gives NaN on a trial window")
    values: Values = "probabilities"
    classes = count
    whole = maps.dtype.kind != "f" or (maps.min() >= 0 and maps.max() > 1 and not (maps % 1).any())
    if whole and count == 1 and maps.max() == 255:
        values = "levels to 255"
    elif whole and count == 1:
        values, classes = "class numbers", max(len(names) + declared, 2)
    elif not _are_probabilities(maps):
        alone = count == 1 or (declared and count == len(names))
        values = "logits" if alone else "softmax logits"
    exclusive = values != "probabilities" or np.allclose(maps.sum(axis=1), 1, atol=5 * ROUNDING)
    keep = _foreground(classes, names, declared, exclusive)
    stride = _stride(window, side)
    margin = (window - side) // 2 if stride == 1 else 0
    output = Output(keep, count, index, values, channels_last, margin, stride, classes)
    # What fails on the trial is refused before any scene.
    output.decode(outputs[index], (window, window))
    return output


def channels_of(
    output: Output, names: Sequence[str], threshold: float | None
) -> tuple[Channel, ...]:
    """Describe the channels that are kept of a model from elsewhere."""
    level = 0.5 if threshold is None else threshold
    if len(output.keep) == 1 and not names:
        return (Channel(threshold=level),)
    if output.classes == 1:
        kept = [names[-1]]
    else:
        skipped = output.classes - len(names)  # a background that the names leave out
        kept = [names[index - skipped] if names else "" for index in output.keep]
    kept = [usable_name(name) for name in kept]
    return tuple(
        Channel(name if name and kept.count(name) == 1 else f"class_{index}", "object", level)
        for name, index in zip(kept, output.keep, strict=True)
    )


def shape_text(dimensions: Sequence[object]) -> str:
    """Write a shape for a message."""
    return "×".join(str(dimension or "?") for dimension in dimensions) or "()"


def _form(raw: NDArray[Any], batch: int, window: int) -> tuple[int, int, bool] | None:
    """Return the channels and side of an output that maps the window, and if channels are last."""
    if not isinstance(raw, np.ndarray) or raw.dtype.kind not in "biuf" or raw.ndim > 4:
        return None
    for last in False, True:
        sides = raw.shape[-3:-1] if last else raw.shape[-2:]
        if len(sides) == 2 and sides[0] == sides[1] > 1 and _stride(window, sides[0]):
            count, rest = divmod(raw.size, batch * sides[0] ** 2)
            if not rest and 1 <= count <= MAX_CHANNELS + 1:
                return count, sides[0], last
    return None


def _stride(window: int, side: int) -> int:
    """Return 1 for an output that is whole or cropped, more for a reduced one, and else 0."""
    if window / 2 < side - 1 < window:
        return int((window - side) % 2 == 0)
    return next((n for n in range(2, MAX_STRIDE + 1) if math.ceil(window / n) == side), 0)


def _channels_first(
    raw: NDArray[Any], count: int, sides: tuple[int, ...], last: bool
) -> NDArray[Any]:
    if (raw.shape[-3:-1] if last else raw.shape[-2:]) != sides or raw.size % (
        count * math.prod(sides)
    ):
        raise UnreadableError(
            f"gives {shape_text(raw.shape)} in place of {shape_text([count, *sides])}"
        )
    if last:
        return raw.reshape(-1, *sides, count).transpose(0, 3, 1, 2)
    return raw.reshape(-1, count, *sides)


def _foreground(
    classes: int, names: Sequence[str], declared: bool, exclusive: bool
) -> tuple[int, ...]:
    """Return the classes that are no background. Of `exclusive` ones, that comes first."""
    every = tuple(range(classes))
    if len(names) == classes and not declared:
        return tuple(i for i in every if not _BACKGROUND.fullmatch(names[i])) or every
    if len(names) == classes or (classes == 1 and len(names) <= 2 - declared):
        return every
    if not names or len(names) == classes - 1:
        return every[1:] if exclusive or names else every[:MAX_CHANNELS]
    raise UnreadableError(f"has {classes} output channel(s), and names {len(names)} classes")


def _are_probabilities(maps: NDArray[Any]) -> bool:
    return bool(maps.min() >= -ROUNDING and maps.max() <= 1 + ROUNDING)


def _enlarged(maps: NDArray[np.float32], size: int, axis: int) -> NDArray[np.float32]:
    last = maps.shape[axis] - 1
    places = ((np.arange(size) + 0.5) * (last + 1) / size - 0.5).clip(0, last)
    before = places.astype(int)
    weights = (places - before).astype(np.float32).reshape(-1, *[1] * (3 - axis))
    low, high = maps.take(before, axis), maps.take(np.minimum(before + 1, last), axis)
    return np.asarray(low + (high - low) * weights)
