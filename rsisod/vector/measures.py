"""Measure objects on the ground, whatever the scene's CRS."""

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Geod

from rsisod.scene import Georeference
from rsisod.scene.crs import Points, transform_points, unit_size
from rsisod.vector.corners import Geometries
from rsisod.vector.objects import MEASURES, PIXEL_MEASURES
from rsisod.vector.polygons import largest_part
from rsisod.vector.reprojection import EARTH_RADIUS

# Longer edges are divided, so that they follow a curved mapping.
LONGEST_EDGE_PIXELS = 32
LONGEST_EDGE_METRES = 5000
SYMMETRY_GRID = 28  # points along each side of an object's box, by which its symmetry is judged

Measures = dict[str, NDArray[np.float64]]


class Ground:
    """Relates polygons on a working grid to the ground beneath them."""

    def __init__(self, georef: Georeference, crs: CRS) -> None:
        self._georef = georef
        datum = _geographic_base(crs)
        self._systems = crs, datum
        self._degrees = np.degrees(unit_size(datum))
        self._geod = _ellipsoid(datum)
        self._longest = min(LONGEST_EDGE_PIXELS, LONGEST_EDGE_METRES / (georef.resolution or 1))

    def clip(self, polygons: Geometries) -> tuple[Geometries, NDArray[np.bool_]]:
        """Cut off what lies beyond the Earth's limb, as in a geostationary image's corners.

        Returns:
            The polygons, of which some may now be empty, and which of them were cut.
        """
        beyond = self._leave_earth(polygons)
        clipped = polygons.copy()
        for index in np.flatnonzero(beyond):
            clipped[index] = self._clip_one(polygons[index])
        return clipped, beyond

    def measure(self, polygons: Geometries, symmetric: NDArray[np.bool_]) -> Measures:
        """Return the columns in metres, and the bearing, of polygons in pixel coordinates."""
        return _measure_flat(self._flatten(polygons), symmetric)

    def _to_lonlat(self, pixels: Points) -> Points:
        lonlat = transform_points(self._georef.to_map(pixels), *self._systems, strict=False)
        return lonlat * float(self._degrees)

    def _on_earth(self, pixels: Points) -> NDArray[np.bool_]:
        return np.abs(self._to_lonlat(pixels)[:, 1]) <= 90

    def _leave_earth(self, polygons: Geometries) -> NDArray[np.bool_]:
        pixels, owner = shapely.get_coordinates(polygons, return_index=True)
        return np.bincount(owner[~self._on_earth(pixels)], minlength=len(polygons)) > 0

    def _clip_one(self, polygon: shapely.Polygon) -> shapely.Polygon:
        left, top, right, bottom = polygon.bounds
        samples = np.mgrid[left:right:200j, top:bottom:200j].reshape(2, -1).T
        # The Earth's disc is convex, so the hull of points on it is on it.
        disc = shapely.multipoints(samples[self._on_earth(samples)]).convex_hull
        clipped = largest_part(polygon & disc)
        return shapely.Polygon() if self._leave_earth(np.array([clipped]))[0] else clipped

    def _flatten(self, polygons: Geometries) -> Geometries:
        """Project each polygon to metres east and north of its own centroid, keeping its area."""
        polygons = polygons.copy()
        long = shapely.length(polygons) > 2 * self._longest
        polygons[long] = shapely.segmentize(polygons[long], self._longest)
        pixels, owner = shapely.get_coordinates(polygons, return_index=True)
        centroids = shapely.get_coordinates(shapely.centroid(polygons))
        places = self._to_lonlat(np.concatenate([centroids, pixels]))
        azimuth, _, distance = self._geod.inv(*places[owner].T, *places[len(centroids) :].T)
        diameter = 2 * self._geod.a
        chord, angle = diameter * np.sin(distance / diameter), np.radians(azimuth)
        flat = np.column_stack([chord * np.sin(angle), chord * np.cos(angle)])
        flattened: Geometries = shapely.set_coordinates(polygons, flat)
        return flattened


