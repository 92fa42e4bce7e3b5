import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling
from rasterio.rpc import RPC
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.scene import Georeference, ReadOptions, open_scene, resampling
from tests.scene.rasters import ORIGIN, UTM, diamond, difference, photo, read, write

CORNERS = np.array([[0, 0], [160, 0], [160, 120], [0, 120]], float)
DEGREE = 111_412  # Metres of latitude at 60° N.


def control_points(places):
    return [GroundControlPoint(r, c, x, y) for (c, r), (x, y) in zip(CORNERS, places, strict=True)]


def linear_rpcs():
    """Columns run east and rows south, and each 100 m of height moves a point by 16 columns."""
    one, sample, line = np.zeros((3, 20))
    one[0], sample[1], sample[3], line[2] = 1, 1, 0.2, -1
    return RPC(
        *(2000, 100, 60, 0.0006, list(one), list(line), 59.5, 60),
        *(10, 0.0008, list(one), list(sample), 79.5, 80),
    )


LON_LAT = [(9.9992, 60.0006), (10.0008, 60.0006), (10.0008, 59.9994), (9.9992, 59.9994)]
DEGREES = {
    "geotransform": {"crs": 4326, "transform": Affine(1e-5, 0, 9.9992, 0, -1e-5, 60.0006)},
    "GCPs": {"crs": 4326, "transform": None, "gcps": control_points(LON_LAT)},
    "RPCs": {"crs": None, "transform": None, "rpcs": linear_rpcs()},
}


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        (UTM, ORIGIN, 1 / 0.9996),
        (UTM, ORIGIN @ Affine.rotation(30) @ Affine.scale(2), 2 / 0.9996),
        ("EPSG:2263", Affine(1, 0, 1e6, 0, -1, 2e5), 0.3048),
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), 0.5008),
        ("EPSG:32760", Affine(1, 0, 819_700, 0, -1, 8_140_200), 0.9991),
    ],
)
def test_square_pixels_keep_the_files_grid(tmp_path, crs, transform, metres):
    with open_scene(write(tmp_path / "a.tif", photo(), crs=crs, transform=transform)) as scene:
        assert np.array_equal(scene.read(scene.region).rgb, photo())
        assert scene.georef.transform.almost_equals(transform)
        assert scene.georef.resolution == pytest.approx(metres, rel=5e-4)


@pytest.mark.parametrize("zoom", [1, 2])
def test_a_south_up_file_reads_as_the_north_up_one(tmp_path, zoom):
    transform = ORIGIN @ Affine(1, 0, 0, 0, -1, 120)
    path = write(
        tmp_path / "south.tif", (photo() * diamond(120, 160))[:, ::-1], transform=transform
    )
    north = read(write(tmp_path / "north.tif", photo() * diamond(120, 160)), resolution=zoom)
    with open_scene(path, ReadOptions(resolution=zoom)) as scene:
        assert scene.georef.transform == ORIGIN @ Affine.scale(zoom)
        assert np.array_equal(scene.read(Window(5, 7, 50, 30)).rgb, north.rgb[:, 7:37, 5:55])
        assert np.array_equal(scene.read(scene.region).valid, north.valid)
        assert scene.from_native(np.array([[10, 20]])).tolist() == [[10 / zoom, 100 / zoom]]


@pytest.mark.parametrize("kind", DEGREES)
def test_degrees_are_made_square_on_the_same_ground(tmp_path, kind):
    with open_scene(write(tmp_path / "a.tif", photo(), **DEGREES[kind])) as scene:
        georef = scene.georef
        assert scene.summary()["georeference"] == kind
    assert (scene.width, scene.height) == (160, 240)
    assert georef.pixel_size == pytest.approx([DEGREE / 2e5] * 2, rel=0.003)
    assert georef.to_map(CORNERS * (1, 2)) == pytest.approx(np.array(LON_LAT), abs=1e-8)
    assert georef.to_pixel(np.array(LON_LAT)) == pytest.approx(CORNERS * (1, 2), abs=1e-3)
    saved = write(
        tmp_path / "b.tif", photo(240), **{"crs": None, "transform": None} | georef.profile()
    )
    with rasterio.open(saved) as dataset:
        again = Georeference.from_dataset(dataset)
    assert again.crs.to_epsg() == 4326
    assert again.to_map(CORNERS) == pytest.approx(georef.to_map(CORNERS), abs=1e-9)


def test_control_points_across_the_antimeridian(tmp_path):
    points = control_points(
        [(179.992, 0.006), (-179.992, 0.006), (-179.992, -0.006), (179.992, -0.006)]
    )
    with open_scene(
        write(tmp_path / "a.tif", photo(), crs=4326, transform=None, gcps=points)
    ) as scene:
        assert scene.georef.resolution == pytest.approx(11.1, abs=0.05)
        assert scene.georef.to_pixel([[-179.996, 0]])[0] == pytest.approx([120, 60])


def test_pixel_is_point_is_not_shifted_twice(tmp_path):
    path = write(tmp_path / "a.tif", photo())
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(AREA_OR_POINT="Point")
        dataset.transform = ORIGIN
    with open_scene(path) as scene:
        assert scene.georef.to_map([[0, 0]]).tolist() == [[500_000, 5_000_000]]


