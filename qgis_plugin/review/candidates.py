"""Objects that wait for the user's word before they enter the layer."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import QgsGeometry

from .shapes import Found


class Candidates:
    """The result of one search, the strongest first.

    Attributes:
        free: The indices of those that are neither in the layer nor rejected.
        searched: Where the search was made.
    """

    def __init__(self, objects: Sequence[Found] = (), searched: QgsGeometry | None = None) -> None:
        # Not by the peak, which specks of a few sure pixels would lead.
        self.objects = sorted(objects, key=lambda each: -each.columns["score"])
        self.searched = searched
        self.free: set[int] = set()
        self._share = 0.0
        self._end: int | None = None

    def show(self, share: float) -> None:
        """Show that share of the free ones, from the strongest down."""
        self._share, self._end = share, None

    def shown(self) -> list[int]:
        """Return their indices. When one is accepted, no weaker one takes its place."""
        free = sorted(self.free)
        if self._share == 1 or not free:
            return free
        if self._end is None:
            count = math.ceil(self._share * len(free))
            self._end = free[count - 1] + 1 if count else 0
        return [index for index in free if index < self._end]
