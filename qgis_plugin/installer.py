"""Installing the bundled wheel into a new environment, with uv or with Python's own tools."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import child
from .environments import bundled_wheel, interpreter
from .folders import scratch_folder
from .systems import MAC_LIMITS, OLDEST_PYTHON, newest_python
from .uv import fetch_uv, package_index

CUDA_INDEX = "https://download.pytorch.org/whl/cu130"
# The versions with wheels for the most systems come first.
PYTHONS = ("python3.12", "python3.11", "python3.13", "python3.14", "python3", "python", "py")
VERSION_CHECK = (
    "import sys; sys.exit(sys.maxsize < 2**32 or not (3, {}) <= sys.version_info[:2] <= (3, {}))"
)
# Outside QGIS, its Python may not find its libraries. Debian's has no pip without python3-venv.
LIBRARY_CHECK = "import ctypes, pip, sqlite3, ssl"
# A signed Python on macOS may refuse the libraries of others.
ENGINE_CHECK = "import onnxruntime, pyogrio, rasterio"
# An older wheel will do where the newest release has none, and few users have a compiler.
WHEELS_ONLY = ("--only-binary", ":all:")


def install(environment: Path, training: bool, feedback: QgsProcessingFeedback) -> None:
    """Make the empty folder `environment` a Python environment that holds rsisod.

    It takes the user's uv, else the first Python that proves to suit, else a uv that it fetches.
    """
    if sys.platform == "darwin":
        feedback.pushInfo(MAC_LIMITS)
    build = _Build(environment, training, feedback)
    for uv in _programs("uv"):
        build.with_uv(uv, {})
        return
    if any(map(build.with_python, dict.fromkeys([*own_python(), *_programs(*PYTHONS)]))):
        return
    feedback.pushInfo("No Python here suits the engine, so uv will download one (about 30 MB).")
    with scratch_folder(environment.parent) as folder:
        # It leaves nothing outside the profile, and takes none of the Pythons that have failed.
        settings = {
            "UV_CACHE_DIR": str(folder / "cache"),
            "UV_DEFAULT_INDEX": package_index(),
            "UV_PYTHON_INSTALL_DIR": str(environment.parent / "python"),
            "UV_PYTHON_PREFERENCE": "only-managed",
            "UV_SYSTEM_CERTS": "1",
        }
        build.with_uv(str(fetch_uv(folder, feedback)), settings)


def requirements(training: bool, platform: str) -> list[list[str]]:
    """Return the arguments of each `pip install`, in order."""
    # Always by URL: the name rsisod on a package index is not ours.
    engine = [f"rsisod{'[train]' if training else ''} @ {bundled_wheel().absolute().as_uri()}"]
    if training and platform == "win32":  # Where PyPI's torch has no CUDA.
        return [["--index-url", CUDA_INDEX, "torch", "torchvision"], engine]
    return [engine]


def own_python() -> list[str]:
    """Return QGIS's Python, if it has one as a program. `sys.executable` may be QGIS itself."""
    name = "python.exe" if sys.platform == "win32" else f"bin/python3.{sys.version_info[1]}"
    program = Path(sys.base_prefix, name)
    return [str(program)] if program.is_file() else []


class _Build:
    """The ways to fill one environment."""

    def __init__(self, environment: Path, training: bool, feedback: QgsProcessingFeedback) -> None:
        self.environment, self.feedback = environment, feedback
        self.python = str(interpreter(environment))
        self.newest = newest_python(sys.platform, training)
        self.wanted = requirements(training, sys.platform)

    def with_uv(self, uv: str, settings: Mapping[str, str]) -> None:
        self.feedback.pushInfo(f"Building {self.environment} with {uv}")
        versions = f">=3.{OLDEST_PYTHON},<3.{self.newest + 1}"
        self._run(
            [uv, "venv", "--no-project", "--python", versions, str(self.environment)], settings
        )
        # Without compiled files, the first run of the engine would be slow.
        self._fill([uv, "pip", "install", "--compile-bytecode", "--python", self.python], settings)

    def with_python(self, base: str) -> bool:
        """Tell whether `base` suited. A failed download is an error: no Python would mend it."""
        if not self._works(base, "-c", VERSION_CHECK.format(OLDEST_PYTHON, self.newest)):
            return False
        self.feedback.pushInfo(f"Building {self.environment} with {base}")
        created = self._works(base, "-m", "venv", str(self.environment))
        if created and self._works(self.python, "-c", LIBRARY_CHECK):
            self._fill([self.python, "-I", "-X", "utf8", "-m", "pip", "install", "--no-input"], {})
            if self._works(self.python, "-c", ENGINE_CHECK):
                return True
        self.feedback.pushInfo(f"{base} cannot run the engine.")
        shutil.rmtree(self.environment)
        self.environment.mkdir()
        return False

    def _fill(self, pip_install: Sequence[str], settings: Mapping[str, str]) -> None:
        for done, each in enumerate(self.wanted, start=1):
            self.feedback.setProgress(100 * done / (len(self.wanted) + 2))
            self._run([*pip_install, *WHEELS_ONLY, *each], settings)
        self.feedback.setProgress(100 * (done + 1) / (done + 2))

    def _works(self, python: str, *arguments: str) -> bool:
        try:
            self._run([python, "-I", *arguments], {})
        except QgsProcessingException:
            child.stop_if_cancelled(self.feedback)
            return False
        return True

    def _run(self, command: Sequence[str], settings: Mapping[str, str]) -> None:
        log = self.feedback.pushConsoleInfo
        child.run(command, self.feedback, log, log, settings)


def _programs(*names: str) -> list[str]:
    """Find programs on PATH, and where installers put them: a desktop's QGIS has a short PATH."""
    home = Path.home()
    folders = [*os.get_exec_path(), home / ".local/bin", home / ".cargo/bin"]
    if sys.platform == "win32":
        folders.append(home / "AppData/Local/Microsoft/WinGet/Links")
        folders += home.glob("AppData/Local/Programs/Python/*")
        folders += home.glob("AppData/Local/Python/bin")
    elif sys.platform == "darwin":
        folders += ["/opt/homebrew/bin", "/usr/local/bin"]
    found = (shutil.which(name, path=str(folder)) for name in names for folder in folders)
    # Without Apple's developer tools, this one opens their installer; with them, it is too old.
    stub = "/usr/bin/python3" if sys.platform == "darwin" else None
    return list(dict.fromkeys(program for program in found if program and program != stub))
