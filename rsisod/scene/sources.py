"""From the paths that a user gives to the scenes that they hold."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from rasterio.io import DatasetReader

from rsisod.errors import SceneError
from rsisod.inputs import SceneLike
from rsisod.scene.band_files import find_captures
from rsisod.scene.companions import find_companions
from rsisod.scene.containers import unpack
from rsisod.scene.gdal import (
    check_complete,
    display_name,
    is_local,
    is_stack,
    local_files,
    on_disk,
    open_dataset,
    origin,
    reading,
)
from rsisod.scene.given import scene_paths
from rsisod.scene.listing import MTL, is_archive, list_rasters, unread_subfolders
from rsisod.scene.memory import MemoryPath
from rsisod.scene.mosaic import Header, group_tiles, place_tiles
from rsisod.scene.network import NetworkError
from rsisod.scene.raster import Tile
from rsisod.scene.stac import read_item
from rsisod.scene.stack import Stack


@dataclass(frozen=True)
class Source:
    """One scene: a file, a URL, an array, a stack of band files, or the tiles of a mosaic.

    Attributes:
        name: What to call it. It never holds a URL's credentials or query.
        path: What GDAL opens; of a mosaic, the first tile's.
        files: Every file on disk that belongs to it.
        tiles: The files of a mosaic and their places; empty for a single file.
        passed_over: The names of the masks, thumbnails, second renderings and subfolders that
            come with it.
        problem: Why it cannot be opened, if that is known already.
    """

    name: str
    path: str = field(repr=False)
    files: tuple[Path, ...] = ()
    tiles: tuple[Tile, ...] = field(default=(), repr=False)
    passed_over: tuple[str, ...] = ()
    problem: str | None = None


def find_sources(
    scenes: Iterable[SceneLike], exclude: Collection[Path] = (), crs: str | None = None
) -> list[Source]:
    """Expand folders and products, stack band files, and join touching tiles into mosaics.

    A file that cannot be read is a source too, so that the error comes when it is opened and
    does not stop the others. Scenes with a CRS come first, since the first decides a layer's.

    Args:
        scenes: Files, URLs, folders, archives and objects in memory. Only what is directly in a
            folder counts.
        exclude: Files to pass over in folders. Our own outputs always are.
        crs: The CRS that the user assigns to them all, whatever their own.
    """
    search = _Search({Path(path).resolve() for path in exclude})
    for path in (paths := scene_paths(scenes)):
        search.add(path)
    search.stack_band_files()
    search.read_headers()
    search.pass_over()
    search.join_tiles(crs)
    if not search.sources and paths:
        return [Source(display_name(paths[0]), paths[0])]
    ordered = sorted(search.sources.values(), key=lambda source: source.path not in search.mapped)
    if ordered and search.subfolders:
        ordered[0] = replace(ordered[0], passed_over=(*search.subfolders, *ordered[0].passed_over))
    return _tell_apart(ordered)


@dataclass
class _Search:
    """The sources so far, by path, and what is known of them.

    Attributes:
        listed: Those that the user did not name, but that were found in a folder or archive.
        mapped: Those that have a CRS.
        subfolders: The names of those with rasters that are not read.
    """

    exclude: set[Path]
    sources: dict[str, Source] = field(default_factory=dict)
    headers: dict[str, Header] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)
    mapped: set[str] = field(default_factory=set)
    subfolders: list[str] = field(default_factory=list)
    _band_files: dict[str, list[str]] = field(default_factory=dict)
    _packed_parts: set[str] = field(default_factory=set)  # What the VRTs in archives read.
    _seen: dict[Path | str, str] = field(default_factory=dict)

    def add(self, given: str, listed: bool = False) -> None:
        """Add a path once, or else what it holds."""
        if not given:  # It would stand for the working folder.
            raise SceneError("a scene's path is empty: name a raster, a folder or a URL")
        path = given
        if not isinstance(given, MemoryPath):  # pathlib drops the second slash of a URL.
            path = re.sub(r"^(https?|ftp|s3|gs|az|file|zip|tar|vrt):/(?=[^/])", r"\1://", given)
        key: Path | str = path
        if local := is_local(given):
            path, key = str(Path(given).absolute()), Path(given).resolve()
        if listed and key in self.exclude:
            return
        if key in self._seen:
            self.listed -= set() if listed else {self._seen[key]}
            return
        self._seen[key] = path
        held = key if isinstance(key, Path) else on_disk(path)
        files = (held,) if held else ()
        with self._noting_problem(path, files):
            inside = list_rasters(Path(path)) if local else []
            self.subfolders += unread_subfolders(Path(path), inside) if inside else []
            if path in inside:  # An MTL file, which belongs to its band files.
                self._put(path, files, listed=True)
            for member in inside:
                self.add(member, listed=True)
            if local and not inside and is_archive(Path(path)):
                if not listed:
                    raise SceneError(f"{display_name(path)} holds no raster: check the path")
            elif not inside:
                assets = read_item(path)
                for asset in assets or [Stack(path, files)]:
                    self._put(asset.path, asset.files, listed or len(assets) > 1)

    def stack_band_files(self) -> None:
        """Put one scene in the place of each set of band files."""
        for capture in find_captures(p for p in self.sources if not isinstance(p, MemoryPath)):
            listed = self.listed.issuperset(capture.paths)
            members = [self.sources.pop(path) for path in capture.paths]
            files = tuple(file for member in members for file in member.files)
            with self._noting_problem(capture.name, files):
                stack = capture.stack()
                self._put(stack.path, (*stack.files, *files), listed)
                spare = tuple(map(display_name, capture.spare))
                self.sources[stack.path] = replace(self.sources[stack.path], passed_over=spare)
                self._band_files[stack.path] = capture.paths
        for path in [path for path in self.listed if MTL.search(path)]:
            self.sources.pop(path, None)

    def read_headers(self) -> None:
        """Open each source, drop our own outputs, and put its scenes in a container's place."""
        waiting = [path for path, source in self.sources.items() if not source.problem]
        for path in waiting:
            files, listed = self.sources[path].files, path in self.listed
            with (
                self._noting_problem(path, files),
                closing(open_dataset(path, container=True)) as dataset,
                reading(path),
            ):
                if listed and any("rsisod" in key.lower() for key in dataset.tags()):
                    del self.sources[path]
                    continue
                if scenes := unpack(dataset, path):
                    del self.sources[path]
                    for scene in scenes:
                        self._put(scene.path, (*files, *scene.files), listed)
                        waiting.append(scene.path)
                    continue
                if not is_stack(path):
                    self._put(path, (*local_files(dataset), *files), listed)
                if dataset.driver == "VRT" and path.startswith(("/vsizip/", "/vsitar/")):
                    self._packed_parts.update(map(posixpath.normpath, dataset.files[1:]))
                if len(self.sources) > 1 and dataset.count:
                    self._note_header(dataset, path)

    def _note_header(self, dataset: DatasetReader, path: str) -> None:
        try:
            header = Header.from_dataset(dataset, path)
            if header.crs or dataset.gcps[1] or dataset.rpcs:
                self.mapped.add(path)
            check_complete(dataset, path)  # A damaged tile must not take its mosaic down with it.
            self.headers[path] = header
        except NetworkError:
            raise
        except SceneError:
            pass  # It may yet open, with the user's CRS or area of interest.

    def pass_over(self) -> None:
        """Drop the files that would give a scene's objects a second time, or false ones."""
        vrts = [source for source in self.sources.values() if source.path.lower().endswith(".vrt")]
        parts = {file for vrt in vrts for file in set(vrt.files) - {on_disk(vrt.path)}}
        for path in self.listed & set(self.sources) if vrts else ():
            # A VRT in a folder stands for its sources there.
            own = self.sources[path].files if is_stack(path) else [on_disk(path)]
            packed = map(posixpath.normpath, self._band_files.get(path, [path]))
            if parts.intersection(own) or self._packed_parts.intersection(packed):
                del self.sources[path]
        headers = [header for path, header in self.headers.items() if path in self.sources]
        for path, owner in sorted(find_companions(headers, self.listed).items()):
            extra, scene = self.sources.pop(path), self.sources[owner]
            names = (*scene.passed_over, extra.name)
            self.sources[owner] = replace(scene, files=scene.files + extra.files, passed_over=names)

    def join_tiles(self, crs: str | None) -> None:
        """Put one scene in the place of each set of touching tiles."""
        headers = [header for path, header in self.headers.items() if path in self.sources]
        for group in group_tiles([replace(h, crs=None) for h in headers] if crs else headers):
            if len(group) > 1:
                first = self.sources[group[0].path]
                tiles = [first, *(self.sources.pop(header.path) for header in group[1:])]
                self.sources[first.path] = Source(
                    f"{first.name} and {len(tiles) - 1} more",
                    first.path,
                    tuple(file for tile in tiles for file in tile.files),
                    place_tiles(group),
                    tuple(name for tile in tiles for name in tile.passed_over),
                )

    def _put(self, path: str, files: tuple[Path, ...], listed: bool) -> None:
        self.sources[path] = Source(display_name(path), path, tuple(dict.fromkeys(files)))
        if listed:
            self.listed.add(path)

    @contextmanager
    def _noting_problem(self, path: str, files: tuple[Path, ...]) -> Iterator[None]:
        try:
            yield
        except SceneError as error:
            known = self.sources.get(path) or Source(display_name(path), path, files)
            self.sources[path] = replace(known, problem=str(error))


def _tell_apart(sources: list[Source]) -> list[Source]:
    """Put the folder before the names that several scenes share."""
    counts = Counter(source.name for source in sources)
    return [
        replace(source, name=f"{Path(origin(source.path)).parent.name}/{source.name}")
        if counts[source.name] > 1
        else source
        for source in sources
    ]
