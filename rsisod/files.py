"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rsisod.errors import OutputError

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a staging path beside `path`, which takes its place if the block succeeds."""
    staging = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield staging
        staging.replace(path)
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written ({error.strerror}): choose another place"
        ) from error
    finally:
        if staging.exists():
            staging.unlink()
