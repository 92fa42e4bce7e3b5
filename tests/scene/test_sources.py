import os
import shutil
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

from rsisod.errors import SceneError
from rsisod.scene import find_sources, open_scene
from tests.scene.rasters import ORIGIN, UTM, cut, diamond, photo, read, write


def names(*paths, **keywords):
    return [source.name for source in find_sources(paths, **keywords)]


@pytest.mark.parametrize("buffer", [0, 6, 40])
@pytest.mark.parametrize("transform", [ORIGIN, ORIGIN @ Affine.rotation(30)])
def test_tiles_read_as_the_whole(tmp_path, buffer, transform):
    values = (photo().astype("uint16") * 12 + 1000) * diamond(120, 160)
    whole = read(write(tmp_path / "whole.tif", values, transform=transform))
    tiles = cut(values, tmp_path / "tiles", [0, 55], [0, 71], buffer=buffer, transform=transform)
    (source,) = find_sources(tiles[::-1])
    assert sorted(source.files) == sorted(tiles)
    with open_scene(source) as scene:
        assert scene.georef.transform.almost_equals(transform)
        rgb, valid = scene.read(scene.region)
    assert np.array_equal(rgb, whole.rgb)
    assert np.array_equal(valid, whole.valid)


def test_a_missing_tile_is_invalid(tmp_path):
    cut(photo(), tmp_path, [0, 60], [0, 80])[0].unlink()
    rgb, valid = read(tmp_path)
    assert not valid[:60, :80].any()
    assert valid.sum() == 3 * 60 * 80
    assert np.array_equal(rgb, photo() * valid)


@pytest.mark.parametrize("collar", [0, 255])
@pytest.mark.parametrize("overlap", [10, 50])
def test_a_tiles_collar_does_not_hide_its_neighbour(tmp_path, collar, overlap):
    left = photo()[:, :, : 80 + overlap]
    left[:, :, 80:] = collar
    write(tmp_path / "a.tif", left)
    write(tmp_path / "b.tif", photo()[:, :, 80:], transform=ORIGIN @ Affine.translation(80, 0))
    assert np.array_equal(read(tmp_path).rgb, photo())


def test_only_the_edge_tile_has_an_alpha_band(tmp_path):
    expected = np.broadcast_to(np.arange(160) < 130, (120, 160))
    write(tmp_path / "a.tif", photo()[:, :, :80])
    edge = np.concatenate([photo(), expected[None] * np.uint8(255)])[:, :, 80:]
    write(tmp_path / "b.tif", edge, transform=ORIGIN @ Affine.translation(80, 0))
    rgb, valid = read(tmp_path)
    assert np.array_equal(valid, expected)
    assert np.array_equal(rgb, photo() * expected)
    with pytest.raises(SceneError, match=r"a\.tif has no band 4"):
        read(tmp_path, bands=(4, 1, 2))


@pytest.mark.parametrize(
    ("odd", "options"),
    [
        ({"photometric": "minisblack"}, {}),
        ({"descriptions": ("0_0_1", "0_0_2", "0_0_3")}, {}),
        ({"crs": None}, {"crs": UTM}),
    ],
)
def test_a_tile_that_is_only_labelled_differently_joins_the_rest(tmp_path, odd, options):
    first, _ = cut(photo(), tmp_path, [0], [0, 80])
    write(first, photo()[:, :, :80], **odd)
    assert np.array_equal(read(tmp_path, **options).rgb, photo())


def test_more_tiles_than_open_files(tmp_path):
    cut(photo(), tmp_path, range(0, 120, 20), range(0, 160, 40))
    assert np.array_equal(read(tmp_path).rgb, photo())


@pytest.mark.parametrize(
    "other",
    [
        {"transform": ORIGIN @ Affine.translation(162, 0)},
        {"transform": ORIGIN @ Affine.translation(160, 120)},
        {"transform": ORIGIN @ Affine.translation(160, 0) @ Affine.scale(1.1)},
        {"transform": ORIGIN @ Affine.translation(160, 0), "crs": "EPSG:32634"},
        {
            "transform": ORIGIN @ Affine.translation(160, 0),
            "photometric": "minisblack",
            "descriptions": ("blue", "green", "red"),
        },
        {"transform": ORIGIN @ Affine.translation(70, 0)},
        {"transform": ORIGIN},
    ],
    ids=["gap", "corner", "resolution", "crs", "band order", "another date", "same ground"],
)
def test_files_that_are_not_tiles_stay_apart(tmp_path, other):
    write(tmp_path / "a.tif", photo())
    write(tmp_path / "b.tif", photo(seed=1), **other)
    assert names(tmp_path) == ["a.tif", "b.tif"]
    with pytest.raises(SceneError, match="2 separate scenes"):
        open_scene(tmp_path)


