"""Finding the rsisod program, and following the JSON lines that it prints."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from qgis.core import QgsProcessingException, QgsProcessingFeedback, QgsSettings

from . import child, environments

SETTING = "rsisod/executable"
VARIABLE = "RSISOD_EXECUTABLE"


def find_engine() -> list[str] | None:
    """Return the command that starts the engine, or None if there is no engine."""
    chosen = QgsSettings().value(SETTING, "") or os.environ.get(VARIABLE)
    if chosen:
        return [chosen]
    private = environments.current()
    if private:
        return environments.engine_command(private)
    on_path = shutil.which("rsisod")
    return [on_path] if on_path else None


def require_engine(feedback: QgsProcessingFeedback) -> list[str]:
    """Return the command that starts the engine, or say how to get one."""
    engine = find_engine()
    if engine is None:
        raise QgsProcessingException(
            "The rsisod engine was not found: run Raster > rsisod > Set up engine "
            f"(qgis_process run rsisod:setup), or set {VARIABLE} to the rsisod program."
        )
    private = environments.current()
    if (
        private
        and engine == environments.engine_command(private)
        and environments.is_stale(private)
    ):
        feedback.pushWarning("The engine is from another version of the plugin: set it up again.")
    return engine


def run_engine(
    engine: Sequence[str],
    command: str,
    feedback: QgsProcessingFeedback,
    options: Mapping[str, object] | None = None,
    arguments: Sequence[str] = (),
) -> dict[str, Any]:
    """Run one of rsisod's commands, pass on its progress, and return its result.

    Args:
        engine: What `find_engine` returns.
        command: Such as "detect".
        feedback: Takes the messages and the progress.
        options: By their names on the command line. True is a flag; empty values are left out.
        arguments: Positional arguments.
    """
    # The "=" and the "--" keep a value that starts with a dash from being read as an option.
    flags = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in (options or {}).items()
        if value not in (None, "")
    ]
    events = _Events(feedback)
    child.run([*engine, command, "--json", *flags, "--", *arguments], feedback, events.take)
    if events.result is None:
        raise QgsProcessingException(f"{engine[0]} gave no result: it is not the rsisod program.")
    return events.result


class _Events:
    """Turns the engine's output into feedback, and keeps its result."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        self.stage = ""
        self.result: dict[str, Any] | None = None

    def take(self, line: str) -> None:
        if not line.startswith('{"event"'):
            self.feedback.pushConsoleInfo(line)
            return
        event = json.loads(line)
        if event["event"] == "message":
            self.feedback.pushInfo(event["text"])
        elif event["event"] == "progress" and event["total"]:
            if event["stage"] != self.stage:
                self.stage = event["stage"]
                self.feedback.setProgressText(self.stage)
            self.feedback.setProgress(100 * event["done"] / event["total"])
        elif event["event"] == "result":
            self.result = event
