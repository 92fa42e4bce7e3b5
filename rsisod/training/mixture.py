"""Several data sets that are drawn from by their shares, whatever a sample is made of."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rsisod.datasets.image_sets import ImageDataset, open_image_set
from rsisod.errors import DatasetError
from rsisod.models.base import Network
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.paths import StrPath
from rsisod.progress import Reporter
from rsisod.training.config import Augmentation, DataSet
from rsisod.training.targets import Sample


class Part(ABC):
    """One data set of a mixture.

    Attributes:
        settings: The recipe's augmentation, with this set's own keys laid over it.
    """

    def __init__(
        self,
        path: str,
        entry: DataSet,
        train: ImageDataset,
        held_out: ImageDataset | None,
        settings: Augmentation,
    ) -> None:
        self.entry, self.train, self.held_out = entry, train, held_out
        self.title = entry.name or Path(path).resolve().name  # A model file holds no whole path.
        self.settings = settings.model_copy(
            update=entry.augmentation.model_dump(exclude_unset=True)
        )

    @abstractmethod
    def preload(self, limit: float) -> float:
        """Decode images until they fill `limit` bytes, and return what is left of it."""

    @abstractmethod
    def draw(self, index: int, rng: np.random.Generator) -> Sample:
        """Return one augmented sample."""

    @abstractmethod
    def validation(self) -> list[Sample]:
        """Return the held-out samples."""


class Mixture:
    """A `SampleSource` that mixes data sets by their shares."""

    def __init__(self, parts: Sequence[Part], channels: tuple[Channel, ...]) -> None:
        self._parts, self.channels = parts, channels
        self.name = "; ".join(dict.fromkeys(p.title for p in parts if p.entry.share))
        self._shares = shares([part.entry.share for part in parts])
        if not any(part.held_out for part in parts):
            raise DatasetError("config data holds nothing out: set holds_out on one data set")

    def __len__(self) -> int:
        return sum(len(part.train) for part in self._parts if part.entry.share)

    def preload(self, limit: float) -> None:
        """Decode up to `limit` bytes once, for all workers, starting with the most used images."""
        for part in sorted(self._parts, key=lambda part: -part.entry.share / len(part.train)):
            if part.entry.share and limit > 0:
                limit = part.preload(limit)

    def draw(self, index: int, rng: np.random.Generator) -> Sample:
        if len(self._parts) == 1:
            return self._parts[0].draw(index, rng)
        part = self._parts[rng.choice(len(self._parts), p=self._shares)]
        return part.draw(int(rng.integers(len(part.train))), rng)

    def validation(self) -> list[Sample]:
        return [sample for part in self._parts for sample in part.validation()]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(b"%d" % len(self))
        for part in self._parts:
            for dataset in filter(None, (part.train, part.held_out)):
                for piece in dataset.identity():
                    digest.update(piece)
        return digest.hexdigest()

    def describe_model(self, network: Network, info: ModelInfo) -> ModelInfo:
        sources = [*info.provenance.get("sources", ())]
        for part in self._parts:
            source = {"name": part.title, "terms": part.entry.terms}
            if part.entry.terms and part.entry.share and source not in sources:
                sources.append(source)
        return replace(info, provenance={**info.provenance, "sources": sources})


def open_sets(
    sets: Mapping[str, DataSet], root: StrPath | None, reporter: Reporter
) -> list[tuple[str, DataSet, ImageDataset, ImageDataset | None]]:
    """Return the path, entry, training images and held-out images of each set that is used."""
    if not any(entry.share for entry in sets.values()):
        raise DatasetError("config data trains on nothing: give a data set a share above 0")
    return [
        (path, entry, *open_image_set(path, root, entry.holds_out, reporter))
        for path, entry in sets.items()
        if entry.is_used
    ]


def shares(weights: Sequence[float]) -> NDArray[np.float64]:
    """Scale weights so that they add up to one."""
    return np.divide(weights, math.fsum(weights), dtype=np.float64)
