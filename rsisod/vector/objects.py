"""Finished objects, column by column."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from rsisod.errors import SceneError
from rsisod.vector.corners import Geometries
from rsisod.vector.reprojection import reproject

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MEASURES = ("area_m2", "perim_m", "length_m", "width_m", "bearing")
COLUMNS: dict[str, type[object]] = {
    **dict.fromkeys(("score", "score_max", *MEASURES), float),
    "truncated": bool,
    "scene": object,
}


@dataclass(frozen=True)
class Objects:
    """Polygons and their attributes. With only a `crs`, there are none.

    Attributes:
        crs: That of `geometry`; None for a scene's own coordinates.
        geometry: Valid polygons.
        columns: An array for each of `COLUMNS`. NaN stands for null.
        position: Each object's first pixel, as a number that sorts in reading order.
    """

    crs: CRS | None
    geometry: Geometries = field(default_factory=lambda: np.empty(0, object))
    columns: dict[str, NDArray[Any]] = field(
        default_factory=lambda: {name: np.empty(0, kind) for name, kind in COLUMNS.items()}
    )
    position: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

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
        except ValueError as error:
            raise SceneError(
                f"{scene} cannot be placed in the layer's CRS, {crs.name}: run it on its own"
            ) from error
        return type(self)(crs, geometry, self.columns, self.position)

    @classmethod
    def concat(cls, batches: Iterable["Objects"]) -> "Objects":
        """Gather batches in the first one's CRS, scene by scene and each in reading order."""
        batches = list(batches)
        if not batches:
            return cls(None)
        crs = batches[0].crs
        batches = [batch.to_crs(crs) for batch in batches]
        whole = cls(
            crs,
            np.concatenate([batch.geometry for batch in batches]),
            {name: np.concatenate([batch.columns[name] for batch in batches]) for name in COLUMNS},
            np.concatenate([batch.position for batch in batches]),
        )
        return whole[np.lexsort((whole.position, np.array(whole.scene_numbers({}))))]

    def scene_numbers(self, seen: dict[str, int]) -> list[int]:
        """Number each object's scene in order of first appearance, adding to `seen`."""
        return [seen.setdefault(scene, len(seen)) for scene in self.columns["scene"]]

    def to_frame(self) -> "GeoDataFrame":
        """Return the objects as a GeoDataFrame."""
        from geopandas import GeoDataFrame, GeoSeries

        return GeoDataFrame(self.columns, geometry=GeoSeries(self.geometry, crs=self.crs))
