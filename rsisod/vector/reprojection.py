"""Move polygons between coordinate systems without tearing them at the antimeridian."""

import math
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from shapely.affinity import translate

from rsisod.scene.crs import Points, transform_points, unit_size
from rsisod.scene.georeference import whole_turns
from rsisod.scene.shapes import polygon_parts
from rsisod.vector.corners import Geometries
from rsisod.vector.polygons import repair

EARTH_RADIUS = 6_371_000.0
# A straight edge of this many metres bends by a few centimetres in another CRS.
LONGEST_EDGE = 1000.0


def reproject(polygons: Geometries, source: CRS, target: CRS) -> Geometries:
    """Return valid polygons in `target`. One on the antimeridian runs on past it, whole.

    Raises:
        SceneError: A polygon has no place in `target`.
    """
    metres = unit_size(source) * (EARTH_RADIUS if source.is_geographic else 1)
    polygons = shapely.segmentize(polygons, LONGEST_EDGE / metres)
    move = partial(transform_points, source=source, target=target)
    moved = shapely.transform(polygons, move)
    if target.is_geographic:
        return repair(unwrap(moved, target))
    torn = _widths(moved) * unit_size(target) > math.pi * EARTH_RADIUS
    if torn.any():
        moved[torn] = shapely.transform(polygons[torn], partial(move, force_over=True))
    return repair(moved)


def unwrap(polygons: Geometries, crs: CRS) -> Geometries:
    """Make longitudes continuous along each ring. No edge may span half the globe."""
    turn = math.tau / unit_size(crs)
    unwrapped = polygons.copy()
    for index in np.flatnonzero(_widths(polygons) > turn / 2):
        shell, *holes = (_unwrap_ring(ring, turn) for ring in shapely.get_rings(polygons[index]))
        # Each hole goes to the shell's side of the line. One round a pole meets both its ends.
        copies = [
            translate(hole, whole_turns(shell.centroid.x - hole.centroid.x, turn) + more * turn)
            for hole in holes
            for more in (-1, 0, 1)
        ]
        if copies:
            shell = shell.difference(shapely.union_all(copies))
        unwrapped[index] = shell
    return unwrapped


def cut_at_antimeridian(polygons: Geometries) -> Geometries:
    """Bring longitudes within ±180°, making a multipolygon of each that crosses that line."""
    west, _, east, _ = shapely.bounds(polygons).T
    cut = polygons.copy()
    for index in np.flatnonzero((west < -180) | (east > 180)):
        parts: list[shapely.Polygon] = []
        for turns in range(round(west[index] / 360), round(east[index] / 360) + 1):
            inside = translate(polygons[index], -360 * turns) & shapely.box(-180, -90, 180, 90)
            parts.extend(polygon_parts(inside))
        cut[index] = shapely.union_all(parts)
    return cut


def _widths(polygons: Geometries) -> NDArray[np.float64]:
    bounds: Points = shapely.bounds(polygons)
    return bounds[:, 2] - bounds[:, 0]


def _unwrap_ring(ring: shapely.LinearRing, turn: float) -> shapely.Geometry:
    """Return the area inside a ring."""
    points = shapely.get_coordinates(ring)
    points[1:, 0] -= np.cumsum(whole_turns(np.diff(points[:, 0]), turn))
    if abs(points[-1, 0] - points[0, 0]) > turn / 2:
        # The ring goes round a pole. Closed from its nearest vertex, it cannot cross itself.
        nearest = np.abs(points[:, 1]).argmax()
        lap = points[-1] - points[0]
        points = np.concatenate([points[nearest:-1], points[: nearest + 1] + lap])
        pole = math.copysign(turn / 4, points[0, 1])
        points = np.concatenate([points, [(points[-1, 0], pole), (points[0, 0], pole)]])
    return shapely.make_valid(shapely.Polygon(points))
