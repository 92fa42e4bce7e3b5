"""The transport of `rsisod serve`: JSON lines, queues and cancelling. It knows no method."""

import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple, TypeGuard

from rsisod._version import __version__
from rsisod.errors import InputError, RsisodError
from rsisod.paths import redact
from rsisod.progress import Reporter

PROTOCOL = 1
LONGEST_LINE = 64 * 2**20  # bytes
_WATCH_SECONDS = 0.2

Params = dict[str, Any]
Id = int | str


class RequestError(InputError):
    """A request does not follow the protocol."""


class Method(NamedTuple):
    """What a request can ask for.

    Attributes:
        call: Takes the request's `params` and a reporter, and returns its `result`.
        queue: Requests of one queue are answered in turn, and those of different ones at once.
    """

    call: Callable[[Params, Reporter], dict[str, Any]]
    queue: str


class _Job(Reporter):
    """Passes on the news of one request, and stops its work once it is cancelled."""

    def __init__(self, key: Id, send: Callable[["_Job", dict[str, Any]], bool]) -> None:
        self.key, self._send = key, send

    def message(self, text: str) -> None:
        self._tell({"message": text})

    def progress(self, stage: str, done: float, total: float) -> None:
        self._tell({"stage": stage, "progress": round(done / total, 4) if total else 0})

    def _tell(self, fields: dict[str, Any]) -> None:
        if not self._send(self, fields):
            raise CancelledError


class Server:
    """Gives every request exactly one last answer, whatever is wrong with it."""

    def __init__(self, methods: Mapping[str, Method], write: Callable[[bytes], None]) -> None:
        self._methods, self._write = methods, write
        self._queues = {method.queue: ThreadPoolExecutor(1) for method in methods.values()}
        self._jobs: dict[Id, _Job] = {}
        self._lock = threading.RLock()

    def run(self, requests: BinaryIO) -> None:
        """Take requests until they end, and return when all are answered."""
        self._emit({"ready": True, "protocol": PROTOCOL, "version": __version__})
        for line in _lines(requests):
            self._take(line)
        for queue in self._queues.values():
            queue.shutdown()

    def _take(self, line: bytes) -> None:
        key = None
        try:
            request = _parse(line)
            with self._lock:
                if request["id"] in self._jobs:  # Answering under it would end the other request.
                    raise RequestError(f"request {request['id']!r} is under way: use another id")
            key, name, params = request["id"], request.get("method"), request.get("params", {})
            if not isinstance(params, dict):
                raise RequestError("params must be a JSON object")
            if name == "cancel":
                self._emit({"id": key, "result": {"cancelled": self._cancel(params.get("id"))}})
            elif isinstance(name, str) and name in self._methods:
                method = self._methods[name]
                job = self._jobs[key] = _Job(key, self._send)
                self._queues[method.queue].submit(self._answer, job, method, params)
            else:
                names = ", ".join([*self._methods, "cancel"])
                raise RequestError(f"there is no method {name!r}: choose from {names}")
        except RequestError as error:
            self._emit({"id": key, "error": _describe(error)})

    def _cancel(self, key: object) -> bool:
        if not _is_id(key):
            raise RequestError("cancel takes the id of a request")
        with self._lock:
            job = self._jobs.get(key)
            error = {"kind": "cancelled", "message": "the request was cancelled"}
            return job is not None and self._send(job, {"error": error})

    def _answer(self, job: _Job, method: Method, params: Params) -> None:
        if self._jobs.get(job.key) is not job:
            return
        try:
            self._send(job, {"result": method.call(params, job)})
        except Exception as error:
            if self._jobs.get(job.key) is job:
                self._send(job, {"error": _describe(error)})

    def _send(self, job: _Job, fields: dict[str, Any]) -> bool:
        """Write a line about a job, or return False if the job has had its last."""
        with self._lock:
            if self._jobs.get(job.key) is not job:
                return False
            self._emit({"id": job.key, **fields})
            if fields.keys() & {"result", "error"}:
                del self._jobs[job.key]
            return True

    def _emit(self, fields: dict[str, Any]) -> None:
        with self._lock:
            self._write(json.dumps(fields, allow_nan=False).encode() + b"\n")


def serve_standard_streams(methods: Callable[[], Mapping[str, Method]]) -> None:
    """Serve stdin and stdout, until stdin ends, stdout is closed or the parent process dies.

    Args:
        methods: Imports and returns the methods, once the streams are safe from what that prints.
    """
    # The protocol gets copies of its own, so that nothing that a library prints can break a line.
    # On Windows, loading a DLL also hangs while another thread waits on the standard input.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def write(line: bytes) -> None:
        try:
            answers.write(line)
            answers.flush()
        except OSError:
            os._exit(0)  # Nobody is listening, and no request leaves a file half written.

    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    try:
        Server(methods(), write).run(requests)
    except KeyboardInterrupt:
        os._exit(130)  # Python would wait for the queues' threads.


def _end_with(parent: int) -> None:
    """Exit when orphaned. Another child of that parent may well keep our pipes open."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(0)


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Yield each line that is not blank. Of one that is too long, only the start is kept."""
    while line := stream.readline(LONGEST_LINE + 1):
        rest = line
        while len(rest) > LONGEST_LINE and not rest.endswith(b"\n"):
            rest = stream.readline(LONGEST_LINE + 1)
        if line.strip():
            yield line


def _parse(line: bytes) -> dict[str, Any]:
    if len(line) > LONGEST_LINE:
        raise RequestError(f"a request is over the limit of {LONGEST_LINE >> 20} MB: send less")
    try:
        request = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"a request must be one line of JSON in UTF-8 ({error})") from None
    if not (isinstance(request, dict) and _is_id(request.get("id"))):
        raise RequestError("a request must be a JSON object whose id is text or a whole number")
    return request


def _is_id(value: object) -> TypeGuard[Id]:
    return type(value) in (int, str)


def _describe(error: Exception) -> dict[str, str]:
    kind = "request" if isinstance(error, RequestError) else "input"
    message = str(error)
    if not isinstance(error, InputError):
        kind = "internal"
    if not isinstance(error, RsisodError):
        print(redact("".join(traceback.format_exception(error))), file=sys.stderr, flush=True)
        message = f"{type(error).__name__}: {error}"
    return {"kind": kind, "message": redact(" ".join(message.splitlines()))}
