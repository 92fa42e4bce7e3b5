"""What detection asks of anything that runs a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from threading import Event
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rsisod.errors import ModelError
from rsisod.inference.runtimes.memory import MemoryBudget
from rsisod.models.metadata import ModelInfo

MOST_THREADS = 16  # that read and trace; beyond these, Python itself is the limit

Map: TypeAlias = Any
"""Values where a runtime keeps them: a NumPy array, or a tensor on its device."""


class Runtime(ABC):
    """A loaded model, and the few array operations that blend its results where they lie.

    Every method may be called from several threads at once.

    Attributes:
        info: The model's defaults, with the window that it runs at.
        description: Where it runs, for people.
        blocks_at_once: How many blocks must be under way to keep it busy.
        scenes_at_once: The same for small scenes.
        block_height: Rows of a block that give it enough windows at a time.
        certain: The value in its maps that stands for a probability of 1.
        margin: The pixels on each side of a window that its maps leave out.
        reading: How a model from elsewhere is fed and read, for people.
        memory: What blocks may take of the device on which they are blended, if that is scarce.
    """

    info: ModelInfo
    description: str
    blocks_at_once = 2
    scenes_at_once = 1
    block_height = 512
    certain = 1
    margin = 0
    reading: str | None = None
    memory: MemoryBudget | None = None

    def predict(self, windows: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Turn N×3×H×W pixels into N×C×H×W probabilities."""
        if windows.shape[1] != (count := self.info.input.count):
            raise ModelError(
                f"this model takes {count} bands, and these pictures have {windows.shape[1]}: "
                "run it on a scene with rsisod detect"
            )
        maps = np.stack([self.to_host(map_) for map_ in self.run(list(windows))])
        if self.margin:
            maps = np.pad(maps, [(0, 0), (0, 0), *[(self.margin, self.margin)] * 2], "edge")
        return np.asarray(maps / np.float32(self.certain), np.float32)

    @abstractmethod
    def run(self, windows: Sequence[NDArray[np.uint8]], stop: Event | None = None) -> list[Map]:
        """Return a C×H×W map for each 3×H×W window, less its `margin`.

        Raises:
            CancelledError: If `stop` is set meanwhile.
        """

    def close(self) -> None:  # noqa: B027 - not every runtime has threads
        """Stop its threads."""

    def blending(self) -> AbstractContextManager[None]:
        """Return the context in which a block's maps are blended."""
        return nullcontext()

    def zeros(self, *shape: int) -> Map:
        """Return a new map of floats."""
        return np.zeros(shape, np.float32)

    def blank(self, *shape: int) -> Map:
        """Return a new map of the type that `run` gives."""
        return self.zeros(*shape)

    def as_floats(self, map_: Map) -> Map:
        """Return a map with the same values, as floats."""
        return np.asarray(map_, np.float32)

    def lerp(self, target: Map, other: Map, weight: Map) -> None:
        """Move `target` in place towards `other`, by the fraction `weight`."""
        step = np.subtract(other, target, dtype=np.float32)
        step *= weight
        step += target
        target[:] = np.rint(step, out=step) if target.dtype == np.uint8 else step

    def to_device(self, array: NDArray[np.float32]) -> Map:
        """Return an array as a map."""
        return array

    def to_host(self, map_: Map) -> NDArray[Any]:
        """Return a map as an array."""
        return np.asarray(map_)
