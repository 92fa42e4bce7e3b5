"""How a long job tells its caller what it is doing, and the bars that show it."""

import html
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

DELAY = 2.0  # seconds before a call from Python shows its bar
NOTEBOOK_INTERVAL = 0.5


class Reporter:
    """Receives news of a running job. This base class ignores it, and so shows no progress bar.

    Example:
        >>> class Printer(rsisod.Reporter):
        ...     def progress(self, stage, done, total):
        ...         if done == total:
        ...             print(stage, "is done")
        >>> objects = rsisod.detect("sample_tiles/rotterdam_tanks.tif", reporter=Printer())
        Detecting is done
    """

    def message(self, text: str) -> None:
        """Take one line worth showing, such as how a scene was read."""

    def progress(self, stage: str, done: float, total: float) -> None:
        """Take the amount of work done so far in a stage."""


def counting(items: Iterable[T], stage: str, total: int, reporter: Reporter) -> Iterator[T]:
    """Pass items on, and report each as done."""
    for done, item in enumerate(items, 1):
        reporter.progress(stage, done, total)
        yield item


class TerminalBar(Reporter):
    """A bar on stderr that shows the time left, and is gone once it is closed."""

    _bar: "Progress | None" = None
    _stage: str | None = None

    def progress(self, stage: str, done: float, total: float) -> None:
        if self._bar is None:
            self._bar = _start_bar()
        task = self._bar.task_ids[0]
        if stage != self._stage:
            self._stage = stage
            self._bar.reset(task, description=stage, total=total, completed=done)  # type: ignore[arg-type]
        self._bar.update(task, total=total, completed=done)

    def close(self) -> None:
        """Give the terminal back."""
        if self._bar is not None:
            self._bar.stop()
            self._bar = self._stage = None


def _start_bar() -> "Progress":
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=300,
    )
    bar.add_task("")
    bar.start()
    return bar


class Pace:
    """Words the progress of a stage with the time left, at most once in `interval` seconds."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._stage: str | None = None
        self._first_done = self._started = self._told = 0.0

    def news(self, stage: str, done: float, total: float) -> str | None:
        """Take the work done so far, and return a line if one is due."""
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._first_done, self._started, self._told = stage, done, now, now
        elif now - self._told >= self._interval and self._first_done < done < total:
            self._told = now
            left = round((now - self._started) * (total - done) / (done - self._first_done))
            clock = f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02}"
            return f"{stage} {done / total:.0%}, {clock} left"
        return None


class NotebookBar(Reporter):
    """The same in a Jupyter cell, as plain HTML: rich's own bar would need ipywidgets."""

    def __init__(self) -> None:
        self._pace = Pace(NOTEBOOK_INTERVAL)
        self._output: Any = None

    def progress(self, stage: str, done: float, total: float) -> None:
        text = self._pace.news(stage, done, total)
        if text is None and self._output is None and total:
            text = f"{stage} {done / total:.0%}"
        if text is not None:
            bar = f'<progress value="{done:g}" max="{total:g}"></progress> {html.escape(text)}'
            self._show({"text/html": bar, "text/plain": text})

    def close(self) -> None:
        """Empty the bar's place in the cell."""
        if self._output is not None:
            self._show({"text/html": "", "text/plain": ""})

    def _show(self, data: dict[str, str]) -> None:
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(data, raw=True, display_id=True)
        else:
            self._output.update(data, raw=True)


class _Delayed(Reporter):
    """Passes progress on once a run has proved long."""

    def __init__(self, bar: Reporter) -> None:
        self._bar, self._due, self._shown = bar, time.monotonic() + DELAY, False

    def progress(self, stage: str, done: float, total: float) -> None:
        self._shown = self._shown or (done < total and time.monotonic() >= self._due)
        if self._shown:
            self._bar.progress(stage, done, total)


@contextmanager
def reporting(reporter: Reporter | None) -> Iterator[Reporter]:
    """Yield the reporter of a call from Python, and restore the warning filters after it.

    shapely and rasterio silence warnings for a moment. When two threads do so at once, the
    silence can stay, and would hide that a scene was left out. Or it can end early.
    """
    with warnings.catch_warnings(), _or_a_bar(reporter) as chosen:
        warnings.filterwarnings("ignore", ".*geotransform", module="rasterio.features")
        yield chosen


@contextmanager
def _or_a_bar(reporter: Reporter | None) -> Iterator[Reporter]:
    """Yield the caller's reporter, or else a bar for a long run, if somebody is watching."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    in_notebook = hasattr(shell, "kernel")
    # A program may have no stderr, or in its place something that only writes to a log.
    watched = in_notebook or getattr(sys.stderr, "isatty", bool)()
    if reporter is not None or not watched or os.environ.get("RSISOD_PROGRESS") == "0":
        yield reporter or Reporter()
        return
    bar = NotebookBar() if in_notebook else TerminalBar()
    try:
        yield _Delayed(bar)
    finally:
        bar.close()