@pytest.mark.parametrize("name", ["{year}_{{row}}_{{col}}.tif", "{{row}}_{{col}}_{year}.tif"])
def test_two_dates_of_one_tile_grid_are_two_mosaics(tmp_path, name):
    for year in (2019, 2021):
        cut(photo(seed=year), tmp_path, [0, 60], [0, 80], name=name.format(year=year))
    first, second = find_sources([tmp_path])
    assert np.array_equal(read(first).rgb, photo(seed=2019))
    assert np.array_equal(read(second).rgb, photo(seed=2021))


def test_a_damaged_tile_is_a_source_of_its_own(tmp_path):
    last = cut(photo(), tmp_path, [0, 60], [0, 80])[-1]
    last.write_bytes(last.read_bytes()[:5000])
    mosaic, damaged = find_sources([tmp_path])
    assert read(mosaic).valid.sum() == 3 * 60 * 80
    with pytest.raises(SceneError, match=r"60_80\.tif is truncated"):
        open_scene(damaged)


def test_a_folder_gives_each_raster_once_and_none_of_our_outputs(tmp_path):
    scene = write(tmp_path / "Ærø 1.TIF", photo())
    (tmp_path / "notes.txt").write_text("no raster")
    (tmp_path / "._a.tif").write_text("a resource fork")
    write(tmp_path / "deeper" / "b.tif", photo())
    excluded = write(tmp_path / "out.tif", photo())
    with rasterio.open(write(tmp_path / "saliency.tif", photo()), "r+") as dataset:
        dataset.update_tags(RSISOD_VERSION="1")
    assert names(tmp_path, scene, exclude=[excluded]) == ["Ærø 1.TIF"]


def test_a_vrt_in_a_folder_stands_for_its_sources(tmp_path):
    tile = write(tmp_path / "a.tif", photo())
    rasterio.shutil.copy(tile, tmp_path / "all.vrt", driver="VRT")
    (source,) = find_sources([tmp_path])
    assert source.name == "all.vrt"
    assert tile in source.files


def test_scenes_of_one_name_are_told_apart(tmp_path):
    write(tmp_path / "2019" / "a.tif", photo())
    shutil.copytree(tmp_path / "2019", tmp_path / "2021")
    assert names(tmp_path / "2019", tmp_path / "2021") == ["2019/a.tif", "2021/a.tif"]


def test_a_plain_picture_does_not_come_before_the_scenes(tmp_path):
    write(tmp_path / "logo.png", photo(), driver="PNG", crs=None, transform=None)
    write(tmp_path / "scene.tif", photo())
    assert names(tmp_path) == ["scene.tif", "logo.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes")
def test_a_name_that_is_not_utf_8_fails_alone(tmp_path):
    shutil.copy(write(tmp_path / "z.tif", photo()), tmp_path / os.fsdecode(b"caf\xe9.tif"))
    good, bad = find_sources([tmp_path])
    assert good.name == "z.tif"
    with pytest.raises(SceneError, match="not UTF-8"):
        open_scene(bad)


@pytest.mark.parametrize(("path", "cause"), [("", "is empty"), ("x" * 300, "does not exist")])
def test_a_path_that_can_name_nothing(path, cause):
    with pytest.raises(SceneError, match=cause):
        open_scene(path)


def test_an_empty_folder_says_so(tmp_path):
    with pytest.raises(SceneError, match="no rasters"):
        open_scene(tmp_path)


def test_subfolders_with_rasters_are_named_as_passed_over(tmp_path):
    for name in ("a.tif", "2024/b.tif", ".hidden/c.tif"):
        write(tmp_path / name, photo())
    (tmp_path / "notes").mkdir()
    with open_scene(tmp_path) as scene:
        assert scene.describe().endswith("passed over: 2024/")
