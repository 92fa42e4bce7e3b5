"""Work that would hold up the window."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from qgis.PyQt.QtCore import QObject, Qt, QTimer, pyqtSignal

SETTLE_MS = 150  # Long enough for the map to show an edit first.


class Background(QObject):
    """Threads of the panel's own, since a long Processing task can fill those of QGIS."""

    _finished = pyqtSignal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(4, thread_name_prefix="rsisod")
        self._open = True
        self._owed = 0
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        """Whether an outcome is still to be delivered."""
        return self._owed > 0

    def run(self, work: Callable[[], Any], then: Callable[[Future], None]) -> None:
        """Call `work` on another thread, and `then` with its outcome on this one."""

        def announce(future: Future) -> None:
            if self._open:
                self._finished.emit(then, future)

        self._owed += 1
        self._pool.submit(work).add_done_callback(announce)

    def close(self) -> None:
        """Deliver nothing more."""
        self._open = False
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _deliver(self, then: Callable[[Future], None], future: Future) -> None:
        self._owed -= 1
        if self._open:
            then(future)


class Latest(QObject):
    """Work that is done again after each burst of changes. An overtaken outcome is dropped."""

    def __init__(
        self,
        background: Background,
        prepare: Callable[[], Callable[[], Any] | None],
        then: Callable[[Any], None],
    ) -> None:
        """`prepare` returns the work, or None if there is none, and `then` takes its result."""
        super().__init__(background)
        self._background, self._prepare, self._then = background, prepare, then
        self._timer = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._start)
        self._running = self._stale = False

    @property
    def is_busy(self) -> bool:
        """Whether a result is still to come."""
        return self._running or self._timer.isActive()

    def invalidate(self) -> None:
        """Say that something has changed."""
        self._stale = True
        self._timer.start()

    def _start(self) -> None:
        work = None if self._running else self._prepare()
        if work:
            self._running, self._stale = True, False
            self._background.run(work, self._finished)

    def _finished(self, outcome: Future) -> None:
        self._running = False
        if self._stale:
            self._timer.start()
        else:
            self._then(outcome.result())
