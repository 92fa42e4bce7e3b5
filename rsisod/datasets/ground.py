"""A scene with its labels, as a torchgeo data set on the scene's working grid."""

import math
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import shapely
import torch
from affine import Affine
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from rasterio.windows import Window
from torchgeo.datasets import GeoDataset
from torchgeo.datasets.utils import GeoSlice

from rsisod.datasets.polygons import Shapes
from rsisod.scene import Patch, Scene
from rsisod.scene.aoi import polygon_parts


class Side(NamedTuple):
    """The pixels on one side of a line: those with `across · col + down · row + offset > 0`.

    (`across`, `down`) is a unit vector, so that sum is the distance from the line.
    """

    across: float
    down: float
    offset: float

    def opposite(self) -> "Side":
        """Return the other side."""
        return Side(-self.across, -self.down, -self.offset)

    def polygon(self, reach: float) -> shapely.Polygon:
        """Return the side as far as `reach` from the grid's corner, or further."""
        start = min(max(-self.offset, -reach), reach)
        turn = np.array([[self.across, self.down], [-self.down, self.across]])
        return shapely.transform(shapely.box(start, -reach, 2 * reach, reach), lambda xy: xy @ turn)


@dataclass(frozen=True, eq=False, repr=False)
class _OneSide(Scene):
    """A scene that has no data beyond a line, even as context."""

    side: Side

    def read(self, window: Window, scale: int = 1) -> Patch:
        rgb, valid = super().read(window, scale)
        rows, cols = (scale * (np.arange(*span) + 0.5) for span in window.toranges())
        distance = np.add.outer(self.side.down * rows, self.side.across * cols) + self.side.offset
        valid = valid & (distance > (scale - 1) / math.sqrt(2))  # All of a coarse pixel's parts.
        return Patch(rgb * valid, valid)


class Chip(NamedTuple):
    """Pixels, the labelled objects, and where the label is known and the pixels are valid."""

    patch: Patch
    mask: NDArray[np.bool_]
    known: NDArray[np.bool_]


class LabelledScene(GeoDataset):
    """Samples of `image` (3×H×W in 0..1), `mask` (H×W, 0 or 1) and `valid` (H×W bool).

    Queries are columns and rows of the working grid, as in `dataset[0:256, 512:768]`, since GCPs
    and RPCs give a scene no box in map coordinates. A step reads the scene that many times coarser.
    `valid` is False off the grid, in nodata and wherever the labels are not complete.

    Attributes:
        scene: The imagery.
        objects: The labelled polygons that lie on `ground`, in pixels.
        ground: The polygons inside which the labels are complete, in pixels.
    """

    def __init__(self, scene: Scene, objects: Shapes, ground: shapely.Geometry) -> None:
        self.scene = scene
        ground = shapely.intersection(ground, shapely.box(0, 0, scene.width, scene.height))
        self.ground = polygon_parts(np.array([ground]))
        shapely.prepare(ground)
        inside, cut = shapely.covers(ground, objects), shapely.intersects(ground, objects)
        pieces = polygon_parts(shapely.intersection(objects[cut & ~inside], ground))
        self.objects = np.concatenate([objects[inside], pieces])
        self._trees = shapely.STRtree(self.objects), shapely.STRtree(self.ground)

        self.paths, self._res = scene.source.files, (1, 1)
        always = pd.IntervalIndex.from_tuples(
            [(pd.Timestamp.min, pd.Timestamp.max)], closed="both", name="datetime"
        )
        self.index = GeoDataFrame(index=always, geometry=[ground])

    def __getitem__(self, query: GeoSlice) -> dict[str, Any]:
        patch, mask, known = self.read(query)
        return {
            "image": torch.from_numpy(patch.rgb) / 255,
            "mask": torch.from_numpy(mask).long(),
            "valid": torch.from_numpy(known),
        }

    def read(self, query: GeoSlice) -> Chip:
        """Return a sample as arrays."""
        x, y, _ = self._disambiguate_slice(query)
        scale = int(x.step)
        left, top, right, bottom = (
            int(edge // scale) for edge in (x.start, y.start, x.stop, y.stop)
        )
        window = Window(left, top, right - left, bottom - top)
        patch = self._read_padded(window, scale)
        mask, known = self.labels(window, scale)
        known &= patch.valid
        return Chip(patch, mask & known, known)

    def labels(self, window: Window, scale: int = 1) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the objects and the labelled ground in a window of the grid at `scale`."""
        objects, ground = (_burn(tree, window, scale) for tree in self._trees)
        return objects, ground

    def one_side(self, side: Side) -> Self:
        """Return the data set that shows nothing of the other side of a line."""
        parts = {field.name: getattr(self.scene, field.name) for field in fields(Scene)}
        shown = side.polygon(self.scene.width + self.scene.height)
        ground = shapely.intersection(shapely.multipolygons(self.ground), shown)
        return type(self)(_OneSide(**parts, side=side), self.objects, ground)

    def _read_padded(self, window: Window, scale: int) -> Patch:
        (top, bottom), (left, right) = window.toranges()
        rows = max(top, 0), min(bottom, math.ceil(self.scene.height / scale))
        cols = max(left, 0), min(right, math.ceil(self.scene.width / scale))
        size = window.height, window.width
        rgb, valid = np.zeros((3, *size), np.uint8), np.zeros(size, bool)
        if rows[0] < rows[1] and cols[0] < cols[1]:
            y, x = slice(rows[0] - top, rows[1] - top), slice(cols[0] - left, cols[1] - left)
            rgb[:, y, x], valid[y, x] = self.scene.read(Window.from_slices(rows, cols), scale)
        return Patch(rgb, valid)


def _burn(tree: shapely.STRtree, window: Window, scale: int) -> NDArray[np.bool_]:
    """Mark the pixels whose centres lie in any of the polygons."""
    left, top, width, height = window.flatten()
    box = shapely.box(*np.multiply([left, top, left + width, top + height], scale))
    near = tree.geometries[tree.query(box)]
    if not len(near):
        return np.zeros((height, width), bool)
    transform = Affine.scale(scale) @ Affine.translation(left, top)
    return np.asarray(geometry_mask(near, (height, width), transform, invert=True))
