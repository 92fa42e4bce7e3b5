"""Taking a user's path, and writing a file so that it appears whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rsisod.errors import InputError, OutputError

StrPath = str | os.PathLike[str]


def local_path(path: StrPath, what: str) -> Path:
    """Refuse a URL, without repeating it: it may hold a password or a token."""
    if re.search(r"(^|/)\w{2,}:/", Path(path).as_posix()):
        raise InputError(f"{what} cannot be a URL: download it and give its path")
    return Path(path)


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
