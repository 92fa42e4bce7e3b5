"""Opening raster files through GDAL, with errors that are clear and give no secret away."""

import html
import itertools
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.paths import redact
from rsisod.scene.memory import MemoryPath
from rsisod.scene.network import Listener, NetworkError, http_settings, is_remote, retrying

T = TypeVar("T")

MAX_PIXELS = 10**12
CACHE_BYTES = 64 * 2**20
_IDLE_FILES = 16
_SETTINGS = {
    # The fast path for whole PNG images returns rubbish for a truncated file, without an error.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # The errors of GDAL's own threads reach nobody, so a missing source would be read as zeros.
    "VRT_NUM_THREADS": "1",
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # It would leave a file beside a .tar.gz.
}
_COMMON_NAME = r"(?i)\.(tiff?|jp2|png|jpe?g)'"
_CLOSED_FORMATS = {".ecw": "ECW", ".sid": "MrSID"}
_HANDLES = itertools.count()
_OPENING = threading.Lock()


def is_local(path: str) -> bool:
    """Tell a path on disk from a URL or a GDAL connection string."""
    return os.path.lexists(path) or not re.match(r"/vsi|[\w+]{2,}:|<", path)


def is_stack(path: str) -> bool:
    """Tell whether a path is the text of a VRT that `stack_bands` made."""
    return path.startswith("<VRTDataset") and '<MDI key="STACK">' in path


def origin(path: str) -> str:
    """Give a path or URL without its secrets, and for a stack the path that it goes by."""
    if isinstance(path, MemoryPath):
        return path.name
    if is_stack(path):
        return html.unescape(path.partition('<MDI key="STACK">')[2].partition("<")[0])
    if is_local(path):
        return path
    if wrapped := re.match(r"/vsicurl\?(?:.*&)?url=([^&]*)", path):
        path = unquote(wrapped[1])
    if is_remote(path):
        path = re.sub(r"(?<=://)[^/]*@", "", path, count=1)  # A password may hold ? or #.
        return unquote(redact(re.split(r"[?#]", path)[0]))
    return redact(path).replace('"', "")


def display_name(path: str) -> str:
    """Give the last part of a path or URL, which is safe to show and to store."""
    return Path(origin(path)).name or origin(path)