def _geographic_base(crs: CRS) -> CRS:
    base = crs.geodetic_crs or crs
    # A rotated pole is geographic too, but its north is not true north.
    return (base.is_derived and base.source_crs) or base


def _ellipsoid(datum: CRS) -> Geod:
    geod = datum.get_geod()
    # Grids on a spherical Earth, such as MODIS's, hold WGS 84 latitudes all the same.
    if geod is None or (geod.sphere and abs(geod.a / EARTH_RADIUS - 1) < 0.01):
        return Geod(ellps="WGS84")
    return geod


def measure_plane(
    polygons: Geometries, symmetric: NDArray[np.bool_], georef: Georeference
) -> Measures:
    """Measure off the Earth, where a local CRS's y or else the picture's top stands for north."""
    if georef.crs and not georef.stated_size:
        unit = unit_size(georef.crs)
        flat = shapely.transform(polygons, lambda xy: georef.to_map(xy) * unit)
        return _measure_flat(flat, symmetric)
    pixel_size = georef.pixel_size
    across, down = pixel_size or (1, 1)
    measures = _measure_flat(
        shapely.transform(polygons, lambda xy: xy * (across, -down)), symmetric
    )
    if pixel_size:
        return measures
    metres = MEASURES[: len(PIXEL_MEASURES)]
    in_pixels = {name: measures[key] for name, key in zip(PIXEL_MEASURES, metres, strict=True)}
    return measures | {key: np.full(len(polygons), np.nan) for key in metres} | in_pixels


def rectangle_sides(polygons: Geometries) -> tuple[Points, Points, Points]:
    """Return the smallest rectangles' lengths and widths, and their long sides as vectors."""
    boxes = shapely.oriented_envelope(polygons)
    points, owner = shapely.get_coordinates(boxes, return_index=True)
    first = np.searchsorted(owner, np.arange(len(polygons)))
    one, other = points[first + 1] - points[first], points[first + 2] - points[first + 1]
    lengths = np.hypot(*one.T), np.hypot(*other.T)
    axes = np.where((lengths[0] >= lengths[1])[:, None], one, other)
    return np.maximum(*lengths), np.minimum(*lengths), axes


def _measure_flat(polygons: Geometries, symmetric: NDArray[np.bool_]) -> Measures:
    length, width, axes = rectangle_sides(polygons)
    for index in np.flatnonzero(symmetric):
        east, north = axes[index] = _axis_of_symmetry(polygons[index])
        along = shapely.get_coordinates(polygons[index]) @ [[east, north], [north, -east]]
        length[index], width[index] = np.ptp(along, axis=0)
    return {
        "area_m2": shapely.area(polygons),
        "perim_m": shapely.length(polygons),
        "length_m": length,
        "width_m": width,
        # Rounded first, so that an axis a hair west of north reads 0 and not 179.999.
        "bearing": np.round(np.degrees(np.arctan2(*axes.T)) % 180, 2) % 180,
    }


def _axis_of_symmetry(polygon: shapely.Polygon) -> Points:
    """Return the direction of the line in which a polygon's mirror image covers it best."""
    left, bottom, right, top = polygon.bounds
    steps = SYMMETRY_GRID * 1j
    points = np.mgrid[left:right:steps, bottom:top:steps].reshape(2, -1).T
    shapely.prepare(polygon)
    centre = shapely.get_coordinates(polygon.centroid)
    inside = points[shapely.contains_xy(polygon, points)] - centre
    best = 0.0
    for spread in (np.arange(0, 180, 5), np.arange(-4, 4.1, 0.5)):
        angles = best + np.radians(spread)
        axes = np.column_stack([np.sin(angles), np.cos(angles)])
        mirrored = 2 * (axes @ inside.T)[..., None] * axes[:, None] - inside + centre
        covered = shapely.contains_xy(polygon, mirrored[..., 0], mirrored[..., 1]).sum(axis=1)
        best = angles[covered.argmax()]
    return np.array([np.sin(best), np.cos(best)])