def test_without_a_crs_the_files_coordinates_are_used(tmp_path):
    path = write(tmp_path / "a.tif", photo(), crs=None)
    with open_scene(path) as scene:
        assert (scene.georef.crs, scene.georef.resolution) == (None, None)
        assert scene.georef.transform == ORIGIN
        assert "file's own coordinates" in scene.describe()
    with open_scene(path, ReadOptions(crs=UTM)) as scene:
        assert scene.describe() == (
            "a.tif: 160 × 120 px; bands 1,2,3 (by colour interpretation); uint8 values 0 to 255; "
            "nodata: none; resolution 1 m; EPSG:32633"
        )


@pytest.mark.parametrize(
    ("keywords", "options", "message"),
    [
        ({"crs": None}, {"resolution": 2}, "no CRS.*--crs"),
        ({"crs": None, "transform": None}, {"crs": UTM}, "world file"),
        ({}, {"crs": "EPSG:4326"}, "off the Earth"),
        ({}, {"resolution": 1e-5}, r"10\^12"),
        ({"transform": None, "gcps": control_points(LON_LAT)[:2]}, {}, "three or more"),
    ],
)
def test_a_georeference_that_cannot_work_is_refused(tmp_path, keywords, options, message):
    with pytest.raises(SceneError, match=message):
        read(write(tmp_path / "a.tif", photo(), **keywords), **options)


@pytest.mark.parametrize(
    ("resolution", "expected"), [(2, [[30, 80]]), (0.5, [[20, 25, 35, 45, 55, 70, 90, 100]] * 4)]
)
def test_resolution_averages_or_interpolates(tmp_path, resolution, expected):
    path = write(tmp_path / "a.tif", np.array([[[20, 40, 60, 100]] * 2], "uint8"))
    assert read(path, resolution=resolution).rgb[0].tolist() == expected


def test_a_coarse_resolution_reads_an_overview(tmp_path):
    path = write(tmp_path / "a.tif", photo(480, 640), mask=diamond(480, 640))
    full = read(path, resolution=10)
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2, 4, 8], Resampling.average)
        dataset.write(np.full((3, 480, 640), 7, "uint8"))  # Only the overviews hold the picture.
    rgb, valid = read(path, resolution=10)
    assert difference(rgb[:, valid & full.valid], full.rgb[:, valid & full.valid]) < 1
    assert (valid != full.valid).mean() < 0.03


def test_a_coarser_scale_is_the_mean_of_the_valid_pixels(tmp_path):
    values = np.array([[[10, 20, 9, 9, 70], [30, 9, 9, 9, 80], [50, 52, 9, 1, 9]]], "uint8")
    with open_scene(write(tmp_path / "a.tif", values, nodata=9)) as scene:
        rgb, valid = scene.read(Window(0, 0, 3, 2), 2)
        with pytest.raises(ValueError, match="not within 3 × 2"):
            scene.read(Window(1, 0, 3, 2), 2)
    assert rgb[0].tolist() == [[20, 0, 75], [51, 1, 0]]
    assert np.array_equal(valid, rgb[0] > 0)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    values = (photo().astype("uint16") * 12 + 1000) * diamond(120, 160)
    return write(tmp_path_factory.mktemp("grid") / "a.tif", values, **DEGREES["GCPs"])


@given(st.sampled_from([None, 0.4, 1.7]), st.sampled_from([1, 2, 3, 20]), st.data())
def test_a_pixel_does_not_depend_on_the_window(awkward, resolution, scale, data):
    with open_scene(awkward, ReadOptions(resolution=resolution)) as scene:
        sizes = -(-scene.height // scale), -(-scene.width // scale)
        whole = scene.read(Window(0, 0, *sizes[::-1]), scale)
        ends = [data.draw(st.sets(st.integers(0, n), min_size=2, max_size=2)) for n in sizes]
        rows, cols = (slice(*sorted(pair)) for pair in ends)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(resampling, "_PIECE", 3000)
            part = scene.read(Window.from_slices(rows, cols), scale)
    assert np.array_equal(part.rgb, whole.rgb[:, rows, cols])
    assert np.array_equal(part.valid, whole.valid[rows, cols])


def test_threads_and_pickled_copies_read_the_same(awkward, monkeypatch):
    monkeypatch.chdir(awkward.parent)
    with open_scene(awkward.name) as scene:
        whole = scene.read(scene.region).rgb
        monkeypatch.chdir("..")
        with pickle.loads(pickle.dumps(scene)) as copy, ThreadPoolExecutor(6) as pool:
            rows = pool.map(lambda row: copy.read(Window(0, row, 160, 4)).rgb, range(0, 240, 4))
            assert np.array_equal(np.concatenate(list(rows), axis=1), whole)
            assert copy.fingerprint() == scene.fingerprint()


def test_the_fingerprint_follows_the_file_and_the_options(tmp_path):
    path = write(tmp_path / "a.tif", photo())

    def fingerprint(**options):
        with open_scene(path, ReadOptions(**options)) as scene:
            return scene.fingerprint()

    first = fingerprint()
    assert fingerprint() == first
    changes = {"bands": (3, 2, 1), "value_range": (0, 99), "nodata": 7, "resolution": 2}
    others = {fingerprint(**{name: value}) for name, value in changes.items()}
    others.add(fingerprint(crs="EPSG:32634"))
    os.utime(path, (1, 1))
    assert len({first, *others, fingerprint()}) == 7