@contextmanager
def reading(path: str, problem: str = "is truncated or damaged") -> Iterator[None]:
    """Apply our GDAL settings, and turn a failure in the block into a SceneError."""
    settings = {k: v for k, v in (_SETTINGS | http_settings()).items() if k not in os.environ}
    if "?" in path and is_remote(path):
        # GDAL would look for side files by adding to the query, and might find the file itself.
        settings["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"
    listener = Listener()
    try:
        with rasterio.Env(**settings):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        name = display_name(path)
        text = re.sub("<VRTDataset.*</VRTDataset>", "the VRT", str(cause).replace(path, name))
        reason = " ".join(redact(text).split()).rstrip(".")
        # GDAL's own exception quotes the whole URL, so it must not show in a traceback.
        raise listener.explain(path, name, reason) or _explain(path, problem, reason) from None


def _explain(path: str, problem: str, reason: str) -> SceneError:
    """Give the remedy that fits GDAL's reason. Only damage is mended by fetching a file again."""
    name = display_name(path)
    if re.search("No such file|does not exist", reason):
        return SceneError(f"{name} needs a file that is missing ({reason}): check the path")
    if "not recognized as" in reason and (kind := _CLOSED_FORMATS.get(Path(name).suffix.lower())):
        return SceneError(
            f"{name} is in the {kind} format, whose decoder is not free: convert it to GeoTIFF "
            "with a program that has it, such as QGIS on Windows (Export > Save As)"
        )
    if "not recognized as" in reason and re.search(r"(?i)\.(zip|tar|t?gz|7z|rar)$", name):
        return SceneError(f"{name} is an archive that cannot be read in place: unpack it on disk")
    # A file that is not what its common extension says has lost its start, or is an error page.
    foreign = "not recognized as" in reason and not re.search(_COMMON_NAME, reason)
    if foreign or re.search("missing codec|not configured", reason):
        return SceneError(f"{name} cannot be opened as a raster ({reason}): convert it to GeoTIFF")
    if "Permission denied" in reason:
        return SceneError(f"{name} cannot be read ({reason}): check the permissions")
    if _reads_network(path):  # To GDAL, half an answer looks like the end of the file.
        return NetworkError(
            f"{name} arrives incomplete ({reason}): check the network, then the file on its server"
        )
    return SceneError(f"{name} {problem} ({reason}): check the file or fetch it again")


def _reads_network(path: str) -> bool:
    if path.lower().endswith(".vrt") and os.path.lexists(path):
        with suppress(OSError):
            return is_remote(Path(path).read_text(errors="replace"))
    return is_remote(path)


def open_dataset(path: str, overview: int | None = None, container: bool = False) -> DatasetReader:
    """Open a raster or one of its overviews, or with `container` also a file of subdatasets.

    Raises:
        SceneError: It is missing, is no raster, or is past the size limit.
    """
    if "GDAL_CACHEMAX" not in os.environ:
        # The default, a twentieth of the machine's memory, would fill up over a large scene.
        # A lazy array may read through GDAL too.
        set_gdal_config("GDAL_CACHEMAX", min(get_gdal_config("GDAL_CACHEMAX"), CACHE_BYTES))
    if isinstance(path, MemoryPath):
        return path.content
    name = display_name(path)
    if is_local(path) and not os.path.lexists(path):
        raise SceneError(f"{path} does not exist: check the path")
    if path != path.encode(errors="replace").decode():
        raise SceneError(f"{name} has a path that is not UTF-8, which GDAL needs: rename it")
    try:
        dataset = retrying(lambda: _open(path, overview))
    except SceneError:
        if os.path.lexists(path) and Path(path).is_dir():
            raise SceneError(f"{name} is a folder with no rasters directly in it") from None
        raise
    try:
        if dataset.count or not container:
            _check_header(dataset, name)
    except SceneError:
        dataset.close()
        raise
    return dataset


def gdal_path(path: str) -> str:
    """Give the name under which GDAL reads a URL by ranges."""
    path = re.sub(r"^(s3|gs|az)://", r"/vsi\1/", path)
    return f"/vsicurl/{path}" if re.match(r"(https?|ftp)://", path) else path


def _open(path: str, overview: int | None) -> DatasetReader:
    level = {} if overview is None else {"overview_level": overview}
    address = path if re.match("s3:|gs:|az:", path) else gdal_path(path)  # for rasterio's login
    if is_stack(path):  # With options of its own, a source is tried anew: see `check_sources`.
        options = f'<OpenOptions><OOI key="@HANDLE">{next(_HANDLES)}</OOI></OpenOptions>'
        address = path.replace("</SourceFilename>", f"</SourceFilename>{options}")
    with reading(path, "cannot be opened as a raster"), _OPENING, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(address, **level)


def subdatasets(dataset: DatasetReader) -> list[str]:
    """List a container's rasters by GDAL's own names, from which rasterio's list drops quotes."""
    return [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("NAME")]


def _check_header(dataset: DatasetReader, name: str) -> None:
    if not dataset.count:
        parts = redact(", ".join(subdatasets(dataset)[:3]))
        raise SceneError(f"{name} has no bands of its own: name one of its rasters ({parts})")
    if dataset.width * dataset.height > MAX_PIXELS:
        raise SceneError(
            f"{name} claims {dataset.width:,} × {dataset.height:,} pixels, over the limit of "
            "10^12: check the file, or cut it into parts"
        )
    if dataset.driver == "ENVI" and "file_compression" not in dataset.tags(ns="ENVI"):
        # GDAL takes a short ENVI file for a sparse one, and reads zeros past its end.
        size = dataset.width * dataset.height * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        if is_local(dataset.name) and Path(dataset.name).stat().st_size < size:
            raise SceneError(f"{name} is truncated: fetch it again")


def has_mask_band(dataset: DatasetReader, index: int) -> bool:
    """Tell whether a band has a stored mask, and not one that GDAL derives from alpha or a tag."""
    return dataset.mask_flag_enums[index - 1] in ([MaskFlags.per_dataset], [])


def check_complete(dataset: DatasetReader, path: str) -> None:
    """Read the last pixel, so that a truncated file fails now and not at the end of a long run."""
    # A stack's files were checked one by one.
    if is_stack(path) or isinstance(path, MemoryPath):
        return
    corner = Window(dataset.width - 1, dataset.height - 1, 1, 1)

    def read_corner(opened: DatasetReader) -> None:
        opened.read(opened.count, window=corner)
        if has_mask_band(opened, 1):
            opened.read_masks(1, window=corner)

    if _reads_network(path):  # Trying again takes a handle that can be closed.
        with closing(Handles()) as handles:
            handles.read(path, None, read_corner)
    else:
        with reading(path):
            read_corner(dataset)


def check_sources(dataset: DatasetReader, indexes: Sequence[int], window: Window) -> None:
    """Make sure, inside `reading`, that what a VRT left blank in a window is truly blank.

    While any VRT is open, GDAL remembers a source that it could not open. Later reads of it fail
    without a message, and rasterio then returns zeros. A checksum does have a message.
    """
    try:
        for index in set(indexes):
            dataset.checksum(index, window)
    except (RasterioError, CPLE_BaseError):
        gone = [file for file in dataset.files if is_local(file) and not os.path.lexists(file)]
        reason = f"{gone[0]} does not exist" if gone else "one of its sources cannot be opened"
        raise RasterioError(reason) from None


def local_files(dataset: DatasetReader) -> tuple[Path, ...]:
    """List the files on disk that a raster is read from: side files, and sources to any depth."""
    found: dict[Path, None] = {}
    waiting = list(dataset.files)
    for file in waiting:
        if (path := on_disk(file)) is None or path in found:
            continue
        found[path] = None
        if path.suffix.lower() == ".vrt" and file != dataset.name:
            with suppress(SceneError), closing(open_dataset(file)) as inner:
                waiting += inner.files
    return tuple(found)


def on_disk(path: str) -> Path | None:
    """Give the file that holds a path: itself, or its archive."""
    if os.path.lexists(path):
        return Path(path).resolve()
    if inside := re.match(r"(?:/vsi(?:zip|tar|gzip)/\{?)+([^}]*)", path):
        places = Path(inside[1]), *Path(inside[1]).parents
        found = next((place for place in places if os.path.lexists(place)), None)
        return found.resolve() if found and found.is_file() else None
    return None


class Handles:
    """Lends open files to one thread at a time, and keeps a few of them open between reads."""

    def __init__(self) -> None:
        self._idle: list[tuple[tuple[str, int | None], DatasetReader]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Handles"], tuple[()]]:
        return Handles, ()

    def read(self, path: str, overview: int | None, action: Callable[[DatasetReader], T]) -> T:
        """Call `action` on the open file, and again if a network fails.

        Raises:
            SceneError: GDAL failed.
        """
        return retrying(lambda: self._lend(path, overview, action), self.close)

    def _lend(self, path: str, overview: int | None, action: Callable[[DatasetReader], T]) -> T:
        key = (path, overview)
        with self._lock:
            places = [place for place, entry in enumerate(self._idle) if entry[0] == key]
            dataset = self._idle.pop(places[-1])[1] if places else None
        if dataset is None:
            dataset = open_dataset(path, overview)
        try:
            with reading(path):
                result = action(dataset)
        except BaseException:
            # After a failure GDAL may serve the half-read block from its cache.
            dataset.close()
            raise
        with self._lock:
            self._idle.append((key, dataset))
            if len(self._idle) > _IDLE_FILES:
                self._idle.pop(0)[1].close()
        return result

    def close(self) -> None:
        """Close the files that are not lent out."""
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()
