"""A user's layer as valid, single polygons."""

import os
from typing import TypeAlias

import numpy as np
import shapely
from geopandas import GeoSeries
from numpy.typing import NDArray

from rsisod.errors import DatasetError
from rsisod.progress import Reporter
from rsisod.scene import read_layer, redact
from rsisod.scene.aoi import polygon_parts

Shapes: TypeAlias = NDArray[np.object_]


def read_polygons(path: str | os.PathLike[str], reporter: Reporter) -> GeoSeries:
    """Read a vector file, one polygon an object; invalid ones are repaired and counted.

    Raises:
        InputError: The file is unreadable, or holds points or lines.
    """
    layer, name = read_layer(path), redact(os.fspath(path))
    shapes = layer.geometry.to_numpy()
    shapes = shapes[~(shapely.is_missing(shapes) | shapely.is_empty(shapes))]
    if others := np.count_nonzero(shapely.get_dimensions(shapes) < 2):
        raise DatasetError(
            f"{others} of the {len(shapes)} features in {name} are points or lines: "
            "buffer them into polygons, or remove them"
        )
    if invalid := np.count_nonzero(~shapely.is_valid(shapes)):
        reporter.message(f"repaired {invalid} of the {len(shapes)} polygons in {name}")
    # The default method would turn the overlap of a multipolygon's parts into a hole.
    repaired = shapely.make_valid(shapely.force_2d(shapes), method="structure")
    return GeoSeries(polygon_parts(repaired), crs=layer.crs)
