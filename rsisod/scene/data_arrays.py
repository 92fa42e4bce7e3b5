"""An xarray DataArray as a raster, with what its coordinates and attributes say of it.

Attributes outlive a slice or a reordering, so the coordinates decide wherever they can.
"""

import warnings
from collections.abc import Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import ColorInterp

from rsisod.errors import MissingExtraError, SceneError
from rsisod.scene.arrays import LazyCube, band_axis, dressed
from rsisod.scene.bands import COLOURS
from rsisod.scene.gdal import on_disk, open_dataset
from rsisod.scene.memory import ArrayDataset, Cube

_SPATIAL_NAMES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"))
_PROBE = 256  # The side of the part that shows whether floats still hold a file's integers.


def from_data_array(array: Any, with_transform: bool) -> ArrayDataset:
    """Dress a DataArray. `with_transform` says that the caller replaces its coordinates.

    Raises:
        SceneError: It is more than one picture, or its pixels are not evenly spaced.
        MissingExtraError: rioxarray is not installed.
    """
    try:
        import_module("rioxarray")  # It adds `.rio`, which knows the conventions.
    except ModuleNotFoundError:
        raise MissingExtraError("a DataArray needs rioxarray: run pip install rioxarray") from None
    (y, x), crs = _spatial_dims(array), array.rio.crs
    array = array.squeeze([d for d in array.dims if d not in (y, x) and array.sizes[d] == 1])
    others = [dim for dim in array.dims if dim not in (y, x)]
    if len(others) > 1 or "time" in others:
        extra = "time" if "time" in others else others[0]
        raise SceneError(
            f"the DataArray holds {array.sizes[extra]} pictures along {extra}: choose one, as in "
            f".isel({extra}=0)"
        )
    cube = LazyCube(array.variable.transpose(*others, y, x))
    dataset = _with_nodata(dressed(cube, array.dtype), array)
    dataset = _with_band_facts(replace(dataset, crs=crs), array, band := next(iter(others), "band"))
    if not with_transform:
        # On a copy, since this marks the object that it is asked of.
        rio = array.copy(deep=False).rio.set_spatial_dims(x, y, inplace=True).rio
        dataset.transform, dataset.gcps = _transform(array, rio, y, x), (rio.get_gcps() or (), crs)
    if file := on_disk(str(array.encoding.get("source") or "")):
        _add_file_facts(dataset, str(file), _band_numbers(array, band, dataset.count))
    return dataset


def _spatial_dims(array: Any) -> tuple[Hashable, Hashable]:
    from rioxarray.exceptions import MissingSpatialDimensionError

    with suppress(MissingSpatialDimensionError):
        return array.rio.y_dim, array.rio.x_dim
    for names in _SPATIAL_NAMES:
        if set(names) <= set(array.dims):
            return names
    axis = None if "band" in array.dims and array.ndim == 3 else band_axis(array.shape)
    y, x = (dim for place, dim in enumerate(array.dims) if place != axis and dim != "band")
    return y, x


