"""The options that turn probabilities into polygons."""

import math
from dataclasses import dataclass

from rsisod.errors import InputError


@dataclass(frozen=True, kw_only=True)
class VectorOptions:
    """Which objects to keep, and how closely to draw them.

    Where a scene has no CRS, `min_area` and `simplify` are in pixels.

    Attributes:
        threshold: A pixel belongs to an object if its probability is above this.
        min_score: Objects whose peak probability is lower are dropped.
        min_area: Objects of fewer square metres are dropped.
        simplify: How far an outline may move, in metres; None only straightens pixel steps.
        default_min_area: The smallest object in working pixels, used when `min_area` is None.
    """

    threshold: float = 0.5
    min_score: float = 0.0
    min_area: float | None = None
    simplify: float | None = None
    default_min_area: float = 16

    def __post_init__(self) -> None:
        for name, value in [("--threshold", self.threshold), ("--min-score", self.min_score)]:
            if not 0 <= value <= 1:
                raise InputError(f"{name} is a probability: give 0 to 1, not {value}")
        for name, size in [
            ("--min-area", self.min_area),
            ("--simplify", self.simplify),
            ("the model's minimum area", self.default_min_area),
        ]:
            if size is not None and not 0 <= size < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more, not {size}")
