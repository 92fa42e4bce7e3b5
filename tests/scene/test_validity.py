import geopandas
import numpy as np
import pytest
import rasterio.shutil
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rasterio.windows import Window

from rsisod.scene import Patch, fill_invalid, open_scene
from tests.scene.rasters import ORIGIN, UTM, diamond, difference, photo, read, write

FOOTPRINT = diamond(120, 160)


def test_a_nodata_of_0_needs_every_band(tmp_path):
    values = photo()
    values[0, 5, 5] = values[:, 9, 9] = 0
    valid = read(write(tmp_path / "a.tif", values, nodata=0)).valid
    assert np.argwhere(~valid).tolist() == [[9, 9]]


@pytest.mark.parametrize(
    ("dtype", "tag", "value"),
    [("int16", -9999, -9999), ("f4", -3.4e38, -3.4e38), ("f4", 0, np.nan), ("f8", None, np.inf)],
)
def test_an_impossible_value_in_one_band_is_enough(tmp_path, dtype, tag, value):
    values = photo().astype(dtype)
    values[1, 5, 7] = value
    rgb, valid = read(write(tmp_path / "a.tif", values, nodata=tag))
    assert np.argwhere(~valid).tolist() == [[5, 7]]
    assert rgb[:, 5, 7].tolist() == [0, 0, 0]


def test_the_nodata_option_replaces_the_tag_and_the_collar(tmp_path):
    values = photo() * FOOTPRINT
    values[:, 60, 80] = 255
    valid = read(write(tmp_path / "a.tif", values, nodata=0), nodata=255).valid
    assert np.argwhere(~valid).tolist() == [[60, 80]]


@pytest.mark.parametrize(
    ("dtype", "fill"), [("int16", -32768), ("f4", -9999), ("f4", -3.4e38), ("f4", 9.97e36)]
)
def test_an_untagged_fill_value_is_invalid_and_does_not_flatten_the_picture(tmp_path, dtype, fill):
    values = (photo().astype(dtype) * 13).astype(dtype)
    values[:, 40:80, 60:100] = fill
    tagged = read(write(tmp_path / "tagged.tif", values, nodata=fill))
    with open_scene(write(tmp_path / "a.tif", values)) as scene:
        rgb, valid = scene.read(scene.region)
        assert f"untagged {fill:g}" in scene.describe()
    assert (~valid).sum() == 40 * 40
    assert difference(rgb, tagged.rgb) == 0


def test_a_mask_band(tmp_path):
    assert np.array_equal(read(write(tmp_path / "a.tif", photo(), mask=FOOTPRINT)).valid, FOOTPRINT)


@pytest.mark.parametrize(
    ("count", "dtype", "opaque"),
    [(3, "uint8", 255), (1, "uint8", 255), (3, "uint16", 255), (3, "uint16", 65535)],
)
def test_true_alpha_is_a_mask(tmp_path, count, dtype, opaque):
    values = np.concatenate([photo()[:count], FOOTPRINT[None] * opaque]).astype(dtype)
    colour = "rgb" if count == 3 else "minisblack"
    path = write(tmp_path / "a.tif", values, alpha="yes", photometric=colour)
    assert np.array_equal(read(path).valid, FOOTPRINT)


def test_near_infrared_tagged_as_alpha_masks_nothing(tmp_path):
    nir = photo(seed=1)[:1]
    nir[:, 30:90, 30:90] = 0  # Water is black in the near infrared,
    nir[:, :20] = 255  # and crops saturate.
    with open_scene(write(tmp_path / "a.tif", np.concatenate([photo(), nir]))) as scene:
        assert scene.read(scene.region).valid.all()
        assert "band 4 is tagged alpha but is no mask" in scene.describe()
    lake = shapely.box(*ORIGIN @ (40, 80), *ORIGIN @ (80, 40))
    geopandas.GeoSeries([lake], crs=UTM).to_file(tmp_path / "lake.fgb")
    assert read(tmp_path / "a.tif", aoi=tmp_path / "lake.fgb").valid.all()


