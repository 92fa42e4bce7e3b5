"""Taking a path from a user, showing one without its secrets, and noticing a changed file."""

import hashlib
import os
import re
from pathlib import Path

from rsisod.errors import InputError

StrPath = str | os.PathLike[str]

_SECRETS = re.compile(r"(?<=/)[^/\s?]*:[^/\s]*@|(?<=://)[^/\s?]*@|\?\S+|\b(?i:password|pwd)=\S+")


def local_path(path: StrPath, what: str) -> Path:
    """Refuse a URL, without repeating it: it may hold a password or a token."""
    if re.search(r"(^|/)\w{2,}:/", Path(path).as_posix()):
        raise InputError(f"{what} cannot be a URL: download it and give its path")
    return Path(path)


def redact(text: str) -> str:
    """Remove the user names, passwords and query strings of any URLs in a text."""
    return _SECRETS.sub("", text)


def file_mark(path: Path) -> tuple[int | str, ...]:
    """Give facts that change with a file's content, without reading more than a megabyte of it.

    A copy can keep the size and the modification time. It cannot keep the time of the last change
    of status, but Windows has none.
    """
    stat, digest = path.stat(), hashlib.sha256()
    if path.is_file():
        with path.open("rb") as file:
            for start in range(0, stat.st_size, max(stat.st_size // 64, 2**14)):
                file.seek(start)
                digest.update(file.read(2**14))
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, digest.hexdigest()
