import json

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.windows import Window

import rsisod
from rsisod.errors import InputError, SceneError
from rsisod.scene import OutsideAoiError, ReadOptions, open_scene
from tests.scene.rasters import ORIGIN, UTM, cut, diamond, photo, write

BOX = shapely.box(500_020, 4_999_910, 500_070, 4_999_970)
BOX_WINDOW = Window(20, 30, 50, 60)


def layer(path, *shapes, crs=UTM, to=None, **keywords):
    frame = geopandas.GeoDataFrame(geometry=list(shapes), crs=crs)
    frame = frame.to_crs(to) if to else frame
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path, **keywords)
    return path


def inside(path, aoi, **options):
    with open_scene(path, ReadOptions(aoi=aoi, **options)) as scene:
        return scene.inside(Window(0, 0, scene.width, scene.height))


def assert_is_the_box(mask):
    assert mask[BOX_WINDOW.toslices()].all()
    assert mask.sum() == 50 * 60


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "scene.tif", photo())


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.gpkg", UTM),
        ("a.geojson", 4326),
        ("a.shp", 3857),
        ("a.fgb", 3035),
        ("a.kml", 4326),
        ("a.parquet", 32632),
    ],
)
def test_any_format_and_crs(tmp_path, scene, name, crs):
    assert_is_the_box(inside(scene, layer(tmp_path / name, BOX, to=crs)))


@pytest.mark.parametrize("style", ["bom and crlf", "bare geometry", "open ring", "no crs member"])
def test_geojson_as_people_save_it(tmp_path, scene, style):
    path = layer(tmp_path / "a.geojson", BOX, to=4326)
    data = json.loads(path.read_text())
    geometry = data["features"][0]["geometry"]
    if style == "open ring":
        geometry["coordinates"][0].pop()
    data = {"bare geometry": geometry, "no crs member": BOX.__geo_interface__}.get(style, data)
    encoding = "utf-8-sig" if style == "bom and crlf" else "utf-8"
    path.write_text(json.dumps(data, indent=1), encoding, newline="\r\n")
    assert_is_the_box(inside(scene, path))


def test_region_touches_and_inside_agree(tmp_path, scene):
    ring = BOX - shapely.box(500_030, 4_999_920, 500_060, 4_999_960)
    with open_scene(scene, ReadOptions(aoi=layer(tmp_path / "a.gpkg", ring, None))) as opened:
        assert opened.region == BOX_WINDOW
        assert opened.inside(BOX_WINDOW).sum() == 50 * 60 - 30 * 40
        assert opened.inside(Window(20, 30, 5, 5)).all()
        assert opened.touches(Window(69, 89, 9, 9))
        assert not opened.touches(Window(70, 30, 9, 9))
        assert not opened.touches(Window(30, 40, 30, 40))
        assert opened.read(Window(0, 0, 9, 9)).valid.all()


def test_a_pixel_is_inside_whatever_the_window(tmp_path, scene):
    wedge = shapely.Polygon([ORIGIN @ corner for corner in [(0, 0), (120, 120), (0.5, 120)]])
    aoi = layer(tmp_path / "a.gpkg", wedge)
    with open_scene(scene, ReadOptions(aoi=aoi)) as opened:
        rows = [
            [opened.inside(Window(x, y, 32, 40)) for x in range(0, 160, 32)] for y in (0, 40, 80)
        ]
    assert np.array_equal(np.block(rows), inside(scene, aoi))


def test_the_aoi_follows_the_working_grid(tmp_path, scene):
    mask = inside(scene, layer(tmp_path / "a.gpkg", BOX), resolution=2)
    assert mask[15:45, 10:35].all()
    assert mask.sum() == 30 * 25


def test_a_self_crossing_polygon_is_repaired(tmp_path, scene):
    bow = shapely.Polygon(np.array(BOX.exterior.coords)[[0, 2, 1, 3]])
    assert inside(scene, layer(tmp_path / "a.gpkg", bow)).sum() == pytest.approx(1500, abs=10)


@pytest.mark.parametrize(
    "place",
    [
        {},
        {"crs": 32760, "transform": Affine(1, 0, 819_700, 0, -1, 8_140_200)},
        {"crs": 4326, "transform": Affine(0.01, 0, 179.2, 0, -0.01, 0.6)},
        {"crs": 4326, "transform": Affine(2.25, 0, -180, 0, -1.5, 90)},
        {"crs": 3857, "transform": Affine(100, 0, 20_030_000, 0, -100, 0)},
        {"crs": 3031, "transform": Affine(1000, 0, -80_000, 0, -1000, 60_000)},
    ],
    ids=["utm", "antimeridian", "past 180", "globe", "past Mercator's edge", "pole"],
)
def test_the_whole_world_covers_any_scene(tmp_path, place):
    aoi = layer(tmp_path / "a.geojson", shapely.box(-180, -90, 180, 90), crs=4326)
    assert inside(write(tmp_path / "a.tif", photo(), **place), aoi).all()


def test_an_aoi_east_of_the_antimeridian(tmp_path):
    path = write(
        tmp_path / "a.tif", photo(), crs=4326, transform=Affine(0.01, 0, 179.2, 0, -0.01, 0.6)
    )
    aoi = layer(tmp_path / "a.geojson", shapely.box(-179.8, -9, -170, 9), crs=4326)
    assert inside(path, aoi).all(axis=0).tolist() == [False] * 100 + [True] * 60


