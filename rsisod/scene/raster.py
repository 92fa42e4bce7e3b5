"""The stored values of a scene, which is one file or many tiles, and which of them are valid."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.scene.bands import Bands, check_present
from rsisod.scene.gdal import Handles, check_sources, display_name, has_mask_band, is_stack
from rsisod.scene.memory import ArrayDataset


class Tile(NamedTuple):
    """A file and its place in the scene, in pixels. Some tiles may lack the others' alpha band."""

    path: str
    col: int
    row: int
    width: int
    height: int
    lacks_alpha: bool = False


class StoredValues(NamedTuple):
    """Stored values, C×H×W, and their H×W validity."""

    values: NDArray[Any]
    valid: NDArray[np.bool_]


@dataclass(frozen=True)
class Raster:
    """Reads chosen bands on the files' own grid. It can be pickled and shared by threads.

    Attributes:
        tiles: The files. Where they overlap, the first that has data is used.
        bands: The bands to read.
        dtype: The type of the values that come out.
        nodata: Replaces the files' nodata tags.
        opaque: The least alpha of a valid pixel, or None if the alpha band is no mask.
        fill: A value that marks missing pixels although no tag says so.
        overview: The overview level that `tiles` describe, or None for full resolution.
    """

    tiles: tuple[Tile, ...]
    bands: Bands
    dtype: str
    nodata: float | None = None
    opaque: float | None = None
    fill: float | None = None
    overview: int | None = None
    handles: Handles = field(default_factory=Handles, repr=False)

    @cached_property
    def _boxes(self) -> NDArray[np.int64]:
        return np.array([(t.col, t.row, t.col + t.width, t.row + t.height) for t in self.tiles])

    @cached_property
    def extent(self) -> Window:
        """The box around all tiles."""
        return Window(0, 0, *self._boxes[:, 2:].max(axis=0).tolist())

    def read(self, window: Window, step: int = 1) -> StoredValues:
        """Read a window, or about every `step`th pixel of it.

        Raises:
            SceneError: A file is damaged or can no longer be reached.
        """
        shape = math.ceil(window.height / step), math.ceil(window.width / step)
        count = 3 if self.bands.palette else len(self.bands.indexes)
        values, valid = np.zeros((count, *shape), self.dtype), np.zeros(shape, bool)
        origin, size = np.tile(window.flatten()[:2], 2), np.tile(window.flatten()[2:], 2)
        parts = np.clip(self._boxes - origin, 0, size)
        places = np.rint(parts * np.tile(shape[::-1], 2) / size).astype(int)
        for index in np.flatnonzero((places[:, 2:] > places[:, :2]).all(axis=1)):
            tile = self.tiles[index]
            x0, y0, x1, y1 = (parts[index] + origin).tolist()
            left, top, right, bottom = places[index].tolist()
            part = Window(x0 - tile.col, y0 - tile.row, x1 - x0, y1 - y0)
            read = partial(self._read_file, tile, part, (bottom - top, right - left))
            new = self.handles.read(tile.path, self.overview, read)
            if new.valid.shape == shape and len(self.tiles) == 1:
                return new
            _paste(
                new, StoredValues(values[:, top:bottom, left:right], valid[top:bottom, left:right])
            )
        return StoredValues(values, valid)

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        self.handles.close()

    def _read_file(
        self, tile: Tile, window: Window, shape: tuple[int, int], dataset: DatasetReader
    ) -> StoredValues:
        indexes, stacked = self.bands.indexes, is_stack(tile.path)
        if max(indexes) > dataset.count:
            raise SceneError(f"{display_name(tile.path)} has no band {max(indexes)}: see --bands")
        if stacked:
            check_present(dataset, indexes)
        # A VRT that fails in silence leaves the rest of its last band as zeros or nodata.
        values = np.zeros((len(indexes), *shape), dataset.dtypes[indexes[0] - 1])
        dataset.read(indexes, values, window)
        if dataset.driver in ("VRT", "SENTINEL2") and shape == (window.height, window.width):
            filled = _has_data(values[-1:], dataset.nodatavals[indexes[-1] - 1], stacked)
            if np.count_nonzero(filled & (values[-1] != 0)) <= filled.size - min(shape):
                check_sources(dataset, indexes, window)
        nodata = dataset.nodatavals[indexes[0] - 1] if self.nodata is None else self.nodata
        valid = _has_data(values, nodata, stacked)
        if self.fill is not None:
            valid &= (values != self.fill).any(axis=0)
        if has_mask_band(dataset, indexes[0]):
            bands = indexes if isinstance(dataset, ArrayDataset) else indexes[0]
            valid &= dataset.read_masks(bands, window=window, out_shape=shape) > 0
        if self.opaque is not None and not tile.lacks_alpha:
            valid &= dataset.read(self.bands.alpha, window=window, out_shape=shape) >= self.opaque
        if self.bands.palette:
            colours = _colour_table(dataset, indexes[0]).take(values[0], axis=1, mode="clip")
            values, valid = colours[:3], valid & (colours[3] > 0)
        return StoredValues(_from_ycbcr(values) if self.bands.ycbcr else values, valid)


def _has_data(values: NDArray[Any], nodata: float | None, stacked: bool) -> NDArray[np.bool_]:
    floating = values.dtype.kind == "f"
    valid: NDArray[np.bool_] = np.ones(values.shape[1:], bool)
    if floating:
        valid &= np.isfinite(values).all(axis=0)
    if nodata is None or math.isnan(nodata):
        return valid
    with np.errstate(over="ignore"):
        differs = values != (values.dtype.type(nodata) if floating or nodata == 0 else nodata)
    # A deep shadow has 0 in some bands and a white roof 255, but no picture has -9999 in any.
    # Band files end at different pixels, which would give the footprint a coloured fringe.
    natural = (nodata == 0 and not stacked) or values.dtype == np.uint8
    valid &= differs.any(axis=0) if natural else differs.all(axis=0)
    return valid


def _colour_table(dataset: DatasetReader, index: int) -> NDArray[np.uint8]:
    return np.array(list(dataset.colormap(index).values()), np.uint8).T


def _from_ycbcr(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    picture = Image.merge("YCbCr", [Image.fromarray(band) for band in values])
    return np.moveaxis(np.asarray(picture.convert("RGB")), 2, 0).copy()


def is_blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the pixels of C×H×W values that are pure black or pure white."""
    white = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 0
    return np.asarray((values == 0).all(axis=0) | (values == white).all(axis=0))


def _paste(new: StoredValues, onto: StoredValues) -> None:
    if not onto.valid.any():
        onto.values[:], onto.valid[:] = new
        return
    # Black and white give way too: either may be one tile's collar over its neighbour's picture.
    covered = is_blank(onto.values) & ~is_blank(new.values)
    wanted = new.valid & (~(onto.valid & onto.values.any(axis=0)) | covered)
    np.copyto(onto.values, new.values, where=wanted)
    onto.valid[wanted] = True