@pytest.mark.parametrize(
    ("dtype", "fill"), [("uint8", 0), ("uint16", 0), ("int16", -32768), ("float32", 0)]
)
def test_an_untagged_collar_is_invalid_and_a_black_lake_is_not(tmp_path, dtype, fill):
    values = photo().astype(dtype)
    values[:, ~FOOTPRINT] = fill
    values[:, 40:80, 60:100] = 0
    with open_scene(write(tmp_path / "a.tif", values)) as scene:
        assert np.array_equal(scene.read(scene.region).valid, FOOTPRINT)
        assert "untagged black collar" in scene.describe()


@pytest.mark.parametrize("width", [1, 300])
def test_the_collar_of_a_scene_larger_than_its_thumbnail(tmp_path, width):
    values = photo(1500, 1500)
    values[:, 700:800, 700:800] = 0
    path = write(tmp_path / "a.tif", np.pad(values, [(0, 0), (width, width), (width, 0)]))
    expected = np.pad(np.ones((1500, 1500), bool), [(width, width), (width, 0)])
    assert np.array_equal(read(path).valid, expected)


@pytest.mark.parametrize("kind", ["untagged", "tagged", "vrt", "recompressed"])
def test_a_jpeg_collar_leaves_no_dark_fringe(tmp_path, kind):
    footprint = diamond(300, 400)
    values = photo(300, 400) * footprint
    values[:, 130:170, 180:220] = 0
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}
    path = write(tmp_path / "a.tif", values, nodata=0 if kind == "tagged" else None, **jpeg)
    if kind in ("vrt", "recompressed"):
        copy = tmp_path / kind
        rasterio.shutil.copy(path, copy, driver="VRT" if kind == "vrt" else "GTiff")
        path = copy
    valid = read(path).valid
    assert valid[~footprint].mean() < 0.003
    assert valid[footprint].mean() > (0.97 if kind == "tagged" else 0.999)


def framed_in_white(values, footprint, white=255):
    return np.where(footprint, values, white).astype(values.dtype)


@pytest.mark.parametrize(
    ("dtype", "gain", "white"), [("uint8", 1, 255), ("uint16", 13, 65535), ("f4", 1 / 255, 1)]
)
def test_a_white_collar_is_invalid_and_a_white_roof_is_not(tmp_path, dtype, gain, white):
    values = framed_in_white((photo().astype(float) * gain).astype(dtype), FOOTPRINT, white)
    values[:, 40:80, 60:100] = white
    with open_scene(write(tmp_path / "a.tif", values)) as scene:
        assert np.array_equal(scene.read(scene.region).valid, FOOTPRINT)
        assert "untagged white collar" in scene.describe()


def test_a_white_collar_over_one_corner_of_a_large_tile(tmp_path):
    footprint = np.add.outer(np.arange(1500), np.arange(1500)) > 500
    path = write(tmp_path / "a.tif", framed_in_white(photo(1500, 1500), footprint))
    assert np.array_equal(read(path).valid, footprint)


def test_a_black_and_a_white_collar_in_one_scene(tmp_path):
    values = framed_in_white(photo(), FOOTPRINT)
    values[:, :, 80:] *= FOOTPRINT[:, 80:]
    assert np.array_equal(read(write(tmp_path / "a.tif", values)).valid, FOOTPRINT)


@pytest.mark.parametrize("kind", ["untagged", "tagged", "option", "recompressed"])
def test_a_white_jpeg_collar_leaves_no_pale_fringe(tmp_path, kind):
    footprint = diamond(300, 400)
    values = framed_in_white(photo(300, 400), footprint)
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}
    path = write(tmp_path / "a.tif", values, nodata=255 if kind == "tagged" else None, **jpeg)
    if kind == "recompressed":
        rasterio.shutil.copy(path, path := tmp_path / "copy.tif", driver="GTiff")
    valid = read(path, nodata=255 if kind == "option" else None).valid
    assert valid[~footprint].mean() < 0.003
    assert valid[footprint].mean() > 0.995


