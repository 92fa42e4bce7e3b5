"""From the paths that a user gives to the scenes that they hold."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from rsisod.errors import SceneError
from rsisod.scene.crs import file_crs
from rsisod.scene.gdal import (
    check_complete,
    display_name,
    is_local,
    local_files,
    open_dataset,
    reading,
)
from rsisod.scene.mosaic import Header, group_tiles, place_tiles
from rsisod.scene.raster import Tile

_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".j2k", ".png", ".jpg", ".jpeg", ".webp", ".img"}
_SUFFIXES |= {".ntf", ".bil", ".bsq", ".bip", ".ecw", ".sid"}


@dataclass(frozen=True)
class Source:
    """One scene: a file, a URL, or the tiles of a mosaic.

    Attributes:
        name: What to call it. It never holds a URL's credentials or query.
        path: The file or URL; of a mosaic, the first tile's.
        files: Every file on disk that it is read from.
        tiles: The files of a mosaic and their places; empty for a single file.
    """

    name: str
    path: str = field(repr=False)
    files: tuple[Path, ...] = ()
    tiles: tuple[Tile, ...] = field(default=(), repr=False)


def find_sources(
    paths: Sequence[str | os.PathLike[str]], exclude: Collection[Path] = (), crs: str | None = None
) -> list[Source]:
    """Expand folders, and join touching tiles into mosaics.

    A file that cannot be read is a source too, so that the error comes when it is opened and
    does not stop the others. Scenes with a CRS come first, since the first decides a layer's.

    Args:
        paths: Files, URLs and folders. Only the rasters directly in a folder count.
        exclude: Files to pass over in folders. Our own outputs always are.
        crs: The CRS that the user assigns to them all, whatever their own.
    """
    named = _expand(paths, {Path(path).resolve() for path in exclude})
    files: dict[str, tuple[Path, ...]] = {}
    headers, mapped = [], set()
    for path, listed in named.items():
        files[path] = (Path(path).resolve(),) if is_local(path) else ()
        try:
            with closing(open_dataset(path)) as dataset, reading(path):
                if listed and any("rsisod" in key.lower() for key in dataset.tags()):
                    del files[path]  # An output of an earlier run.
                    continue
                files[path] = local_files(dataset)
                if file_crs(dataset) or dataset.gcps[1] or dataset.rpcs:
                    mapped.add(path)
                if len(named) > 1:  # A damaged tile must not take its mosaic down with it.
                    check_complete(dataset, path)
                    header = Header.from_dataset(dataset, path)
                    headers.append(replace(header, crs=None) if crs else header)
        except SceneError:
            continue
    # A VRT in a folder stands for its sources there, which would otherwise be done twice.
    parts = {file for path, read in files.items() for file in read if file != Path(path).resolve()}
    sources = {
        path: Source(display_name(path), path, read)
        for path, read in files.items()
        if not (named[path] and Path(path).resolve() in parts)
    }
    for group in group_tiles([header for header in headers if header.path in sources]):
        if len(group) > 1:
            first, others = sources[group[0].path], [sources.pop(h.path) for h in group[1:]]
            name = f"{first.name} and {len(others)} more"
            read = tuple(file for source in (first, *others) for file in source.files)
            sources[first.path] = Source(name, first.path, read, place_tiles(group))
    if not sources and paths:
        return [Source(display_name(os.fspath(paths[0])), os.fspath(paths[0]))]
    return _tell_apart(sorted(sources.values(), key=lambda source: source.path not in mapped))


def _expand(paths: Sequence[str | os.PathLike[str]], exclude: set[Path]) -> dict[str, bool]:
    """Give each path once, and whether it was found by listing a folder."""
    found: dict[str | Path, tuple[str, bool]] = {}
    for given in (os.fspath(path) for path in paths):
        if not given:  # It would stand for the working folder.
            raise SceneError("a scene's path is empty: name a raster, a folder or a URL")
        if not is_local(given):
            url = re.sub(r"^(\w+):/(?=[^/])", r"\1://", given)  # pathlib drops the second slash.
            found[url] = url, False
            continue
        path = Path(given).absolute()
        inside = [file for file in _list_rasters(path) if file.resolve() not in exclude]
        for file in inside:
            found.setdefault(file.resolve(), (str(file), True))
        if not inside:
            found[path.resolve()] = str(path), False
    return dict(found.values())


def _list_rasters(folder: Path) -> list[Path]:
    files = sorted(folder.glob("[!.]*")) if os.path.lexists(folder) else []
    return [file for file in files if file.suffix.lower() in _SUFFIXES and not file.is_dir()]


def _tell_apart(sources: list[Source]) -> list[Source]:
    """Put the folder before the names that several scenes share."""
    counts = Counter(source.name for source in sources)
    return [
        replace(source, name=f"{Path(source.path).parent.name}/{source.name}")
        if counts[source.name] > 1 and is_local(source.path)
        else source
        for source in sources
    ]