def test_several_layers_need_a_choice(tmp_path, scene):
    path = layer(tmp_path / "a.gpkg", BOX.centroid, layer="wells")
    layer(path, BOX, layer="site")
    assert_is_the_box(inside(scene, path))
    layer(path, BOX.buffer(9), layer="wider")
    with pytest.raises(InputError, match=r"site, wider.*a\.gpkg\|layername=site"):
        inside(scene, path)
    assert_is_the_box(inside(scene, f"{path}|layername=site"))


def test_an_aoi_without_a_crs_is_taken_to_share_the_scenes(tmp_path, scene):
    near, far = layer(tmp_path / "near.shp", BOX), layer(tmp_path / "far.shp", BOX, to=4326)
    for path in (near, far):
        path.with_suffix(".prj").unlink()
    assert_is_the_box(inside(scene, near))
    assert_is_the_box(inside(write(tmp_path / "bare.tif", photo(), crs=None), near))
    with pytest.raises(OutsideAoiError, match="names no CRS"):
        inside(scene, far)


def test_unusable_aois(tmp_path, scene):
    (tmp_path / "cut.geojson").write_text('{"type": "FeatureCollection", "features": [{"ty')
    bad = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[["1", "2"]]]}}
    (tmp_path / "bad.geojson").write_text(json.dumps(bad))
    for aoi, message in [
        (tmp_path / "bad.geojson", "is damaged at feature 0"),
        (tmp_path / "none.gpkg", "does not exist"),
        (tmp_path / "cut.geojson", "cannot be read"),
        (scene, "cannot be read"),
        (layer(tmp_path / "empty.gpkg"), "no polygons"),
        (layer(tmp_path / "point.gpkg", BOX.centroid), "no polygons"),
        (layer(tmp_path / "far.gpkg", shapely.box(100, 0, 101, 1), crs=4326), "outside the scene"),
    ]:
        with pytest.raises(InputError, match=message):
            inside(scene, aoi)
    with pytest.raises(SceneError, match="--crs"):
        inside(write(tmp_path / "bare.tif", photo(), crs=None), tmp_path / "far.gpkg")


def test_closed_lines_stand_for_the_areas_that_they_surround(tmp_path, scene):
    west, east = (shapely.box(x, 4_999_910, x + 25, 4_999_970) for x in (500_020, 500_045))
    mixed = layer(tmp_path / "a.gpkg", west, east.exterior, shapely.Point(500_100, 4_999_900))
    assert_is_the_box(inside(scene, mixed))
    ring = layer(tmp_path / "b.gpkg", (BOX - BOX.buffer(-10)).boundary)
    assert inside(scene, ring).sum() == 50 * 60 - 30 * 40
    unfinished = shapely.LineString(east.exterior.coords[:-1])
    with pytest.raises(InputError, match="a line that is not closed, in feature 2"):
        inside(scene, layer(tmp_path / "c.gpkg", west, unfinished))


def test_many_scenes_share_one_reading_of_the_aoi_and_the_next_run_sees_a_change(
    tmp_path, red, monkeypatch
):
    white, reads, read = np.full((3, 120, 160), 200, "uint8"), [], pyogrio.read_dataframe
    chips = cut(white, tmp_path / "chips", [0], [0, 50, 100], buffer=-10)
    monkeypatch.setattr(pyogrio, "read_dataframe", lambda *a, **k: reads.append(a) or read(*a, **k))
    with rsisod.Detector(red) as detector:
        found = detector.detect(chips, aoi=layer(tmp_path / "a.shp", BOX), simplify=0)
        assert (found.area.tolist(), len(reads)) == ([20 * 60, 20 * 60], 1)
        found = detector.detect(chips, aoi=layer(tmp_path / "a.shp", BOX.buffer(-5)), simplify=0)
        assert found.area.tolist() == [15 * 50, 15 * 50]


def test_only_the_surroundings_of_the_aoi_are_read(tmp_path):
    path = write(tmp_path / "a.tif", photo(2000, 160))
    path.write_bytes(path.read_bytes()[:500_000])
    with open_scene(path, ReadOptions(aoi=layer(tmp_path / "a.gpkg", BOX))) as scene:
        assert np.array_equal(scene.read(scene.region).rgb, photo(2000, 160)[:, 30:90, 20:70])


def test_an_aoi_changes_neither_stretch_nor_collar(tmp_path):
    path = write(tmp_path / "a.tif", photo().astype("uint16") * 12 * diamond(120, 160))
    with (
        open_scene(path, ReadOptions(aoi=layer(tmp_path / "a.gpkg", BOX))) as part,
        open_scene(path) as whole,
    ):
        for a, b in zip(part.read(BOX_WINDOW), whole.read(BOX_WINDOW), strict=True):
            assert np.array_equal(a, b)


def test_a_coarse_pass_over_a_huge_scene_reads_only_near_the_area():
    huge = np.broadcast_to(np.uint8(90), (3, 100_000, 100_000))
    with open_scene(huge, ReadOptions(aoi=(40_000, 40_000, 40_320, 40_320))) as scene:
        coarse = scene.coarsened(16)
        rgb, valid = coarse.read(Window(2300, 2400, 640, 640))
        assert valid.sum() == valid[:248, 72:348].sum() == 248 * 276
        assert np.array_equal(rgb[1], 90 * valid)
        assert not coarse.read(Window(0, 0, 640, 640)).valid.any()
