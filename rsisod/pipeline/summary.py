"""What a run found, and which of its scenes it had to leave out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rsisod.errors import SceneError
from rsisod.scene import OutsideAoiError, Source
from rsisod.vector import Objects


@dataclass
class Summary:
    """What a run found.

    Attributes:
        classes: How many objects each class has.
        colours: The colour of each class that the model has, as in the layer's style.
        weaker: How many candidates only the minimum score left out.
        open_water: How many regions were left out as a scene's background.
        objects: The objects themselves, if the caller asked for them.
        failed: Why each scene that was left out could not be read, by name.
        passed_over: A line on the examples that could not be learned from, if there were any.
    """

    classes: Counter[str] = field(default_factory=Counter)
    colours: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    weaker: int = 0
    open_water: int = 0
    objects: list[Objects] = field(default_factory=list)
    failed: list[tuple[str, str]] = field(default_factory=list)
    passed_over: str | None = None
    _skipped: int = 0

    @property
    def count(self) -> int:
        """The number of objects."""
        return self.classes.total()

    @contextmanager
    def skipping_errors(self, source: Source, scenes: int) -> Iterator[None]:
        """Carry on past a scene that is unreadable or off the AOI, unless all `scenes` are."""
        try:
            yield
        except SceneError as error:
            if scenes == 1:
                raise
            if not isinstance(error, OutsideAoiError):
                self.failed.append((source.name, str(error)))
            self._skipped += 1
            if self._skipped == scenes:
                reason = self.failed[0][1] if self.failed else error
                raise SceneError(f"none of the {scenes} scenes can be used: {reason}") from error
