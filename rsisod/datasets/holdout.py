"""Dividing labelled ground between training and validation.

One straight line on the Earth divides all the scenes, so that two images of the same place
never land on different sides.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyproj
from numpy.typing import NDArray

from rsisod.datasets.ground import LabelledScene, Side
from rsisod.datasets.samplers import Places
from rsisod.errors import DatasetError

_POINTS = 300
_NARROW = 0.15  # How much further from the wanted share a compact strip may be than a long one.

Array = NDArray[np.float64]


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
    places = Places(datasets)
    objects, ground = (_scatter(places, frames, on_object) for on_object in (True, False))
    places.close()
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
        side = Side(*np.array([across, down, offset - cut]) / math.hypot(across, down))
        train.append(dataset.one_side(side.opposite()))
        held.append(dataset.one_side(side))
    return [d for d in train if len(d.ground)], [d for d in held if len(d.ground)]


def _scatter(places: Places, frames: dict[int, Array], on_object: bool) -> Array:
    """Return random places in space, falling back on objects where the ground is all nodata."""
    rng = np.random.default_rng(0)
    points: list[Array] = []
    while len(points) < _POINTS and (
        place := places.point(rng, on_object) or places.point(rng, True)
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
    if georef.crs is not None:
        points = np.column_stack(_to_geocentric(georef.crs).transform(*points.T))
    steps = points[1:] - points[0]
    return np.vstack([steps, points[0] - centre @ steps])


@cache
def _to_geocentric(crs: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs, "EPSG:4978", always_xy=True)
