"""Finished objects, column by column."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from rsisod.errors import SceneError
from rsisod.scene import Georeference
from rsisod.vector.corners import Geometries
from rsisod.vector.reprojection import reproject

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MEASURES = ("area_m2", "perim_m", "length_m", "width_m", "bearing")
PIXEL_MEASURES = ("area_px", "perim_px", "length_px", "width_px")

Schema = dict[str, type[object]]


def schema_of(georef: Georeference) -> Schema:
    """Return the columns of a scene's objects. Those in pixels stand in for unknown metres."""
    measures = MEASURES if georef.resolution else MEASURES + PIXEL_MEASURES
    return {
        "class": object,
        **dict.fromkeys(("score", "score_max", *measures), float),
        "truncated": bool,
        "scene": object,
    }


@dataclass(frozen=True)
class Objects:
    """Polygons and their attributes.

    Attributes:
        crs: That of `geometry`; None for a scene's own coordinates.
        geometry: Valid polygons.
        columns: An array for each column of `schema_of`. NaN stands for null.
        position: N×2: each object's first pixel, as a number in reading order, and its channel.
    """

    crs: CRS | None
    geometry: Geometries
    columns: dict[str, NDArray[Any]]
    position: NDArray[np.int64]

    @classmethod
    def empty(cls, georef: Georeference) -> Self:
        """Return no objects, with the columns and the CRS of a scene's."""
        columns: dict[str, NDArray[Any]] = {
            name: np.empty(0, kind) for name, kind in schema_of(georef).items()
        }
        return cls(georef.crs, np.empty(0, object), columns, np.empty((0, 2), np.int64))

    def __len__(self) -> int:
        return len(self.geometry)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(self.crs, self.geometry[rows], columns, self.position[rows])

    def to_crs(self, crs: CRS | None) -> Self:
        """Return the objects in another CRS.

        Raises:
            SceneError: They cannot be placed in that CRS.
        """
        if not len(self) or crs is self.crs or crs == self.crs:
            return type(self)(crs, self.geometry, self.columns, self.position)
        scene = self.columns["scene"][0]
        if crs is None or self.crs is None:
            raise SceneError(
                f"{scene} cannot share a layer with the first scene, as only one of them has a "
                "CRS: assign one with --crs, or run them apart"
            )
        try:
            geometry = reproject(self.geometry, self.crs, crs)
        except SceneError as error:
            raise SceneError(
                f"{scene} cannot be placed in the layer's CRS, {crs.name}: run it on its own"
            ) from error
        return type(self)(crs, geometry, self.columns, self.position)

    @classmethod
    def concat(cls, batches: Iterable["Objects"]) -> "Objects":
        """Gather batches in the first one's CRS, scene by scene and each in reading order."""
        batches = list(batches)
        crs, names = batches[0].crs, batches[0].columns
        batches = [batch.to_crs(crs) for batch in batches]
        whole = cls(
            crs,
            np.concatenate([batch.geometry for batch in batches]),
            {name: np.concatenate([batch.columns[name] for batch in batches]) for name in names},
            np.concatenate([batch.position for batch in batches]),
        )
        return whole[np.lexsort((*whole.position.T[::-1], np.array(whole.scene_numbers({}))))]

    def scene_numbers(self, seen: dict[str, int]) -> list[int]:
        """Number each object's scene in order of first appearance, adding to `seen`."""
        return [seen.setdefault(scene, len(seen)) for scene in self.columns["scene"]]

    def to_frame(self) -> "GeoDataFrame":
        """Return the objects as a GeoDataFrame."""
        from geopandas import GeoDataFrame, GeoSeries

        return GeoDataFrame(self.columns, geometry=GeoSeries(self.geometry, crs=self.crs))
