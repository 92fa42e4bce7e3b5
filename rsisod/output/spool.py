"""The staging file to which objects stream, and from which every format is written."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from rsisod.vector.objects import Objects, Schema

BOUNDS = ("minx", "miny", "maxx", "maxy")
ORDER = "scene_number, position, channel"
BATCH_ROWS = 8192


class Spool:
    """An SQLite table of objects that reads back in one order, however they arrived.

    Attributes:
        columns: What the table calls the schema's columns, as SQL. A user's names may be any text.
    """

    def __init__(self, path: Path, crs: CRS | None, schema: Schema) -> None:
        self.schema = schema
        self.columns = ", ".join(f"column{number}" for number in range(len(schema)))
        self.path = path
        self.crs = crs
        self.count = 0
        self._scenes: dict[str, int] = {}
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(
            f"""
            PRAGMA journal_mode = MEMORY;
            PRAGMA synchronous = OFF;
            CREATE TABLE objects ({ORDER}, {", ".join(BOUNDS)}, {self.columns}, wkb);
            CREATE INDEX reading_order ON objects ({ORDER});
            """
        )

    def append(self, objects: Objects) -> None:
        """Store objects that are in the spool's CRS."""
        columns = [
            objects.scene_numbers(self._scenes),
            *objects.position.T.tolist(),
            *shapely.bounds(objects.geometry).T.tolist(),
            *(objects.columns[name].tolist() for name in self.schema),
            shapely.to_wkb(objects.geometry, byte_order=1),
        ]
        with self._database:
            self._database.executemany(
                f"INSERT INTO objects VALUES ({', '.join('?' * len(columns))})",
                zip(*columns, strict=True),
            )
        self.count += len(objects)

    def batches(self) -> Iterator[dict[str, np.ndarray[Any, Any]]]:
        """Yield the columns and `geometry`, as WKB, a few thousand rows at a time."""
        kinds = {**self.schema, "geometry": object}
        rows = self._database.execute(f"SELECT {self.columns}, wkb FROM objects ORDER BY {ORDER}")
        while batch := rows.fetchmany(BATCH_ROWS):
            columns = zip(kinds.items(), zip(*batch, strict=True), strict=True)
            yield {name: _as_array(values, kind) for (name, kind), values in columns}

    def close(self) -> None:
        """Release the file."""
        self._database.close()


def _as_array(values: tuple[Any, ...], kind: type[object]) -> np.ndarray[Any, Any]:
    """Return a column in its own type, or as objects if that has no room for its nulls."""
    if kind in (int, bool) and None in values:
        convert: Any = kind
        return np.array([None if value is None else convert(value) for value in values], object)
    return np.array(values, kind)
