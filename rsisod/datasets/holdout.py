"""Dividing labelled ground between training and validation.

One straight line on the Earth divides all the scenes, so that two images of the same place
never land on different sides.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.datasets.labelled_scene import LabelledScene
from rsisod.datasets.samplers import RandomPoints
from rsisod.errors import DatasetError
from rsisod.scene import Patch, Scene
from rsisod.scene.crs import transform_points

_GEOCENTRIC = pyproj.CRS.from_epsg(4978)
_POINTS = 300
_NARROW = 0.15  # How much further from the wanted share a compact strip may be than a long one.

Array = NDArray[np.float64]


class HalfPlane(NamedTuple):
    """The pixels on one side of a line: those with `across · col + down · row + offset > 0`.

    (`across`, `down`) is a unit vector, so that sum is the distance from the line.
    """

    across: float
    down: float
    offset: float

    def opposite(self) -> "HalfPlane":
        """Return the other side."""
        return HalfPlane(-self.across, -self.down, -self.offset)

    def polygon(self, reach: float) -> shapely.Polygon:
        """Return the side as far as `reach` from the grid's corner, or further."""
        start = min(max(-self.offset, -reach), reach)
        turn = np.array([[self.across, self.down], [-self.down, self.across]])
        return shapely.transform(shapely.box(start, -reach, 2 * reach, reach), lambda xy: xy @ turn)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _HalfScene(Scene):
    """A scene that has no data beyond a line, even as context."""

    half: HalfPlane

    def _read(self, window: Window, scale: int) -> Patch:
        rgb, valid = super()._read(window, scale)
        rows, cols = (scale * (np.arange(*span) + 0.5) for span in window.toranges())
        distance = np.add.outer(self.half.down * rows, self.half.across * cols) + self.half.offset
        valid = valid & (distance > (scale - 1) / math.sqrt(2))  # All of a coarse pixel's parts.
        return Patch(rgb * valid, valid)


def hold_out(
    datasets: Sequence[LabelledScene], share: float
) -> tuple[list[LabelledScene], list[LabelledScene]]:
    """Return the training ground, and validation ground that holds `share` of the objects.

    The line follows the first scene's rows or columns, whichever way leaves the validation ground
    a like share of all ground. It depends on the data alone, not on a run's seed.

    Raises:
        DatasetError: The objects lie in nodata, or are too small to divide.
    """
    frames = {id(dataset): _frame(dataset) for dataset in datasets}
    points = RandomPoints(datasets)
    objects, ground = (_scatter(points, frames, on_object) for on_object in (True, False))
    points.close()
    axes = frames[id(datasets[0])][:2]
    axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    longest = np.ptp(ground @ axes.T, axis=0).argmax()

    lines = []
    for index, axis in enumerate(axes):
        for direction in axis, -axis:
            cut = np.quantile(objects @ direction, 1 - share)
            misfit = abs(np.mean(ground @ direction > cut) - share) + _NARROW * (index != longest)
            lines.append((misfit, direction, cut))
    _, direction, cut = min(lines, key=lambda line: line[0])

    train, held = [], []
    for dataset in datasets:
        across, down, offset = frames[id(dataset)] @ direction
        half = HalfPlane(*np.array([across, down, offset - cut]) / math.hypot(across, down))
        train.append(_one_side(dataset, half.opposite()))
        held.append(_one_side(dataset, half))
    return [d for d in train if len(d.ground)], [d for d in held if len(d.ground)]


def spread_windows(
    datasets: Sequence[LabelledScene], side: int, limit: int
) -> list[tuple[LabelledScene, Window]]:
    """Return up to `limit` cells of a grid over the labelled ground, the same ones every time.

    They are found from random points, on and off objects in turn, so none is all nodata.
    """
    points, rng = RandomPoints(datasets), np.random.default_rng(0)
    cells: dict[tuple[int, int, int], tuple[LabelledScene, Window]] = {}
    for turn in range(20 * limit):
        if len(cells) < limit and (place := points.draw(rng, on_object=turn % 2 == 0)):
            dataset, point = place
            low, high = np.reshape(shapely.total_bounds(dataset.ground), (2, 2))
            corner = np.floor(low) + (point - np.floor(low)) // side * side
            left, top, width, height = map(
                int, [*corner, *np.minimum(np.ceil(high) - corner, side)]
            )
            cells[id(dataset), left, top] = dataset, Window(left, top, width, height)
    points.close()
    return list(cells.values())


def _one_side(dataset: LabelledScene, half: HalfPlane) -> LabelledScene:
    """Return the data set that shows nothing of the other side of a line."""
    scene = dataset.scene
    parts = {field.name: getattr(scene, field.name) for field in fields(Scene) if field.init}
    return dataset.clip(half.polygon(scene.width + scene.height), _HalfScene(**parts, half=half))


def _scatter(source: RandomPoints, frames: dict[int, Array], on_object: bool) -> Array:
    """Return random places in space, falling back on objects where the ground is all nodata."""
    rng = np.random.default_rng(0)
    points: list[Array] = []
    while len(points) < _POINTS and (
        place := source.draw(rng, on_object) or source.draw(rng, True)
    ):
        points.append(np.append(place[1], 1) @ frames[id(place[0])])
    if len(points) < 2:
        raise DatasetError(
            "the labelled objects lie where the imagery has no data: check their place and --nodata"
        )
    return np.array(points)


def _frame(dataset: LabelledScene) -> Array:
    """Return the matrix that takes (col, row, 1) near the labelled ground to a place in space."""
    georef = dataset.scene.georef
    centre = np.array(dataset.ground[0].point_on_surface().coords[0])
    pixels = centre + np.array([[0, 0], [1, 0], [0, 1]])
    points = np.column_stack([georef.to_map(pixels), np.zeros(3)])
    if georef.crs and georef.on_earth:
        points = transform_points(points, georef.crs, _GEOCENTRIC)
    steps = points[1:] - points[0]
    return np.vstack([steps, points[0] - centre @ steps])
