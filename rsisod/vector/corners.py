"""Sets of pixels as weighted corners, a form in which union is addition.

A rectangle of pixels has weight +1 at its top-left and bottom-right corners and −1 at the other
two. Adding the weights of disjoint sets cancels every edge that they share and leaves the corners
of their union, exactly and in any order. A weight of ±2 marks two pixels that meet at a point.

Corners are the rows of an N×4 array: the object that owns the corner, y, x and the weight.
"""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

OWNER, Y, X, WEIGHT = range(4)

Corners = NDArray[np.int32]
Geometries = NDArray[np.object_]
Integers = NDArray[np.integer[Any]]


def pack(major: Integers, minor: Integers) -> NDArray[np.int64]:
    """Combine two pixel coordinates into one number that sorts as the pair does."""
    return major.astype(np.int64) * 2**32 + minor.astype(np.int64)


def add_up(corners: Corners) -> Corners:
    """Sum each object's weights at each point. The result is sorted by owner, y and x."""
    order = np.lexsort((pack(corners[:, Y], corners[:, X]), corners[:, OWNER]))
    corners = corners.take(order, axis=0)
    is_first = np.ones(len(corners), bool)
    is_first[1:] = (corners[1:, :WEIGHT] != corners[:-1, :WEIGHT]).any(axis=1)
    summed: Corners = corners[is_first]
    summed[:, WEIGHT] = np.add.reduceat(corners[:, WEIGHT], np.flatnonzero(is_first))
    return summed.compress(summed[:, WEIGHT] != 0, axis=0)


def select(corners: Corners, keep: NDArray[np.bool_]) -> Corners:
    """Return the corners of the objects to keep, with owners numbered afresh."""
    kept: Corners = corners[keep[corners[:, OWNER]]]
    kept[:, OWNER] = (np.cumsum(keep) - 1)[kept[:, OWNER]]
    return kept


def to_polygons(corners: Corners) -> Geometries:
    """Return a valid polygon for each 4-connected object, from the result of `add_up`.

    Every ring starts at its top-left vertex, so equal pixels give identical coordinates.
    """
    vertices = corners.repeat(np.abs(corners[:, WEIGHT]), axis=0)
    first, steps = _find_cycles(_predecessors(vertices))
    is_first = steps == 0
    order = np.argsort(pack(first, steps))
    rings = shapely.linearrings(
        vertices[order][:, [X, Y]].astype(float), indices=np.cumsum(is_first[order]) - 1
    )
    # An object's top-left vertex is on its shell, which therefore comes before its holes.
    polygons: Geometries = shapely.polygons(rings, indices=vertices[is_first, OWNER])
    return polygons


def _predecessors(vertices: Corners) -> Integers:
    """Link each vertex to the one before it on its ring."""
    index = np.arange(len(vertices))
    # Where two pixels meet at a point, each ring must turn round a background pixel, or it
    # would touch itself. For weight +2 that means taking the two copies in reverse order.
    ties = np.where(vertices[:, WEIGHT] == 2, -index, index)
    by_column = np.lexsort((ties, pack(vertices[:, X], vertices[:, Y]), vertices[:, OWNER]))
    # Along a row or a column, vertices pair off into edges.
    along_row = index ^ 1
    along_column = np.empty_like(index)
    along_column[by_column] = by_column[along_row]
    return np.where(vertices[:, WEIGHT] > 0, along_column, along_row)


def _find_cycles(previous: Integers) -> tuple[Integers, Integers]:
    """Return the lowest index on each element's cycle, and the steps from there to the element."""
    first = np.arange(len(previous))
    steps = np.zeros_like(first)
    reach = 1
    while (better := first[previous] < first).any():
        steps = np.where(better, steps[previous] + reach, steps)
        first = np.minimum(first, first[previous])
        previous = previous[previous]
        reach *= 2
    return first, steps
