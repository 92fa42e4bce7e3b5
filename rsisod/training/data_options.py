"""The options that say where the training data is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rsisod.errors import InputError
from rsisod.inputs import LayerLike, SceneLike
from rsisod.paths import StrPath


@dataclass(frozen=True)
class DataOptions:
    """Where the training data is: a data set, or images and their labels."""

    dataset: StrPath | None
    root: StrPath | None
    images: Sequence[SceneLike]
    labels: LayerLike | None
    reading: dict[str, Any]  # The `ReadOptions` that were given.

    @property
    def kind(self) -> Literal["dataset", "layers"] | None:
        """What the options name; None leaves the data to the recipe."""
        if self.dataset is not None:
            return "dataset"
        return "layers" if self.images or self.labels is not None else None

    def __post_init__(self) -> None:
        others = ["images"] * bool(self.images) + ["labels"] * (self.labels is not None)
        others += [key.replace("_", "-") for key in self.reading]
        if self.dataset is not None and others:
            raise InputError(f"--dataset cannot go with --{' or --'.join(others)}: give one kind")