def white_ground(kind):
    """Saturated white that is no collar, over the picture's edge."""
    values = photo(300, 400).astype(float)
    rows, cols = np.mgrid[:300, :400]
    if kind == "cloud":
        values += (255 - values) * np.clip((200 + 30 * np.sin(rows / 30) - cols) / 25, 0, 1)
    elif kind == "salt":
        values[:, :, :200] = 256 + (100 - cols[:, :200]) / 5 + values[0, :, :200] / 50
    elif kind == "snow among trees":
        trees = np.random.default_rng(0).random((60, 80)).repeat(5, 0).repeat(5, 1) < cols / 400
        values[:, ~trees & (cols < 250)] = 255
    else:
        values[:, :110, :130] = 255
        if kind == "roofs":
            values[:, -40:, -60:] = values[:, 140:180, 200:260] = 255
    return values.clip(0, 255).astype("uint8")


@pytest.mark.parametrize("compress", ["deflate", "jpeg"])
@pytest.mark.parametrize("kind", ["cloud", "salt", "snow among trees", "roof", "roofs"])
def test_white_ground_is_no_collar(tmp_path, kind, compress):
    assert read(write(tmp_path / "a.tif", white_ground(kind), compress=compress)).valid.all()


def test_black_water_that_meets_the_edge_is_no_collar(tmp_path):
    values = photo()
    values[:, :30, 60:90] = 0
    values[:, 90:, :50] = np.array([1, 3, 5])[:, None, None]
    assert read(write(tmp_path / "a.tif", values)).valid.all()


def test_a_sea_that_fades_to_black_is_no_collar(tmp_path):
    depth = np.clip(np.arange(400) / 10 - 15, 0, None) ** 2 / 625
    assert read(write(tmp_path / "a.tif", (photo(120, 400) * depth).astype("uint8"))).valid.all()


@pytest.mark.parametrize("textured", [False, True])
def test_shapes_on_a_black_background_have_no_collar(tmp_path, textured):
    values = np.zeros((3, 120, 160), "uint8")
    for top, left in [(10, 10), (90, 30), (50, 130)]:
        values[:, top : top + 15, left : left + 20] = photo(15, 20) if textured else 255
    assert read(write(tmp_path / "a.tif", values)).valid.all()


def test_pictures_far_apart_share_a_collar(tmp_path):
    values = np.zeros((3, 300, 900), "uint8")
    values[:, 10:70, 10:70] = values[:, 230:290, 830:890] = photo(60, 60)
    assert np.array_equal(read(write(tmp_path / "a.tif", values)).valid, values[0] > 0)


def test_a_scene_without_data_reads_as_invalid(tmp_path):
    with open_scene(write(tmp_path / "a.tif", np.zeros((3, 9, 9), "uint16"), nodata=0)) as scene:
        rgb, valid = scene.read(Window(0, 0, 5, 5), 2)
    assert not valid.any()
    assert not rgb.any()


def test_the_fill_mirrors_the_picture():
    valid = np.array([[0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1]], bool)
    rgb = np.tile(np.arange(12, dtype="uint8") * valid, (3, 1, 1))
    assert fill_invalid(Patch(rgb, valid))[0].tolist() == [[4, 4, 3, 3, 4, 4, 3, 3, 11, 11, 11, 11]]


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))).filter(np.any))
def test_the_fill_keeps_valid_pixels_and_draws_on_them_alone(valid):
    rgb = (
        np.tile(np.arange(1, valid.size + 1, dtype="uint8").reshape(valid.shape), (3, 1, 1)) * valid
    )
    filled = fill_invalid(Patch(rgb, valid))
    assert np.array_equal(filled * valid, rgb)
    assert set(filled.ravel()) == set(rgb[0][valid])
