"""Reading over a network: trying again, and telling a server's failure from a damaged file."""

import base64
import http.client
import logging
import os
import re
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import rasterio

from rsisod.errors import SceneError
from rsisod.paths import redact

T = TypeVar("T")

STALL_SECONDS = 7  # GDAL repeats a stalled request up to six times before it gives up.
_PAUSES = (0, 0.5, 1, 2, 4)
_REFUSALS = {
    401: "needs a login (HTTP 401): check the credentials",
    403: "is forbidden (HTTP 403): check the credentials, or renew a signed URL that has expired",
    404: "is not on its server (HTTP 404): check the URL",
}
_STATUS = re.compile(r"(?:HTTP error code:|HTTP response code:|response_code=) ?(\d+)(?: - (\S+))?")
_heard = threading.local()


class NetworkError(SceneError):
    """A scene's server did not deliver it."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def is_remote(path: str) -> bool:
    """Tell whether reading a path takes a network."""
    return bool(re.search(r"/vsi(curl|s3|gs|az|adls|oss|swift)|\b(https?|ftp|s3|gs|az)://", path))


def http_settings() -> dict[str, str]:
    """Give the GDAL settings under which a failure shows within a minute, with its cause."""
    return {
        "GDAL_HTTP_CONNECTTIMEOUT": str(STALL_SECONDS),
        "GDAL_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS),
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
        "GDAL_HTTP_MULTIPLEX": "NO",  # Or the ranges of one read would stall one after another.
        # Past the header, GDAL names a status only in its warning that it tries again.
        "GDAL_HTTP_MAX_RETRY": "1",
        "GDAL_HTTP_RETRY_CODES": "0,401,403,429,500,502,503,504",
        "GDAL_HTTP_RETRY_DELAY": "0.05",
    }


def _overhear(record: logging.LogRecord) -> bool:
    """Keep GDAL's warnings for the thread that listens, and the secrets in them out of any log."""
    record.msg, record.args = redact(record.getMessage()), ()
    if (status := _STATUS.search(record.msg)) and hasattr(_heard, "statuses"):
        _heard.statuses.append((int(status[1]), status[2] or ""))
    return True


for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_overhear)


class Listener:
    """Hears what servers answer to this thread's GDAL, from now until the next one is made."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        _heard.statuses = []

    def explain(self, path: str, name: str, reason: str) -> NetworkError | None:
        """Give the error for a failure of GDAL's, if a network has a part in it."""
        statuses = [code for code, url in _heard.statuses if _is_imagery(url, path)]
        statuses += [int(status[1]) for status in _STATUS.finditer(reason)]
        if "Range downloading not supported" in reason:
            return NetworkError(f"{name} is on a server without range requests: download it", 416)
        if not statuses and not is_remote(path):
            return None
        if (status := max(statuses, default=0)) >= 400:
            return _answered(name, status)
        if statuses or "CURL error" in reason or time.monotonic() - self._start >= STALL_SECONDS:
            cause = reason.partition("CURL error: ")[2]
            return _unanswered(name, cause, time.monotonic() - self._start)
        return None


def _is_imagery(url: str, path: str) -> bool:
    """Tell the scene's own files from the side files that GDAL looks for in vain."""
    file = url.rstrip(".").rpartition("/")[2]
    return not url or file.lower().endswith((".tif", ".tiff", ".jp2")) or (file or "\0") in path


def _answered(name: str, status: int) -> NetworkError:
    other = f"was not delivered, as its server answered HTTP {status}: try again later"
    return NetworkError(f"{name} {_REFUSALS.get(status, other)}", status)


def _unanswered(name: str, cause: str, seconds: float) -> NetworkError:
    failure = "stalled" if seconds >= STALL_SECONDS else "failed or was dropped"
    return NetworkError(
        f"{name} was not delivered, as the connection to its server {failure}"
        f"{f' ({cause})' if cause else ''}: check the network and try again"
    )


def retrying(action: Callable[[], T], reset: Callable[[], None] = lambda: None) -> T:
    """Do something, and again after `reset` for some seconds while it raises a NetworkError."""
    deadline, pauses = time.monotonic() + 2 * STALL_SECONDS, list(_PAUSES)
    while True:
        try:
            if len(pauses) == len(_PAUSES):
                return action()
            # GDAL remembers failures and half answers. This setting drops them when a file is
            # closed, so the first repeat, which is immediate, may only serve to clear them.
            with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"):
                return action()
        except NetworkError as error:
            refused = 400 <= error.status < 429 and len(pauses) < len(_PAUSES) - 1
            if refused or not pauses or time.monotonic() > deadline:
                raise
        reset()
        time.sleep(pauses.pop(0))


def fetch(url: str, name: str) -> bytes:
    """Download a small document whole, since an API answers no range requests."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = urllib.request.Request(parts._replace(netloc=host).geturl().replace(" ", "%20"))
    if login:
        token = base64.b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    patience = float(os.environ.get("GDAL_HTTP_LOW_SPEED_TIME", STALL_SECONDS))

    def attempt() -> bytes:
        start = time.monotonic()
        try:
            with urllib.request.urlopen(request, timeout=patience or None) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            error.close()
            raise _answered(name, error.code) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = redact(str(getattr(error, "reason", error)))
            raise _unanswered(name, cause, time.monotonic() - start) from None

    return retrying(attempt)
