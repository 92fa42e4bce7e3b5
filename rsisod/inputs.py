"""What stands for a layer, a scene or a model in a call, besides a path. It imports little."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeGuard

from rsisod.paths import StrPath

LAYER_KINDS = "a vector file, a GeoDataFrame, a GeoSeries, shapely geometry or bounds"
SCENE_KINDS = (
    "a path or URL, an open rasterio dataset, a NumPy array, a DataArray, a PIL image or a "
    "pystac Item"
)


class _HasGeometry(Protocol):
    @property
    def __geo_interface__(self) -> Any: ...


class _ArrayLike(Protocol):
    def __array__(self) -> Any: ...


class _Image(Protocol):
    def getbands(self) -> tuple[str, ...]: ...


class _OpenRaster(Protocol):
    def read_masks(self) -> Any: ...


class _StacItem(Protocol):
    def get_assets(self) -> Any: ...


class _Module(Protocol):
    def named_modules(self) -> Any: ...


@dataclass(frozen=True)
class Bbox:
    """Bounds in WGS 84. They cross the antimeridian if `west` is the greater."""

    west: float
    south: float
    east: float
    north: float


LayerLike: TypeAlias = (
    StrPath | _HasGeometry | Bbox | Mapping[str, Any] | Sequence[Any] | _ArrayLike
)
SceneLike: TypeAlias = StrPath | _OpenRaster | _ArrayLike | _Image | _StacItem
ModelLike: TypeAlias = StrPath | _Module


def is_module(value: object) -> bool:
    """Tell a torch module, without importing torch."""
    return hasattr(type(value), "named_modules")


def is_path(value: object) -> TypeGuard[StrPath]:
    """Tell a path or URL from an object in memory."""
    return isinstance(value, str | os.PathLike)


def listed_scenes(scenes: Any) -> list[SceneLike]:
    """Return one scene, or several, as a list. An array, though iterable, is one scene."""
    whole = isinstance(scenes, str | bytes | Mapping | io.IOBase) or hasattr(scenes, "__array__")
    return list(scenes) if isinstance(scenes, Iterable) and not whole else [scenes]


def may_be_layer(value: object) -> bool:
    """Tell whether `read_layer` takes values of this type."""
    # Asked of the type: a GeoDataFrame would convert all its rows to answer.
    known = any(hasattr(type(value), name) for name in ("__geo_interface__", "__array__"))
    return known or isinstance(value, os.PathLike | Bbox | Mapping | Sequence)


def type_name(value: object) -> str:
    """Name a value's type for a message, with its package unless that is Python itself."""
    package = type(value).__module__.partition(".")[0]
    return f"{package}.{type(value).__name__}".removeprefix("builtins.")
