"""What every command shares: its common options, its output and its exit status."""

import json as jsonlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

import typer

from rsisod.errors import InputError, RsisodError
from rsisod.progress import Pace, Reporter, TerminalBar

Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print errors only.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines: progress, then one result.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show an error's traceback.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda|mps", help="Where the model runs.")]

INTERRUPTED = 130
LOG_INTERVAL = 30.0  # seconds between progress lines where stderr is not a terminal


class Console(Reporter):
    """A command's output. This base class serves `--quiet`, and prints errors only."""

    def result(self, text: str, fields: Mapping[str, object]) -> None:
        """End the command with a line for people, or with `fields` for programs."""

    def error(self, text: str) -> None:
        """Print one line on stderr."""
        self.close()
        print("error:", " ".join(text.splitlines()), file=sys.stderr, flush=True)

    def close(self) -> None:
        """Give the terminal back."""


class JsonConsole(Console):
    """One JSON object a line on stdout; with `quiet`, the result alone."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet

    def message(self, text: str) -> None:
        self._emit("message", {"text": text})

    def progress(self, stage: str, done: float, total: float) -> None:
        self._emit("progress", {"stage": stage, "done": done, "total": total})

    def result(self, text: str, fields: Mapping[str, object]) -> None:
        self._emit("result", fields)

    def _emit(self, event: str, fields: Mapping[str, object]) -> None:
        if event == "result" or not self._quiet:
            print(jsonlib.dumps({"event": event, **fields}, default=str), flush=True)


class LogConsole(Console):
    """Plain lines, for a pipe or a log file: news on stderr, the result on stdout."""

    def __init__(self) -> None:
        self._pace = Pace(LOG_INTERVAL)

    def message(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def progress(self, stage: str, done: float, total: float) -> None:
        if line := self._pace.news(stage, done, total):
            self.message(line)

    def result(self, text: str, fields: Mapping[str, object]) -> None:
        self.close()
        print(text, flush=True)


class TerminalConsole(TerminalBar, LogConsole):
    """The same lines, above a progress bar that shows the time left."""


@contextmanager
def command(*, quiet: bool, json: bool, verbose: bool) -> Iterator[Console]:
    """Run a command's body, turning any error into one line and an exit status."""
    console: Console
    if json:
        console = JsonConsole(quiet)
    elif quiet:
        console = Console()
    else:
        console = TerminalConsole() if sys.stderr.isatty() else LogConsole()
    try:
        yield console
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        console.error("interrupted")
        raise typer.Exit(INTERRUPTED) from None
    except Exception as error:
        if verbose:
            console.close()
            traceback.print_exc()
        if isinstance(error, RsisodError):
            console.error(str(error))
        else:
            console.error(f"{type(error).__name__}: {error} (--verbose shows the traceback)")
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        console.close()
