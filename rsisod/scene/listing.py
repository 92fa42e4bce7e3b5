"""The rasters in a folder, an archive or a Landsat product."""

import os
import re
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from rsisod.errors import SceneError

RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".j2k", ".png", ".jpg", ".jpeg", ".webp"}
RASTER_SUFFIXES |= {".img", ".ntf", ".bil", ".bsq", ".bip", ".ecw", ".sid"}
MTL = re.compile(r"_MTL\.(txt|xml|json)$", re.IGNORECASE)
_SAFE_LISTING = re.compile(r"MTD_MSIL\w\w\.xml|S2\w_\w{4}_MTD_SAFL\w+\.xml")
_ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
_PRODUCT = re.compile(r"S2[A-D]_MSIL|L[COTEM]0\d_L[12]\w\w_\d{6}_|.*\.SAFE$")


def list_rasters(path: Path) -> list[str]:
    """List what a folder, an archive or an MTL file holds; nothing for any other path.

    Raises:
        SceneError: An archive is damaged, or a product holds no raster.
    """
    if not os.path.lexists(path):
        return []
    if path.is_dir():
        return _in_folder(path)
    if _ARCHIVE.search(path.name):
        return _in_archive(path)
    if MTL.search(path.name):
        start, entries = MTL.sub("_", path.name), sorted(path.parent.iterdir())
        if not _has_band_files(start, entries):
            raise SceneError(f"{path.name} has no band files beside it: add {start}*.TIF")
        return [
            str(file) for file in entries if file.name.startswith(start) and _is_wanted(file.name)
        ]
    return []


def _has_band_files(start: str, entries: list[Path]) -> bool:
    return any(
        entry.name.startswith(start)
        and entry.suffix.lower() in RASTER_SUFFIXES
        and re.search(r"(?i)(?<![a-z0-9])b(and)?\d", entry.name.removeprefix(start))
        for entry in entries
    )


def _is_wanted(name: str) -> bool:
    return Path(name).suffix.lower() in RASTER_SUFFIXES or bool(MTL.search(name))


def _in_folder(folder: Path) -> list[str]:
    entries = sorted(folder.glob("[!.]*"))
    if listings := [str(entry) for entry in entries if _SAFE_LISTING.fullmatch(entry.name)]:
        return listings
    if folder.suffix.upper() == ".SAFE" and (folder / "GRANULE").is_dir():
        raise SceneError(f"{folder.name} lacks its MTD_MSIL file: unpack or fetch it again")
    files = [entry for entry in entries if _is_wanted(entry.name) and not entry.is_dir()]
    # An MTL file often stays beside a composite of its bands.
    files = [
        file
        for file in files
        if not MTL.search(file.name) or _has_band_files(MTL.sub("_", file.name), files)
    ]
    packed = []
    for entry in entries:
        archive, stem = _ARCHIVE.search(entry.name), _ARCHIVE.sub("", entry.name)
        if _PRODUCT.match(entry.name) and (archive or entry.is_dir()):
            # A product that was unpacked where it lies must not be done twice.
            unpacked = any(other.name.startswith(stem) and other.is_dir() for other in entries)
            if not (archive and (unpacked or _has_band_files(stem, files))):
                packed.append(entry)
        elif not files and (archive or entry.suffix.lower() == ".nc"):
            packed.append(entry)
    return [str(entry) for entry in files + packed]


def unread_subfolders(folder: Path, listed: list[str]) -> list[str]:
    """Name the subfolders that have rasters directly in them, and that a listing leaves out."""
    if not folder.is_dir() or any(_SAFE_LISTING.fullmatch(Path(file).name) for file in listed):
        return []
    return [
        f"{inner.name}/"
        for inner in sorted(folder.glob("[!.]*/"))
        if str(inner) not in listed and any(_is_wanted(file.name) for file in inner.glob("[!.]*"))
    ]


def _in_archive(path: Path) -> list[str]:
    kind = "zip" if path.suffix.lower() == ".zip" else "tar"
    try:
        if kind == "zip":
            with zipfile.ZipFile(path) as zipped:
                names = zipped.namelist()
        else:
            with tarfile.open(path) as tarred:
                names = tarred.getnames()
    except PermissionError:
        raise SceneError(f"{path.name} cannot be read: check the permissions") from None
    except (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error):
        raise SceneError(f"{path.name} is truncated or damaged: fetch it again") from None
    members = sorted(PurePosixPath(name.replace("\\", "/")) for name in names)
    members = [member for member in members if not member.name.startswith(".")]
    wanted = [member for member in members if _SAFE_LISTING.fullmatch(member.name)] or [
        member for member in members if _is_wanted(member.name)
    ]
    return [f"/vsi{kind}/{path.as_posix()}/{member}" for member in wanted]


def is_archive(path: Path) -> bool:
    """Tell a zip or tar file by its name."""
    return bool(_ARCHIVE.search(path.name)) and path.is_file()
