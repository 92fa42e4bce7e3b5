"""Running another program, apart from QGIS's own Python, GDAL and PROJ."""

from __future__ import annotations

import os
import queue
import signal
import subprocess  # nosec B404
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from qgis.core import QgsProcessingException, QgsProcessingFeedback

SET_BY_QGIS = (
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "PROJ_DATA",
    "PROJ_LIB",
    "PYTHONHOME",
    "PYTHONPATH",
    "QGIS_PLUGINPATH",
    "QGIS_PREFIX_PATH",
    "QT_PLUGIN_PATH",
    "VIRTUAL_ENV",
)
POLL_SECONDS = 0.05


def stop_if_cancelled(feedback: QgsProcessingFeedback) -> None:
    """Raise once the user has pressed Cancel, so that QGIS looks for no output."""
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled.")


def run(
    command: Sequence[str],
    feedback: QgsProcessingFeedback,
    on_output: Callable[[str], None] | None = None,
    on_diagnostic: Callable[[str], None] | None = None,
    settings: Mapping[str, str] | None = None,
) -> None:
    """Run a program to its end, or kill it when the user cancels.

    Args:
        command: The program and its arguments. No shell reads them.
        feedback: Says whether the user has cancelled.
        on_output: Takes each line of standard output.
        on_diagnostic: Takes each line of standard error.
        settings: Further environment variables.

    Raises:
        QgsProcessingException: With the one line that best says why the program failed.
    """
    diagnostics: deque[str] = deque(maxlen=200)
    process = _start(command, settings)
    try:
        for stream, line in _lines(process, feedback):
            if stream is process.stderr:
                diagnostics.append(line)
            handler = on_diagnostic if stream is process.stderr else on_output
            if handler:
                handler(line)
    except BaseException:
        _kill(process)
        raise
    finally:
        process.wait()
    if process.returncode:
        raise QgsProcessingException(
            failure_reason(Path(command[0]).name, process.returncode, diagnostics)
        )


def clean_environment() -> dict[str, str]:
    """Return the environment variables of a child."""
    environment = {name: value for name, value in os.environ.items() if name not in SET_BY_QGIS}
    for name in ("SSL_CERT_DIR", "SSL_CERT_FILE"):  # On Windows, QGIS names some that it lacks.
        if name in environment and not Path(environment[name]).exists():
            del environment[name]
    return {**environment, "PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}


def _start(
    command: Sequence[str], settings: Mapping[str, str] | None = None
) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(  # nosec B603
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**clean_environment(), **(settings or {})},
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # A process group of its own, for `_kill`.
            creationflags=subprocess.CREATE_NO_WINDOW if sys.platform == "win32" else 0,
        )
    except OSError as error:
        raise QgsProcessingException(
            f"Cannot start {command[0]} ({error.strerror}): run Raster > rsisod > Set up engine."
        ) from error


def _lines(
    process: subprocess.Popen[str], feedback: QgsProcessingFeedback
) -> Iterator[tuple[IO[str], str]]:
    """Yield the lines of both streams. Threads read them, so a silent child can be cancelled."""
    lines: queue.SimpleQueue[tuple[IO[str], str]] = queue.SimpleQueue()

    def read(stream: IO[str]) -> None:
        with stream:
            for line in stream:
                if line.strip():
                    lines.put((stream, line.rstrip()))

    readers = [
        threading.Thread(target=read, args=(stream,), daemon=True)
        for stream in (process.stdout, process.stderr)
    ]
    for reader in readers:
        reader.start()
    while any(reader.is_alive() for reader in readers) or not lines.empty():
        stop_if_cancelled(feedback)
        with suppress(queue.Empty):
            yield lines.get(timeout=POLL_SECONDS)


def _kill(process: subprocess.Popen[str]) -> None:
    """End the child and the processes that it started."""
    if sys.platform == "win32":
        taskkill = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        _start([str(taskkill), "/F", "/T", "/PID", str(process.pid)]).communicate()
    else:
        # macOS says PermissionError where the group has already ended.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def failure_reason(program: str, status: int, diagnostics: Sequence[str]) -> str:
    """Return the one line that best says why a program failed."""
    for line in reversed(diagnostics):
        label, _, text = line.partition(": ")
        if label.lower() == "error":
            return text
    last = f": {diagnostics[-1].strip()}" if diagnostics else "."
    return f"{program} ended with status {status}{last}"
