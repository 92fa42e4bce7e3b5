"""What a channel of probabilities means, and the defaults by which it becomes objects."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from rsisod.errors import InputError
from rsisod.options import ObjectOptions, WindowOptions

OTHER = "other"  # the class of what stands out and has no name
ALL = "all"

Kind = Literal["saliency", "object", "region", "contact"]


@dataclass(frozen=True)
class Channel:
    """One output channel: what its probability means, and its detection defaults.

    Attributes:
        name: For an object or a region, its value in the `class` column.
        kind: `saliency` is whatever stands out. An `object` is counted, as ships are. A `region`,
            such as water, has any extent and may have objects on it. `contact` marks the line
            along which two objects touch.
        threshold: More probable pixels belong to it.
        min_score: Objects whose peak probability is lower are dropped.
        min_area: Objects with fewer pixels, at the scale that found them, are dropped.
        coarse_min_area: The same at every scale but the finest, where `fusion` is `objects`.
        context: There, the share of its probability that comes from windows at twice the scale.
        max_scale: How many times coarser than the finest scale it is still looked for.
        lengths: The least and the greatest length in metres that such an object can have.
        symmetric: Whether its length lies along its axis of symmetry, as an aircraft's does.
        on_request: Whether it is written only when `--classes` names it.

    Example:
        >>> Channel("roof", "object", min_score=0.8).class_name, Channel().class_name
        ('roof', 'other')
    """

    name: str = "saliency"
    kind: Kind = "saliency"
    threshold: float = 0.5
    min_score: float = 0.0
    min_area: float = 16.0
    coarse_min_area: float = 64.0
    context: float = 0.0
    max_scale: int | None = None
    lengths: tuple[float, float] | None = None
    symmetric: bool = False
    on_request: bool = False

    def __post_init__(self) -> None:
        # Commas part the names in --classes, which also has the word "all".
        usable = self.name.isprintable() and re.fullmatch(r"[^,\s]([^,]*[^,\s])?", self.name)
        require(usable and self.name != ALL, "channel name", self.name)
        require(self.kind in get_args(Kind), "channel kind", self.kind)
        for area in self.min_area + 0, self.coarse_min_area + 0:
            ObjectOptions(threshold=self.threshold + 0, min_score=self.min_score + 0, min_area=area)
        require(0 <= self.context <= 1, "context", self.context)
        WindowOptions(scales=None if self.max_scale is None else [self.max_scale])
        if self.lengths is not None:
            low, high = self.lengths
            require(0 <= low < high < math.inf, "lengths", self.lengths)
            object.__setattr__(self, "lengths", (low, high))

    @property
    def class_name(self) -> str | None:
        """What the `class` column calls its objects; None if it has none."""
        return {"saliency": OTHER, "contact": None}.get(self.kind, self.name)


def require(holds: object, name: str, value: object) -> None:
    """Refuse a value in a model's description."""
    if not holds:
        raise InputError(f"a model cannot have the {name} {value!r}")


def usable_name(text: str) -> str:
    """Return a class's name in words that `--classes` can name, or nothing if none is left."""
    name = " ".join("".join(c if c.isprintable() and c != "," else " " for c in text).split())
    return "" if name == ALL else name


def class_names(channels: Sequence[Channel]) -> tuple[str, ...]:
    """Return the values that the `class` column can have."""
    return tuple(channel.class_name for channel in channels if channel.class_name)


def wanted_classes(channels: Sequence[Channel], asked: Sequence[str] | None) -> tuple[str, ...]:
    """Return the classes that the value of `--classes` keeps.

    Raises:
        InputError: It names a class that the channels lack.
    """
    names = class_names(channels)
    if asked is None:
        return class_names([channel for channel in channels if not channel.on_request])
    if unknown := [name for name in asked if name not in (*names, ALL)]:
        raise InputError(
            f"this model has no class {unknown[0]!r}: --classes takes {', '.join(names)} or {ALL}"
        )
    return tuple(name for name in names if name in asked or ALL in asked)


def override_defaults(channels: Sequence[Channel], options: ObjectOptions) -> tuple[Channel, ...]:
    """Return the channels with a user's values in place of their defaults."""
    given = options.given()
    changes: dict[str, Any] = {
        key: given[key] for key in ("threshold", "min_score") if key in given
    }
    if "min_area" in given:
        changes["min_area"] = 0  # the user's is in square metres, and is applied to the measures
    changed = [c if c.kind == "contact" else replace(c, **changes) for c in channels]
    if times := options.sensitivity:  # Each class may be so many times as doubtful.
        changed = [
            replace(c, min_score=max(0.0, 1 - (1 - c.min_score) * times)) if c.min_score else c
            for c in changed
        ]
    return tuple(changed)


def channels_at(channels: Sequence[Channel], scale: int, scales: Sequence[int]) -> list[int]:
    """Return the indices of the channels that the pass at `scale`, one of `scales`, looks for."""
    coarser = scale / min(scales)
    return [i for i, channel in enumerate(channels) if coarser <= (channel.max_scale or math.inf)]
