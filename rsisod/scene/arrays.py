"""NumPy arrays, Dask arrays and PIL images as rasters."""

import os
import pickle
import sys
import threading
from collections import deque
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import ColorInterp

from rsisod.errors import SceneError
from rsisod.paths import redact
from rsisod.scene.memory import ArrayDataset, Cube

MAX_BANDS = 16  # An axis that is longer counts as a side of the picture.
_READ_AHEAD = 2**24  # Bytes, at most, of one read of a Dask array.
_KEPT_READS = 2
_CHIP = 256**2  # A read of no more pixels is a sample, which no neighbour will follow.
_STORED_AS = {"bool": "uint8", "float16": "float32", "float128": "float64"}
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")


@dataclass(frozen=True, eq=False)
class NumpyCube:
    """A C×H×W array, of which only the part that is read is ever copied."""

    array: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def read(self, bands: list[int], rows: slice, cols: slice) -> NDArray[Any]:
        return self.array[:, rows, cols][bands]


class LazyCube:
    """A Dask array or an xarray Variable, C×H×W or H×W, which is computed a window at a time.

    Dask may compute a whole chunk for any part of it. Blocks run from top to bottom, so a read
    goes on to the chunk's last row, and is kept for the next blocks.
    """

    def __init__(self, array: Any, on_worker: bool = False) -> None:
        self.shape: tuple[int, ...] = (1, *array.shape)[-3:]
        self._array, self._process = array, None if on_worker else os.getpid()
        self._chunk_ends = list(accumulate(array.chunks[-2])) if array.chunks else []
        self._kept: deque[tuple[list[int], slice, slice, NDArray[Any]]] = deque()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._chunk_ends:
            return LazyCube, (self._array, True)
        from cloudpickle import dumps  # A graph may hold a notebook's own functions.

        return _unpickled, (dumps(self._array),)

    def read(self, bands: list[int], rows: slice, cols: slice) -> NDArray[Any]:
        with self._lock:
            for kept_bands, down, across, kept in self._kept:
                if (
                    kept_bands == bands
                    and (y := _within(rows, down))
                    and (x := _within(cols, across))
                ):
                    return kept[:, y, x]
            height, width = rows.stop - rows.start, cols.stop - cols.start
            end = rows.stop
            if self._chunk_ends and height * width > _CHIP:
                most = _READ_AHEAD // (len(bands) * width * self._array.dtype.itemsize)
                last = next(stop for stop in self._chunk_ends if stop >= rows.stop)
                end = max(min(last, rows.start + most), rows.stop)
            if len(self._kept) == _KEPT_READS:
                self._kept.popleft()
            values = self._compute(bands, slice(rows.start, end), cols)
            self._kept.append((bands, slice(rows.start, end), cols, values))
            return values[:, :height]

    def _compute(self, bands: list[int], rows: slice, cols: slice) -> NDArray[Any]:
        # Dask's own threads would each hold on to freed chunks, and a worker that waited for tasks
        # of its own might wait for ever. So only a scheduler that the caller has chosen is used.
        chosen = self._chunk_ends and sys.modules["dask"].config.get("scheduler", None)
        where = {} if chosen and self._process == os.getpid() else {"scheduler": "synchronous"}
        in_order = bands == list(range(bands[0], bands[-1] + 1))
        key = slice(bands[0], bands[-1] + 1) if in_order else bands, rows, cols
        try:
            part: NDArray[Any] = np.asanyarray(
                self._array[key[-self._array.ndim :]].compute(**where)
            )
        except Exception as error:
            reason = " ".join(redact(str(error)).split())
            raise SceneError(
                f"the array's values cannot be computed ({type(error).__name__}: {reason}): "
                "check the files and the steps that it is made from"
            ) from error
        return part if part.ndim == 3 else part[None].repeat(len(bands), axis=0)


def _unpickled(array: bytes) -> LazyCube:
    return LazyCube(pickle.loads(array), on_worker=True)


def _within(part: slice, whole: slice) -> slice | None:
    inside = whole.start <= part.start and part.stop <= whole.stop
    return slice(part.start - whole.start, part.stop - whole.start) if inside else None


def from_array(array: Any) -> ArrayDataset:
    """Dress a NumPy or Dask array that is H×W, or has its bands first or last.

    Raises:
        SceneError: It holds no numbers, or its shape does not show which axis has the bands.
    """
    if array.ndim == 4 and len(array) == 1:  # A batch of one.
        array = array[0]
    axis = band_axis(array.shape)
    array = array[None] if axis is None else array.transpose(2, 0, 1) if axis else array
    if isinstance(array, np.ndarray):
        return dressed(NumpyCube(array), array.dtype, bool(axis), np.ma.is_masked(array))
    masked = isinstance(array._meta, np.ma.MaskedArray)
    return dressed(LazyCube(array), array.dtype, bool(axis), masked)


def band_axis(shape: tuple[int, ...]) -> int | None:
    """Tell whether the first or the last axis holds the bands; None for a grey picture."""
    if len(shape) == 2:
        return None
    if len(shape) != 3:
        raise SceneError(
            f"an array of shape {shape} is not one picture: give H×W, C×H×W or H×W×C values, "
            "and several pictures as a list"
        )
    short = [axis for axis in (0, 2) if shape[axis] <= MAX_BANDS]
    if len(short) != 1:
        raise SceneError(
            f"the band axis of an array of shape {shape} is ambiguous, as "
            f"{'both' if short else 'neither'} its first {'and' if short else 'nor'} its last "
            f"axis {'have' if short else 'has'} at most {MAX_BANDS} entries: name the axes, as in "
            'xarray.DataArray(array, dims=("band", "y", "x"))'
        )
    return short[0]


def dressed(
    cube: Cube, dtype: np.dtype[Any], bands_last: bool = False, masked: bool = False
) -> ArrayDataset:
    """Dress values of which nothing else is known.

    Raises:
        SceneError: They are no real numbers, or there are none.
    """
    if dtype.kind not in "buif":
        raise SceneError(f"an array of {dtype} is no picture: convert it to integers or floats")
    if 0 in cube.shape:
        raise SceneError("the array is empty: check the window or the slice that made it")
    name = _STORED_AS.get(dtype.name, dtype.name)
    roles = [ColorInterp.undefined] * cube.shape[0]
    # As in a file, the tag counts only if the values bear it out.
    if len(roles) == 4 and (name == "uint8" or (bands_last and dtype.kind == "f")):
        roles[3] = ColorInterp.alpha
    return ArrayDataset(cube, name, roles, masked)


def from_image(image: Image.Image) -> ArrayDataset:
    """Dress a PIL image of any mode.

    Raises:
        SceneError: Its file is damaged, or it was closed before it was loaded.
    """
    try:
        image.load()
        if image.mode not in _PLAIN_MODES or "transparency" in image.info:
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        values = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    except (OSError, ValueError, AttributeError, AssertionError) as error:
        raise SceneError(
            f"the PIL image cannot be read ({str(error) or 'it is closed'}): open its file again"
        ) from None
    roles = [
        ColorInterp.alpha if band == "A" else ColorInterp.undefined for band in image.getbands()
    ]
    return replace(dressed(NumpyCube(values), values.dtype), colorinterp=roles)