def _transform(array: Any, rio: Any, y: Hashable, x: Hashable) -> Affine:
    """Take the stored geotransform where the coordinates agree with it, since it is exact."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns that it has no coordinates to go by.
        stored: Affine = rio.transform()
    height, width = array.sizes[y], array.sizes[x]
    names = ("xc", "yc") if {"xc", "yc"} <= array.coords.keys() and stored.b else (x, y)
    if not set(names) <= array.coords.keys() or min(height, width) < 2:
        return stored
    # The centres of the first row and the first column, each 2×N.
    across, down = (
        np.array(np.broadcast_arrays(*(edge[name].values for name in names)), float)
        for edge in (array.isel({y: 0}), array.isel({x: 0}))
    )
    (a, d), (b, e) = ((line[:, -1] - line[:, 0]) / (line.shape[1] - 1) for line in (across, down))
    fitted = Affine(a, b, across[0, 0], d, e, across[1, 0]) @ Affine.translation(-0.5, -0.5)
    centres = np.hstack(
        [[np.arange(width), np.zeros(width)], [np.zeros(height), np.arange(height)]]
    )
    # Coordinates in float32 are that coarse.
    rounding = max(float(np.spacing(abs(array[name].values.flat[0]))) for name in names)
    for transform, share in (stored, 0.01), (fitted, 0.25):
        errors = np.array(transform @ (centres + 0.5)) - np.hstack([across, down])
        if abs(errors).max() <= share * min(np.hypot(a, d), np.hypot(b, e)) + rounding:
            corners = transform @ Affine.translation(0.5, 0.5)
            return corners if _is_part_of(corners, array.attrs.get("transform")) else transform
    raise SceneError(
        f"the DataArray's {x} and {y} are not evenly spaced: put it on a grid, as with "
        ".rio.reproject() or .interp()"
    )


def _is_part_of(grid: Affine, whole: object) -> bool:
    """Tell whether a grid has another's pixels. stackstac's coordinates mark their corners."""
    if not isinstance(whole, Affine) or whole.is_degenerate:
        return False
    shift = ~whole @ grid
    return bool(shift.almost_equals(Affine.translation(round(shift.c), round(shift.f)), 0.01))


def _with_nodata(dataset: ArrayDataset, array: Any) -> ArrayDataset:
    """Undo `masked=True`, which turns a file's integers into floats that have NaN for nodata."""
    encoding = array.encoding
    stored = np.dtype(encoding.get("rasterio_dtype") or encoding.get("dtype") or array.dtype)
    scaled = (encoding.get("scale_factor", 1), encoding.get("add_offset", 0)) != (1, 0)
    if array.dtype.kind == "f" and stored.kind in "iu" and not scaled:
        fill = encoding.get("_FillValue")
        fill = None if fill is None or np.isnan(fill) else float(fill)
        cube = _Integers(dataset.cube, stored, fill)
        middle = (slice(n // 2, min(n // 2 + _PROBE, n)) for n in dataset.cube.shape[1:])
        if cube.holds(dataset.cube.read([0], *middle)):
            return replace(dressed(cube, stored, masked=fill is None), nodata=fill)
    nodata = array.rio.nodata
    return replace(dataset, nodata=None if nodata is None else float(nodata))


@dataclass(frozen=True, eq=False)
class _Integers:
    """Floats as the integers that they were read from. NaN becomes `fill`, or else is masked."""

    floats: Cube
    dtype: np.dtype[Any]
    fill: float | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.floats.shape

    def holds(self, values: NDArray[Any]) -> bool:
        with np.errstate(invalid="ignore"):
            return bool(((values.astype(self.dtype) == values) | np.isnan(values)).all())

    def read(self, bands: list[int], rows: slice, cols: slice) -> NDArray[Any]:
        values = self.floats.read(bands, rows, cols)
        if not self.holds(values):
            raise SceneError(
                f"the DataArray's encoding says {self.dtype}, which its values no longer are: "
                "call .drop_encoding()"
            )
        missing = np.isnan(values)
        whole = np.where(missing, self.fill or 0, values).astype(self.dtype)
        return np.ma.MaskedArray(whole, missing) if self.fill is None else whole


def _along(array: Any, name: Hashable, count: int) -> list[Any]:
    """Give a coordinate's value for each band, if it has them."""
    known = name in array.coords and array[name].size == count
    return list(np.ravel(array[name].values).tolist()) if known else []


def _band_numbers(array: Any, dim: Hashable, count: int) -> list[int]:
    """Give each band's number in the file that it came from, if that is known."""
    labels = _along(array, dim, count)
    return labels if all(type(label) is int and label > 0 for label in labels) else []


def _with_band_facts(dataset: ArrayDataset, array: Any, dim: Hashable) -> ArrayDataset:
    count = dataset.count
    numbers = _band_numbers(array, dim, count)

    def attribute(key: str) -> list[Any]:
        """Pick this array's bands from what is listed for all those of its file."""
        values = array.attrs.get(key)
        listed = list(values) if isinstance(values, tuple | list | np.ndarray) else []
        if numbers and max(numbers) <= len(listed):
            return [listed[number - 1] for number in numbers]
        return listed if len(listed) == count else []

    labels = [label for label in _along(array, dim, count) if isinstance(label, str)]
    names = _along(array, "common_name", count) or labels or attribute("long_name")
    names = [name if isinstance(name, str) else None for name in names]
    is_no_alpha = any(names[3:]) and "alpha" not in str(names[3]).lower()
    return replace(
        dataset,
        colorinterp=[ColorInterp.undefined] * count if is_no_alpha else dataset.colorinterp,
        descriptions=names,
        wavelengths=_along(array, "wavelength", count),
        scales=attribute("scales") or _each(array, "scale_factor", count),
        offsets=attribute("offsets") or _each(array, "add_offset", count),
    )


def _add_file_facts(dataset: ArrayDataset, file: str, numbers: list[int]) -> None:
    """Add what rioxarray drops: the colour interpretation, and a palette."""
    dataset.files = [file]
    try:
        opened = open_dataset(file)
    except SceneError:
        return  # It need not be a raster that GDAL knows.
    with closing(opened):
        if dataset.gcps[0] and opened.shape != (dataset.height, dataset.width):
            raise SceneError(
                "the DataArray's control points are those of its whole file: pass that whole, "
                "with aoi= for the part"
            )
        if not numbers or max(numbers) > opened.count:
            return
        known = list(opened.colorinterp)
        if known[:3] == [ColorInterp[colour] for colour in COLOURS]:
            # GDAL tags any first three bands so, which must not undo the caller's own order.
            known[:3] = [ColorInterp.undefined] * 3 if numbers[:3] != [1, 2, 3] else known[:3]
        roles = [known[number - 1] for number in numbers]
        if roles[0] != ColorInterp.palette:
            dataset.colorinterp = roles
        elif dataset.dtype == opened.dtypes[0]:
            dataset.colorinterp, dataset.palette = roles, opened.colormap(numbers[0])


def _each(array: Any, key: str, count: int) -> list[float]:
    return [float(array.attrs[key])] * count if key in array.attrs else []
