"""Write the QGIS plugin's zip, ready for Install from ZIP. It needs only pip."""

import argparse
import subprocess  # nosec B404
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "qgis_plugin"
# QGIS imports the plugin by this name, so it must not be the engine's.
PACKAGE = "rsisod_qgis"
MAX_BYTES = 25_000_000  # The limit of QGIS's plugin repository.


def build_wheel(folder: Path) -> Path:
    """Build rsisod's wheel in an empty folder."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps"]
    command = [*pip, "--wheel-dir", str(folder), str(ROOT)]
    if subprocess.run(command).returncode:  # nosec B603
        sys.exit("error: pip could not build the wheel: see its messages above")
    return next(folder.glob("*.whl"))


def write_zip(wheel: Path, folder: Path) -> Path:
    """Write the plugin, which carries the wheel and takes its version."""
    version = wheel.name.split("-")[1]
    metadata = (SOURCE / "metadata.txt").read_text(encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PACKAGE}-{version}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{PACKAGE}/metadata.txt", f"{metadata}version={version}\n")
        for file in sorted(SOURCE.rglob("*.py")):
            archive.write(file, f"{PACKAGE}/{file.relative_to(SOURCE).as_posix()}")
        for file in (*SOURCE.glob("*.svg"), ROOT / "LICENSE", wheel):
            archive.write(file, f"{PACKAGE}/{file.name}")
    return path


def main() -> None:
    """Write the zip and print its path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="folder (default: dist)")
    folder = parser.parse_args().out
    with tempfile.TemporaryDirectory() as scratch:
        path = write_zip(build_wheel(Path(scratch)), folder)
    if path.stat().st_size > MAX_BYTES:
        sys.exit(f"error: {path} is over the {MAX_BYTES // 10**6} MB that a QGIS plugin may have")
    print(path)


if __name__ == "__main__":
    main()
