"""The attributes of a user's boxes, beside the columns that an object has."""

from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rsisod.vector.objects import Schema

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame, Series

# Another detector's class and confidence say more of an object than the outliner's.
_KEPT = ("class", "score", "score_max")
_RESERVED = ("fid", "geom", "geometry")


def attributes_of(layer: "GeoDataFrame", own: Collection[str]) -> "DataFrame":
    """Return a layer's attributes, under names that fit beside the columns `own`.

    A class or a score keeps its name, and stands in for ours. Any other name that is taken, in
    capitals or not, gets a number: `area_m2` becomes `area_m2_1`.
    """
    from pandas import DataFrame
    from pandas.api.types import is_float_dtype, is_integer_dtype

    table = DataFrame(layer.drop(columns=layer.active_geometry_name))
    given = [str(name) for name in table.columns]
    taken, names = {*own, *_RESERVED}, []
    for name, kind in zip(given, table.dtypes, strict=True):
        fits = name.lower() == "class" or is_float_dtype(kind) or is_integer_dtype(kind)
        if fits and name.lower() in _KEPT and name.lower() not in names:
            name = name.lower()
        elif name.lower() in taken or not name:
            others = taken | {other.lower() for other in given}
            name = next(f"{name}_{n}" for n in count(1) if f"{name}_{n}".lower() not in others)
        taken.add(name.lower())
        names.append(name)
    return table.set_axis(names, axis=1)


def stored_columns(table: "DataFrame") -> tuple[Schema, dict[str, NDArray[Any]]]:
    """Return the type and the values with which each column is written. None stands for null.

    What is neither a number nor a truth value becomes text, and a date follows ISO 8601.
    """
    schema = {name: _kind(table[name]) for name in table.columns}
    if "class" in schema:
        schema["class"] = object  # The layer's style looks it up as text.
    columns = {}
    for name, kind in schema.items():
        convert: Any = _text if kind is object else kind
        pairs = zip(table[name].astype(object), table[name].isna(), strict=True)
        columns[name] = np.array([None if null else convert(v) for v, null in pairs], object)
    return schema, columns


def _kind(column: "Series") -> type[object]:
    from pandas.api.types import infer_dtype

    kinds: dict[str, type[object]] = {"boolean": bool, "integer": int}
    kinds |= dict.fromkeys(("floating", "mixed-integer-float"), float)
    kind = kinds.get(infer_dtype(column), object)
    # No format holds an integer of more than 64 bits with its sign.
    return object if kind is int and any(abs(int(v)) >= 2**63 for v in column.dropna()) else kind


def _text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)
