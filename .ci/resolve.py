"""Checks that the engine resolves to wheels on each system and Python that the plugin accepts."""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
SYSTEMS = runpy.run_path(str(ROOT / "qgis_plugin/systems.py"))
# Python's name of the platform, uv's name of the target, and whether it can train.
TARGETS = [
    ("win32", "x86_64-pc-windows-msvc", True),
    ("darwin", "aarch64-apple-darwin", True),
    ("darwin", "x86_64-apple-darwin", False),
    ("linux", "x86_64-manylinux_2_28", True),
    ("linux", "aarch64-manylinux_2_28", False),
]


def resolves(target: str, minor: int, training: bool) -> bool:
    """Resolve as set-up would, and print the outcome."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--only-binary=:all:"]
    command += [f"--python-platform={target}", f"--python-version=3.{minor}"]
    command += ["--no-python-downloads", "pyproject.toml", *["--extra=train"] * training]
    oldest_mac = {"MACOSX_DEPLOYMENT_TARGET": "14.0" if training else "13.0"}
    run = subprocess.run(
        command, cwd=ROOT, env=os.environ | oldest_mac, capture_output=True, text=True
    )
    outcome = run.stderr if run.returncode else "resolves"
    print(f"{target}, Python 3.{minor}{', training' * training}: {outcome}\n", end="")
    return not run.returncode


cases = [
    (target, minor, training)
    for platform, target, trains in TARGETS
    for training in sorted({False, trains})
    for minor in range(SYSTEMS["OLDEST_PYTHON"], SYSTEMS["newest_python"](platform, training) + 1)
]
with ThreadPoolExecutor(4) as pool:
    sys.exit(not all(list(pool.map(resolves, *zip(*cases, strict=True)))))
