"""Simplify outlines in pixel coordinates, keeping every polygon valid and every hole.

GEOS's topology-preserving simplifier is quadratic in a polygon's holes, which a wetland has by the
thousand. So rings are simplified one by one, and a polygon that this spoils is done more gently.
"""

import numpy as np
import shapely

from rsisod.vector.corners import Geometries

# Douglas-Peucker tolerances in pixels: that of `smooth`, and the lowest worth trying.
SMOOTHING = 0.3
NEGLIGIBLE = 0.1


def smooth(polygons: Geometries) -> Geometries:
    """Straighten the staircases of exact outlines. Corners, thin parts and areas stay."""
    rings, owner = shapely.get_rings(polygons, return_index=True)
    smoothed: Geometries = shapely.polygons(
        _douglas_peucker(_level_steps(rings), SMOOTHING), indices=owner
    )
    spoilt = ~shapely.is_valid(smoothed)
    smoothed[spoilt] = simplify(polygons[spoilt], 2.5 * SMOOTHING)
    return smoothed


def simplify(polygons: Geometries, tolerance: float) -> Geometries:
    """Drop vertices, moving no outline by more than `tolerance`."""
    if tolerance < NEGLIGIBLE or not len(polygons):
        return polygons
    rings, owner = shapely.get_rings(polygons, return_index=True)
    simplified: Geometries = shapely.polygons(_douglas_peucker(rings, tolerance), indices=owner)
    spoilt = ~shapely.is_valid(simplified)
    simplified[spoilt] = simplify(polygons[spoilt], tolerance / 2)
    return simplified


def _douglas_peucker(rings: Geometries, tolerance: float) -> Geometries:
    """Simplify rings, using less tolerance on those that it would flatten."""
    simplified: Geometries = shapely.simplify(rings, tolerance, preserve_topology=False)
    flat = shapely.get_num_coordinates(simplified) < 4
    if flat.any():
        simplified[flat] = _douglas_peucker(rings[flat], tolerance / 2)
    return simplified


def _level_steps(rings: Geometries) -> Geometries:
    """Replace each step one pixel high with the one point on it that keeps the ring's area."""
    points, ring = shapely.get_coordinates(rings, return_index=True)
    is_repeat = np.diff(ring, append=-1) != 0
    points, ring = points[~is_repeat], ring[~is_repeat]
    index = np.arange(len(points))
    after = index + 1
    after[np.diff(ring, append=-1) != 0] = index[np.diff(ring, prepend=-1) != 0]
    before = np.empty_like(index)
    before[after] = index

    edge = points[after] - points
    length = np.abs(edge).sum(axis=1)
    step = (length == 1) & ((edge[before] * edge[after]).sum(axis=1) > 0)
    # On a diagonal every edge is a step. The upright ones are enough.
    step &= (edge[:, 0] == 0) | ~(step[before] | step[after])
    share = step * length[after] / (length[before] + length[after])
    keep = ~step[before]
    moved = points + edge * share[:, None]
    levelled: Geometries = shapely.linearrings(moved[keep], indices=ring[keep])
    return levelled
