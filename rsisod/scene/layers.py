"""The user's geometry as a GeoDataFrame, whether it comes in a file or from memory."""

import os
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError

from rsisod.channels import OTHER
from rsisod.errors import InputError
from rsisod.inputs import LAYER_KINDS, Bbox, LayerLike, is_path, type_name
from rsisod.paths import redact
from rsisod.scene.crs import on_earth
from rsisod.scene.gdal import display_name
from rsisod.scene.vector_files import name_features, not_finite, read_vector_file

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import Series


def read_layer(layer: LayerLike, keyword: str = "layer") -> "GeoDataFrame":
    """Read geometry in any of the forms that a call takes. What is given is never changed.

    Args:
        layer: A vector file, where `FILE|layername=NAME` picks one of several layers; a
            GeoDataFrame or a GeoSeries; a GeoJSON mapping; a shapely geometry or bounds (left,
            bottom, right, top), or a list of either.
        keyword: The argument that it was given as, for messages.

    Returns:
        The features, indexed by their ids. It has no CRS, which means the scene's, if none or a
        local one is named, or degrees that the coordinates cannot be.

    Raises:
        InputError: It is of another type, is missing or damaged, or it is not clear which of a
            file's layers is meant.

    Example:
        >>> read_layer((0, 0, 4, 2)).area.tolist()
        [8.0]
    """
    if is_path(layer):
        frame = read_vector_file(layer)
    else:
        frame = _as_frame(layer, keyword)
        if len(lost := not_finite(frame.geometry.to_numpy())):
            raise InputError(
                f"{keyword}= has a coordinate that is not a finite number, in "
                f"{name_features(frame.index[lost])}: correct or remove it"
            )
    # GeoJSON with map coordinates and no "crs" member passes for WGS 84.
    if on_earth(frame.crs) and (frame.crs.is_projected or _within(frame, 720, 100)):
        return frame
    frame.attrs["may_be_degrees"] = frame.attrs.get("may_be_degrees") and _within(frame, 360, 90)
    return frame.set_crs(None, allow_override=True)


def layer_name(layer: LayerLike, keyword: str, in_full: bool = False) -> str:
    """Give what messages call a layer: its file's name or path, or the argument it came as."""
    if is_path(layer):
        return (redact if in_full else display_name)(os.fspath(layer))
    return "--bbox" if isinstance(layer, Bbox) else f"{keyword}="


def crs_on_earth(layer: "GeoDataFrame") -> CRS | None:
    """Return a layer's CRS for use on a map. CSV has no room for one, and often means WGS 84."""
    return CRS.from_epsg(4326) if layer.attrs.get("may_be_degrees") else layer.crs


def is_bare(layer: "GeoDataFrame") -> bool:
    """Tell whether a layer was given as shapely geometry or bounds, which cannot name a CRS."""
    return bool(layer.attrs.get("is_bare"))


def as_text(values: "Series") -> NDArray[np.str_]:
    """Missing values become empty, and whole numbers have no decimals even beside those."""
    texts = values.convert_dtypes().astype("string").fillna("")
    return np.array([text.strip() for text in texts], str)


def class_names_of(layer: "GeoDataFrame", unnamed: str = OTHER) -> NDArray[np.str_]:
    """Return each feature's `class`, in whatever case that field is spelt, or else `unnamed`."""
    field = next((name for name in layer.columns if str(name).lower() == "class"), None)
    names = np.full(len(layer), "") if field is None else as_text(layer[field])
    return np.where(names == "", unnamed, names)


def _within(frame: "GeoDataFrame", x: float, y: float) -> bool:
    return not (abs(frame.total_bounds) > (x, y, x, y)).any()


def _as_frame(layer: Any, keyword: str) -> "GeoDataFrame":
    from geopandas import GeoDataFrame, GeoSeries
    from geopandas.array import GeometryArray

    if isinstance(layer, Bbox):
        east = layer.east + 360 * (layer.east < layer.west)
        box = shapely.box(layer.west, layer.south, east, layer.north)
        return GeoDataFrame(geometry=[box], crs=4326)
    if isinstance(layer, GeoSeries | GeometryArray):
        layer = GeoDataFrame(geometry=GeoSeries(layer).rename("geometry"))
    if isinstance(layer, GeoDataFrame):
        if layer.active_geometry_name not in layer.columns:
            raise InputError(f"{keyword}= has no active geometry column: call set_geometry")
        has_ids = layer.index.is_unique and layer.index.nlevels == 1
        return layer.copy() if has_ids else layer.reset_index(drop=True)
    try:
        if (geojson := _as_geojson(layer)) is not None:
            # Older GeoJSON names its CRS, as GeoPandas and GDAL still do for any but WGS 84.
            crs = geojson["crs"]["properties"]["name"] if geojson.get("crs") else None
            frame = GeoDataFrame.from_features(_features(geojson), crs)
            frame.attrs["may_be_degrees"] = crs is None
            return frame
        frame = GeoDataFrame(geometry=_shapes(layer, keyword))
        frame.attrs["is_bare"] = True
        return frame
    except CRSError:
        raise InputError(f'{keyword}= names an unknown CRS: correct its "crs" member') from None
    except (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise InputError(
            f"{keyword}= takes {LAYER_KINDS} (left, bottom, right, top), and this "
            f"{type_name(layer)} is none of them"
        ) from None


def _as_geojson(layer: Any) -> Mapping[str, Any] | None:
    """Recognise GeoJSON, a list of it as map widgets keep, and what offers it but shapely."""
    if isinstance(layer, list | tuple) and layer and isinstance(layer[0], Mapping):
        return {"type": "FeatureCollection", "features": layer}
    if isinstance(layer, Mapping):
        return layer
    return (
        None if isinstance(layer, shapely.Geometry) else getattr(layer, "__geo_interface__", None)
    )


def _features(geojson: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    members = geojson["features"] if geojson["type"] == "FeatureCollection" else [geojson]
    features = [each if "geometry" in each else {"geometry": each} for each in members]
    return [{"properties": {}, **each} for each in features or [{"geometry": None}]]


def _shapes(given: Any, keyword: str) -> list[shapely.Geometry] | NDArray[np.object_]:
    if isinstance(given, shapely.Geometry):
        return [given]
    if getattr(given, "ndim", 0) > 2:  # A picture, which would take long to make a list of.
        raise ValueError
    items = list(given.tolist() if hasattr(given, "tolist") else given)
    if all(isinstance(item, shapely.Geometry) for item in items):
        return items
    bounds = np.array([items] if isinstance(items[0], Real) else items, float)
    if bounds.shape[1:] != (4,):
        raise ValueError
    if not (np.isfinite(bounds).all() and (bounds[:, :2] < bounds[:, 2:]).all()):
        raise InputError(
            f"{keyword}= has bounds that enclose nothing: give finite numbers in the order left, "
            "bottom, right, top, with the lower of each pair first"
        )
    return np.asarray(shapely.box(*bounds.T))
