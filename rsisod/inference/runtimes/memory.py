"""Sharing a GPU's memory among the blocks that are blended on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Condition, get_ident


class MemoryBudget:
    """The bytes that blocks may take together, over all the runs that share a runtime."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._holders: list[int] = []
        self._changed = Condition()

    @contextmanager
    def reserve(self, size: int, count: int) -> Iterator[int]:
        """Yield how many of `count` blocks of `size` bytes may be under way, which is at least 1.

        If none fits, this waits for the runs of other threads, as on a Dask worker.
        """
        thread = get_ident()
        with self._changed:
            self._changed.wait_for(
                lambda: size <= self._free or not self._holders or thread in self._holders
            )
            count = max(min(count, self._free // size), 1)
            self._free -= count * size
            self._holders.append(thread)
        try:
            yield count
        finally:
            with self._changed:
                self._free += count * size
                self._holders.remove(thread)
                self._changed.notify_all()
