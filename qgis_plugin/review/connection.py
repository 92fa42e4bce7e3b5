"""The client of `rsisod serve`. It never waits, and it starts a dead engine again."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QObject, QProcess, QProcessEnvironment, pyqtSignal

from ..child import clean_environment, failure_reason
from ..engine import find_engine

SET_UP = "run Raster > rsisod > Set up engine."
LOG_BYTES = 4000
KILL_MS = 500


@dataclass
class Request:
    """A call of one of the engine's methods, which ends in `on_result` or `on_error`."""

    method: str
    params: dict[str, Any]
    on_result: Callable[[dict[str, Any]], None]
    on_error: Callable[[str], None]
    on_progress: Callable[[float], None]
    messages: list[str] = field(default_factory=list)
    number: int = 0
    repeated: bool = False


class Connection(QObject):
    """One engine, started by the first request."""

    restarted = pyqtSignal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._process: QProcess | None = None
        self._command: list[str] | None = None
        self._pending: dict[int, Request] = {}
        self._numbers = itertools.count(1)
        self._held: str | None = None
        self._log = b""
        self._ready = self._answered = False

    @property
    def is_busy(self) -> bool:
        """Whether a request is unanswered."""
        return bool(self._pending)

    def send(self, request: Request) -> None:
        """Ask the engine."""
        request.number = next(self._numbers)
        self._pending[request.number] = request
        if self._process is not None and self._command == find_engine():
            self._write(request)
        else:
            self._start()

    def cancel(self, request: Request) -> None:
        """Stop a request, whose functions are then not called."""
        if self._pending.pop(request.number, None) and self._process is not None:
            self._write_line(next(self._numbers), "cancel", {"id": request.number})

    def hold(self, scene: str | None) -> None:
        """Note which scene the engine keeps open, and have it let go of the one before."""
        if self._held not in (None, scene) and self._process is not None:
            self._write_line(next(self._numbers), "close", {"scene": self._held})
        self._held = scene

    def close(self) -> None:
        """End the engine, and forget what it was asked."""
        self._pending.clear()
        process = self._process
        self._end_process()
        if process is not None:
            process.waitForFinished(KILL_MS)  # Qt objects to losing a process that still runs.

    def _start(self) -> None:
        self._end_process()
        self._command = find_engine()
        if self._command is None:
            self._fail(list(self._pending), f"The rsisod engine was not found: {SET_UP}")
            return
        environment = QProcessEnvironment()
        for name, value in clean_environment().items():
            environment.insert(name, value)
        self._log, self._ready, self._answered = b"", False, False
        self._process = process = QProcess(self)
        process.setProcessEnvironment(environment)
        process.readyReadStandardOutput.connect(self._read)
        process.readyReadStandardError.connect(self._read_log)
        process.finished.connect(self._died)
        process.errorOccurred.connect(self._broke)
        process.start(self._command[0], [*self._command[1:], "serve"])
        for request in list(self._pending.values()):
            self._write(request)

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        process.disconnect()
        process.finished.connect(process.deleteLater)
        process.kill()

    def _write(self, request: Request) -> None:
        self._write_line(request.number, request.method, request.params)

    def _write_line(self, number: int, method: str, params: dict[str, Any]) -> None:
        line = json.dumps({"id": number, "method": method, "params": params})
        self._process.write(f"{line}\n".encode())

    def _read(self) -> None:
        while self._process is not None and self._process.canReadLine():
            line = bytes(self._process.readLine())
            if line.startswith(b"{"):
                self._take(json.loads(line))

    def _take(self, answer: dict[str, Any]) -> None:
        self._ready = True
        request = self._pending.get(answer.get("id"))
        if request is None:
            return
        if "progress" in answer:
            request.on_progress(answer["progress"])
        elif "message" in answer:
            request.messages.append(answer["message"])
        elif "error" in answer:
            self._fail([request.number], answer["error"]["message"])
        elif "result" in answer:
            self._answered = True
            self._pending.pop(request.number).on_result(answer["result"])

    def _read_log(self) -> None:
        self._log = (self._log + bytes(self._process.readAllStandardError()))[-LOG_BYTES:]

    def _broke(self, error: QProcess.ProcessError) -> None:
        if error == QProcess.ProcessError.FailedToStart:
            self._end_process()
            self._fail(list(self._pending), f"Cannot start {self._command[0]}: {SET_UP}")

    def _died(self, status: int) -> None:
        self._end_process()
        lines = self._log.decode(errors="replace").strip().splitlines()
        reason = failure_reason(Path(self._command[0]).name, status, lines).rstrip(".")
        if not self._ready:
            text = f"The engine does not start, or is too old ({reason}): {SET_UP}"
            self._fail(list(self._pending), text)
            return
        # What was asked twice may be what kills it.
        given_up = [number for number, request in self._pending.items() if request.repeated]
        self._fail(given_up, f"The engine stopped twice on this ({reason}). Your edits are kept.")
        for request in self._pending.values():
            request.repeated = True
        if self._pending or self._answered:  # Else it would be started for ever.
            self._start()
            if not given_up:
                self.restarted.emit("The engine stopped and was started again. No edit was lost.")

    def _fail(self, numbers: list[int], message: str) -> None:
        for request in [self._pending.pop(number) for number in numbers]:
            request.on_error(message)
