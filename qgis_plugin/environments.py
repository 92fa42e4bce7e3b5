"""The engine's private Python environments, in the QGIS profile.

An environment cannot be moved once built. So each set-up builds in a new folder, and one small
file names the folder in use: until that file is replaced, the working engine is untouched.
"""

from __future__ import annotations

import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingException

POINTER = "current.txt"


def bundled_wheel() -> Path:
    """Return the wheel of rsisod that the plugin's zip carries."""
    for wheel in Path(__file__).parent.glob("rsisod-*.whl"):
        return wheel
    raise QgsProcessingException(
        "This copy of the plugin has no engine: install the zip from scripts/package_plugin.py."
    )


def current() -> Path | None:
    """Return the environment in use, if one has been set up."""
    pointer = _home() / POINTER
    if not pointer.is_file():
        return None
    environment = _home() / pointer.read_text(encoding="utf-8")
    return environment if interpreter(environment).exists() and _has_base(environment) else None


def is_stale(environment: Path) -> bool:
    """Tell whether another version of the plugin built the environment."""
    return not environment.name.startswith(_prefix())


def interpreter(environment: Path) -> Path:
    """Return an environment's Python."""
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def engine_command(environment: Path) -> list[str]:
    """Return the command that starts rsisod in an environment.

    Its `rsisod` script would not do: that may hand the profile's path to a shell.
    """
    return [str(interpreter(environment)), "-I", "-X", "utf8", "-m", "rsisod"]


@contextmanager
def replacement() -> Iterator[Path]:
    """Yield an empty folder, which becomes the environment in use if the block succeeds."""
    environment = _home() / f"{_prefix()}{secrets.token_hex(4)}"
    environment.mkdir(parents=True)
    try:
        yield environment
        (environment / POINTER).write_text(environment.name, encoding="utf-8")
        (environment / POINTER).replace(_home() / POINTER)
    except BaseException:
        shutil.rmtree(environment, ignore_errors=True)
        raise
    for other in _home().glob("engine-*"):
        if other != environment:
            shutil.rmtree(other, ignore_errors=True)


def _has_base(environment: Path) -> bool:
    """Tell whether the Python that it was made from is still there, as after upgrading QGIS."""
    settings = environment / "pyvenv.cfg"
    text = settings.read_text(encoding="utf-8", errors="replace") if settings.is_file() else ""
    return all(Path(home).is_dir() for home in re.findall(r"(?m)^home = (.+)$", text))


def _home() -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "rsisod").absolute()


def _prefix() -> str:
    version = bundled_wheel().name.split("-")[1]
    return f"engine-{version}-"
