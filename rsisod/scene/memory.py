"""Pixels in this process, dressed as an open raster, so that they are read by the files' rules."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol, Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import InputError

_STRIP = 512  # The rows that a thinned read holds at a time.


class MemoryPath(str):
    """Stands for an object wherever a scene's path goes: in a mosaic, or to a Dask worker.

    Attributes:
        name: What to call it.
        content: What `open_dataset` returns for it, or a STAC item.
    """

    name: str
    content: Any

    @classmethod
    def of(cls, name: str, content: Any) -> Self:
        """Make one whose text cannot be taken for a file's."""
        path = cls(f"<{name}>")
        path.name, path.content = name, content
        return path


class Cube(Protocol):
    """Values of the shape C×H×W."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The bands, rows and columns."""

    def read(self, bands: list[int], rows: slice, cols: slice) -> NDArray[Any]:
        """Return some bands, counted from 0. The result may be masked."""


@dataclass
class ArrayDataset:
    """The part of rasterio's `DatasetReader` that scenes are read through, over a `Cube`.

    GDAL's own MEM driver would need the values in one piece, and could not be pickled.
    """

    cube: Cube = field(repr=False)
    dtype: str
    colorinterp: Sequence[ColorInterp]
    masked: bool = False
    transform: Affine = field(default_factory=Affine.identity)
    crs: Any = None
    gcps: tuple[Sequence[GroundControlPoint], Any] = ((), None)
    nodata: float | None = None
    descriptions: Sequence[str | None] = ()
    scales: Sequence[float] = ()
    offsets: Sequence[float] = ()
    wavelengths: Sequence[float] = ()
    palette: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    files: Sequence[str] = ()

    name, driver, rpcs = "<array>", "MEM", None

    def __post_init__(self) -> None:
        self.count, self.height, self.width = self.cube.shape
        self.indexes = tuple(range(1, self.count + 1))
        self.dtypes, self.nodatavals = (self.dtype,) * self.count, (self.nodata,) * self.count
        self.descriptions = self.descriptions or (None,) * self.count
        self.scales = self.scales or (1.0,) * self.count
        self.offsets = self.offsets or (0.0,) * self.count
        flag = MaskFlags.per_dataset if self.masked else MaskFlags.all_valid
        self.mask_flag_enums = ([flag],) * self.count

    def close(self) -> None:
        """Do nothing: the values are the caller's."""

    def overviews(self, index: int) -> list[int]:
        """List none."""
        return []

    def colormap(self, index: int) -> Mapping[int, tuple[int, ...]]:
        """Give the colours of a palette band."""
        return self.palette

    def tags(self, index: int = 0, ns: str | None = None) -> dict[str, str]:
        """Give a band's wavelength, if it is known."""
        known = index and self.wavelengths
        return {"wavelength": str(self.wavelengths[index - 1])} if known else {}

    def read(
        self,
        indexes: int | Sequence[int],
        out: NDArray[Any] | None = None,
        window: Window | None = None,
        out_shape: Sequence[int] | None = None,
    ) -> NDArray[Any]:
        """Return a copy of a window's values, or of the nearest ones to a smaller shape's."""
        if isinstance(indexes, int):
            return np.asarray(self.read([indexes], None, window, out_shape)[0])
        values = np.ma.getdata(self._read(indexes, window, out_shape if out is None else out.shape))
        out = np.empty(values.shape, self.dtype) if out is None else out
        out[:] = values * 255 if values.dtype == bool else values
        return out

    def read_masks(
        self, indexes: int | Sequence[int], window: Window, out_shape: Sequence[int] | None = None
    ) -> NDArray[np.bool_]:
        """Mark, in one H×W array, the pixels that count as valid in these bands."""
        values = self._read([indexes] if isinstance(indexes, int) else indexes, window, out_shape)
        mask = np.ma.getmaskarray(values)
        # A nodata tag masks band by band, also the 0 of a shadow and the 255 of a white roof.
        natural = self.dtype == "uint8" or np.ma.getdata(values) == 0
        return np.asarray(~(mask.all(axis=0) | (mask & np.logical_not(natural)).any(axis=0)))

    def _read(
        self, indexes: Sequence[int], window: Window | None, shape: Sequence[int] | None
    ) -> NDArray[Any]:
        window = window or Window(0, 0, self.width, self.height)
        bands, (rows, cols) = [index - 1 for index in indexes], window.toslices()
        if shape is None or tuple(shape[-2:]) == (window.height, window.width):
            return self.cube.read(bands, rows, cols)
        down, across = map(_nearest, (window.height, window.width), shape[-2:])
        strips = []
        for strip in np.split(down, np.flatnonzero(np.diff(down // _STRIP)) + 1):
            first, last = (rows.start + int(row) for row in strip[[0, -1]])
            values = self.cube.read(bands, slice(first, last + 1), cols)
            strips.append(values[:, strip - strip[0]][:, :, across])
        joined: NDArray[Any] = np.ma.concatenate(strips, axis=1)
        return joined


def _nearest(size: int, count: int) -> NDArray[np.intp]:
    """Choose `count` of `size` pixels as GDAL does."""
    return ((np.arange(count) + 0.5) * (size / count) + 1e-10).astype(np.intp)


class BorrowedDataset:
    """A caller's open raster that has no path to open again, lent to one thread at a time."""

    def __init__(self, dataset: DatasetReader) -> None:
        self._dataset, self._lock, self._process = dataset, threading.Lock(), os.getpid()

    def __getattr__(self, name: str) -> Any:
        if os.getpid() != self._process:  # A forked handle shares its place in the file.
            self.__reduce__()
        with self._lock:
            value = getattr(self._dataset, name)
        return self._locked(value) if callable(value) else value

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "this open raster exists only in this process, so a worker cannot read it: save it "
            "as a GeoTIFF and pass the path"
        )

    def close(self) -> None:
        """Leave it open for the caller."""

    def overviews(self, index: int) -> list[int]:
        """List none, since an overview is opened by path."""
        return []

    def _locked(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._lock:
                return method(*arguments, **keywords)

        return call
