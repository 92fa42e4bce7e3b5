"""Coordinate reference systems: finding a file's, and moving points from one to another."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from pyproj.network import is_network_enabled, set_network_enabled  # type: ignore[attr-defined]
from rasterio.io import DatasetReader

from rsisod.errors import InputError, SceneError
from rsisod.options import read_prj

Points = NDArray[np.float64]


def on_earth(crs: CRS | None) -> bool:
    """Tell a map CRS from a local one, such as a building site's, and from none."""
    return crs is not None and (crs.is_projected or crs.is_geographic)


def unit_size(crs: CRS) -> float:
    """Return the CRS's horizontal unit, in radians if it is geographic and else in metres."""
    return crs.axis_info[0].unit_conversion_factor


def usable_crs(crs: Any) -> CRS | None:
    """Convert to pyproj. GDAL's stand-ins for a missing CRS or unit count as none."""
    if not crs:
        return None
    known = CRS.from_user_input(crs)
    if known.is_engineering:
        is_missing = known.name.startswith("Undefined") or known.axis_info[0].unit_name == "unknown"
        return None if is_missing else known
    return known if on_earth(known) else None


def file_crs(dataset: DatasetReader) -> Any:
    """Return the CRS of a raster's geotransform: its own, or else that of a .prj beside it."""
    if dataset.crs or dataset.transform.is_identity:
        return dataset.crs
    text = sidecar_crs(dataset.name)
    return text and rasterio.CRS.from_user_input(text)


def sidecar_crs(file: str) -> str | None:
    """Read the .prj beside a file, which GDAL does for only a few formats.

    Raises:
        SceneError: It is on disk and holds no CRS.
    """
    stem = re.sub(r"\.[^./\\]*$", "", file)
    for prj in (f"{stem}.prj", f"{stem}.PRJ", f"{file}.prj"):
        if os.path.lexists(prj):
            try:
                return read_prj(prj)
            except InputError as error:
                raise SceneError(str(error)) from None
        if file.startswith("/vsi") and not re.search(r"\?|://[^/]*$", file):
            with suppress(InputError):  # In an archive or on a server, it may just be absent.
                return read_prj(prj)
    return None


def transform_points(
    points: Points, source: CRS, target: CRS, *, force_over: bool = False, strict: bool = True
) -> Points:
    """Transform N×2 or N×3 points in x, y order, with the grids that are on this machine.

    Args:
        points: The coordinates in `source`.
        source: Their CRS.
        target: The CRS of the result.
        force_over: Keeps longitudes running on past 180°.
        strict: Without it, a point that has no place in `target` becomes infinite.

    Raises:
        SceneError: With PROJ's reason.
    """
    # A pyproj that was imported before rsisod may have its network on, and would give infinities
    # if its server is out of reach. The setting is put back for the caller's own transforms.
    was_on = is_network_enabled()
    set_network_enabled(False)
    try:
        using = _transformer(source, target, force_over)
        axes = points[0] if len(points) == 1 else points.T  # pyproj takes one point as numbers.
        return np.column_stack(using.transform(*axes, errcheck=strict))
    except ProjError as error:
        raise SceneError(
            f"coordinates in {source.name} have no place in {target.name} ({error}): "
            "check that the CRS is the right one"
        ) from None
    finally:
        set_network_enabled(was_on)


@lru_cache(maxsize=16)
def _transformer(source: CRS, target: CRS, force_over: bool) -> Any:
    return Transformer.from_crs(source, target, always_xy=True, force_over=force_over)
