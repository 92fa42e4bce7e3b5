"""Folders for the files that are handed to the engine."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProcessingUtils


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a folder that goes when the run ends, by default among Processing's own."""
    parent = parent or Path(QgsProcessingUtils.tempFolder())
    # Not tempfile's: on Windows, it makes files private and hangs where it cannot write.
    folder = parent / f"rsisod-{secrets.token_hex(4)}"
    try:
        folder.mkdir()
    except OSError as error:
        raise QgsProcessingException(f"Cannot write in {parent}: {error.strerror}.") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
