"""Staged writing: every file is built in a hidden folder, and appears whole or not at all.

Model files are written through this too, so it imports no geo package.
"""

import glob
import os
import secrets
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from rsisod.errors import OutputError
from rsisod.paths import StrPath

# Below this many free bytes, a failed write is put down to a full disk.
NEARLY_FULL = 2**20


def check_file(
    path: StrPath, *, overwrite: bool, inputs: Collection[Path] = (), in_place: bool = False
) -> None:
    """Refuse a file that cannot be written, or whose writing would lose data.

    With `in_place`, it will be changed and not replaced, so other programs may have it open.

    Raises:
        OutputError: With the cause and the remedy.
    """
    path = Path(path)
    with writing(path):
        if any(_same_file(path, Path(source)) for source in inputs):
            raise OutputError(f"{path} is also an input: choose another output path")
        if path.is_dir():
            raise OutputError(f"{path} is a folder: name a file to write")
        if path.exists() and not overwrite:
            raise OutputError(f"{path} exists: pass --overwrite to replace it")
        if path.exists() and not os.access(path, os.W_OK):
            raise OutputError(f"{path} is read-only: choose another output path")
        if path.is_file() and not in_place:
            path.rename(path)  # This changes nothing, but fails on Windows if the file is open.
        folder = path.resolve().parent
        if not folder.is_dir():
            raise OutputError(f"cannot write {path}: there is no folder {folder}; create it first")
        with _new_folder(folder, ".rsisod-") as probe:
            (probe / "probe").write_bytes(b"\0")


@contextmanager
def writing(path: Path, *more: type[Exception]) -> Iterator[None]:
    """Turn a failure of the disk or SQLite, or one of `more`, into an error that names `path`."""
    failures: tuple[type[Exception], ...] = (OSError, sqlite3.Error, *more)
    try:
        yield
    except failures as error:
        raise OutputError(f"cannot write {path}: {_explain(error, path)}") from error


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `path`, from which a finished file can be renamed into place.

    Folders that killed runs left there are removed. A lock tells them from those in use.
    """
    path = path.resolve()
    prefix = f".{path.name[:40]}.staging-"
    with ExitStack() as stack:
        with writing(path):
            for lock in path.parent.glob(f"{glob.escape(prefix)}*/lock"):
                with suppress(sqlite3.Error):
                    _lock(lock).close()
                    shutil.rmtree(lock.parent, ignore_errors=True)
            folder = stack.enter_context(_new_folder(path.parent, prefix))
            stack.enter_context(closing(_lock(folder / "lock")))
        yield folder


@contextmanager
def staged_file(path: Path, overwrite: bool, sidecars: Collection[str] = ()) -> Iterator[Path]:
    """Yield where to build a file that takes the place of `path` if the block ends without error.

    `sidecars` are the endings that other programs add to the file's name for their own notes on it.
    """
    check_file(path, overwrite=overwrite)
    with staging(path) as folder:
        staged = folder / f"new{path.suffix.lower()}"
        yield staged
        # A long run gives someone else time to take the name.
        check_file(path, overwrite=overwrite)
        with writing(path):
            publish(staged, path.resolve(), suffixed(staged, path.resolve(), sidecars))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Like `staged_file`, for a file that is always replaced and is written inside the block."""
    with staged_file(path, overwrite=True) as staged, writing(path):
        yield staged


@contextmanager
def staged_files(folder: Path, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """Yield where to build the files `names`, which move into `folder` if the block succeeds."""
    if not overwrite and (taken := next((n for n in names if (folder / n).exists()), None)):
        raise OutputError(f"{folder / taken} exists: pass --overwrite or give another folder")
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"cannot write to {folder}, which is a file: give a folder")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with staging(folder / "files") as place:
            yield place
            for name in names:
                publish(place / name, folder / name, {})


def publish(staged: Path, path: Path, sidecars: dict[Path, Path]) -> None:
    """Rename a staged file into place, with its sidecars.

    Args:
        staged: The finished file, in a staging folder.
        path: Where it goes.
        sidecars: For each sidecar that `path` can have, where a new one would have been staged.
            An old sidecar with no successor is removed, as it would misdescribe the new file.
    """
    new = [(source, target) for target, source in sidecars.items() if source.exists()]
    for source in [staged, *(source for source, _ in new)]:
        with source.open("r+b") as file:
            os.fsync(file.fileno())
    # With sidecars the main file leaves first and comes back last, so no reader finds a mixture.
    old = [file for file in [*([path] if new else []), *sidecars] if file.exists()]
    aside = [(file, staged.with_name(f"old-{number}")) for number, file in enumerate(old)]
    done = []
    try:
        for source, target in [*aside, *new, (staged, path)]:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def suffixed(staged: Path, path: Path, endings: Collection[str]) -> dict[Path, Path]:
    """Return the `sidecars` of `publish` for those named by adding to the whole file name."""
    return {Path(f"{path}{ending}"): Path(f"{staged}{ending}") for ending in endings}


@contextmanager
def _new_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a temporary folder with its parent's permissions.

    On Windows, a file that leaves one of `tempfile`'s stays private to its owner, and `tempfile`
    tries two billion names in a folder that cannot be written.
    """
    folder = parent / f"{prefix}{secrets.token_hex(4)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _lock(path: Path) -> sqlite3.Connection:
    """Take a lock that ends with the process. SQLite's are the ones that work on every system."""
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("BEGIN EXCLUSIVE")
    return connection


def _explain(error: Exception, path: Path) -> str:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return "another program has locked it; save or close it there, and run again"
    if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        return "it is damaged or not a GeoPackage; move it away or choose another output path"
    if isinstance(error, PermissionError):
        return (
            "permission denied; close it in QGIS and other programs, or choose another output path"
        )
    with suppress(OSError):
        disk = shutil.disk_usage(path.resolve().parent)
        if code == "SQLITE_FULL" or disk.free < NEARLY_FULL < disk.total:
            return "the disk is full; free some space or choose another output path"
    cause = getattr(error, "strerror", None) or " ".join(str(error).split())
    return f"{cause}; check the free space or choose another output path"
