"""Installing the bundled wheel into a new environment, with uv or with Python's own tools."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingFeedback

from . import child
from .environments import bundled_wheel, interpreter

CUDA_INDEX = "https://download.pytorch.org/whl/cu130"
# The versions with wheels for the most systems come first.
PYTHONS = ("python3.12", "python3.11", "python3.13", "python3.14", "python3", "python", "py")
# Debian's Python has no ensurepip, and so no pip in a new environment, without python3-venv.
PYTHON_CHECK = (
    "import ensurepip, sys, venv; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, {}))"
)
# An older wheel will do where the newest release has none, and few users have a compiler.
WHEELS_ONLY = ("--only-binary", ":all:")
MAC_LIMITS = "The engine needs macOS 13 or newer, and training needs Apple silicon and macOS 14."


def install(environment: Path, training: bool, feedback: QgsProcessingFeedback) -> None:
    """Make the empty folder `environment` a Python environment that holds rsisod."""
    create, pip_install = _tools(environment, training, feedback)
    feedback.pushInfo(f"Building {environment} with {create[0]}")
    if sys.platform == "darwin":
        feedback.pushInfo(MAC_LIMITS)
    wanted = requirements(training, sys.platform)
    steps = [create, *([*pip_install, *WHEELS_ONLY, *each] for each in wanted)]
    for number, step in enumerate(steps):
        feedback.setProgress(100 * number / (len(steps) + 1))
        child.run(step, feedback, feedback.pushConsoleInfo, feedback.pushConsoleInfo)
    feedback.setProgress(100 * len(steps) / (len(steps) + 1))


def requirements(training: bool, platform: str) -> list[list[str]]:
    """Return the arguments of each `pip install`, in order."""
    # Always by URL: the name rsisod on a package index is not ours.
    engine = [f"rsisod{'[train]' if training else ''} @ {bundled_wheel().absolute().as_uri()}"]
    if training and platform == "win32":  # Where PyPI's torch has no CUDA.
        return [["--index-url", CUDA_INDEX, "torch", "torchvision"], engine]
    return [engine]


def _tools(
    environment: Path, training: bool, feedback: QgsProcessingFeedback
) -> tuple[list[str], list[str]]:
    """Return the command that creates the environment and the one that installs into it."""
    python = str(interpreter(environment))
    newest = 13 if training else 14  # The last Python 3 for which every package has a wheel.
    for uv in _programs("uv"):
        # uv can fetch any Python, and on macOS 13 the wheels end at 3.12.
        versions = f">=3.11,<3.{13 if sys.platform == 'darwin' else newest + 1}"
        # Without compiled files, the first run of the engine would be slow.
        pip_install = [uv, "pip", "install", "--compile-bytecode", "--python", python]
        return [uv, "venv", "--no-project", "--python", versions, str(environment)], pip_install
    for base in _programs(*PYTHONS):
        try:
            child.run([base, "-I", "-c", PYTHON_CHECK.format(newest)], feedback)
        except QgsProcessingException:
            child.stop_if_cancelled(feedback)
            continue
        pip_install = [python, "-I", "-X", "utf8", "-m", "pip", "install", "--no-input"]
        return [base, "-I", "-m", "venv", str(environment)], pip_install
    raise QgsProcessingException(
        f"Set up engine needs uv (docs.astral.sh/uv), or Python 3.11 to 3.{newest} (python.org; on "
        "Debian and Ubuntu, the package python3-venv): install one of them and run it again."
    )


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
    return list(dict.fromkeys(program for program in found if program))
