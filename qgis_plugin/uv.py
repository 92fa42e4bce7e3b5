"""Fetching uv, which can fetch a Python, for a machine that has neither."""

from __future__ import annotations

import hashlib
import html
import io
import os
import platform
import re
import sys
import zipfile
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from qgis.core import QgsBlockingNetworkRequest, QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from .child import stop_if_cancelled
from .systems import UV_VERSION, UV_WHEELS

PYPI = "https://pypi.org/simple"
MIRROR_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
REMEDY = "install uv (docs.astral.sh/uv) or Python 3.12 (python.org), and run it again"


def package_index() -> str:
    """Return the address of the user's mirror, or else of PyPI."""
    return next(filter(None, map(os.environ.get, MIRROR_VARIABLES)), PYPI)


def fetch_uv(folder: Path, feedback: QgsProcessingFeedback) -> Path:
    """Put the pinned release of uv into `folder`, if its hash is right; return the program."""
    system = sys.platform, _machine()
    if system not in UV_WHEELS:
        raise QgsProcessingException(f"The plugin knows no uv for {' on '.join(system)}: {REMEDY}.")
    tag, expected = UV_WHEELS[system]
    name = f"uv-{UV_VERSION}-py3-none-{tag}.whl"
    feedback.pushInfo(f"Downloading {name} (about 20 MB).")
    wheel = _download(_address_of(name, feedback), feedback)
    if f"sha256:{hashlib.sha256(wheel).hexdigest()}" != expected:
        raise QgsProcessingException(
            f"The download of uv has the wrong SHA-256, so it was not run: try again, or {REMEDY}."
        )
    program = folder / ("uv.exe" if sys.platform == "win32" else "uv")
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        program.write_bytes(archive.read(f"uv-{UV_VERSION}.data/scripts/{program.name}"))
    program.chmod(0o700)
    return program


def _machine() -> str:
    if sys.platform == "win32":  # Windows on Arm emulates it, and GDAL has more wheels for it.
        return "amd64"
    # An Intel build of QGIS on Apple silicon is told "x86_64", but the kernel's name is true.
    if sys.platform == "darwin" and "ARM64" in platform.version():
        return "arm64"
    return platform.machine()


def _address_of(name: str, feedback: QgsProcessingFeedback) -> str:
    """Look a file up in the index, since a mirror keeps it in a place of its own."""
    page = f"{package_index().rstrip('/')}/uv/"
    listing = _download(page, feedback).decode(errors="replace")
    link = re.search(rf"""href=["']([^"']*{re.escape(name)})[#"']""", listing)
    if link is None:
        raise QgsProcessingException(f"{urlsplit(page).hostname} does not list {name}: {REMEDY}.")
    return urljoin(page, html.unescape(link[1]))


def _download(address: str, feedback: QgsProcessingFeedback) -> bytes:
    """Fetch through QGIS, which knows the user's proxy and certificates."""
    request = QgsBlockingNetworkRequest()
    error = request.get(QNetworkRequest(QUrl(address)), True, feedback)
    stop_if_cancelled(feedback)
    if error != QgsBlockingNetworkRequest.ErrorCode.NoError:
        # Qt's own words for a status repeat the address, which may hold a password.
        status = request.reply().attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute)
        reason = f"status {status}" if status else request.errorMessage()
        raise QgsProcessingException(
            f"Cannot download uv from {urlsplit(address).hostname} ({reason}): check the proxy in "
            f"Settings > Options > Network, or {REMEDY}."
        )
    return bytes(request.reply().content())
