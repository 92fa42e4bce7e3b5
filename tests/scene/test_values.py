import numpy as np
import pytest
from affine import Affine
from PIL import Image

from rsisod.scene import open_scene
from tests.scene.rasters import ORIGIN, diamond, difference, photo, read, sea, write


def test_uint8_is_never_stretched(tmp_path):
    dim = photo() // 4
    assert np.array_equal(read(write(tmp_path / "a.tif", dim, scales=[0.1] * 3)).rgb, dim)


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [("uint16", 1), ("int16", 8), ("uint16", 16), ("uint16", 257), ("f4", 1 / 255), ("f8", 1)],
)
def test_an_8_bit_picture_in_a_wider_type_is_restored(tmp_path, dtype, factor):
    picture = photo()
    picture[:, :2, :2] = 250
    path = write(tmp_path / "a.tif", (picture.astype(float) * factor).astype(dtype))
    assert np.array_equal(read(path).rgb, picture)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        ("uint16", 7, 0),
        ("uint16", 12, 1000),
        ("uint16", 43, 7273),
        ("int16", 20, -3000),
        ("int32", 1000, 0),
        ("float32", 0.0012, 0),
        ("float64", 0.9, 0.3),
    ],
)
def test_any_gain_and_offset_give_the_same_natural_picture(tmp_path, dtype, gain, offset):
    picture = photo()
    values = (picture.astype(float) * gain + offset).astype(dtype)
    rgb = read(write(tmp_path / "a.tif", values)).rgb
    assert np.percentile(rgb, [2, 98]) == pytest.approx([45, 180], abs=2)
    assert difference(rgb, picture) < 10
    red, green, blue = rgb.mean(axis=(1, 2))
    assert blue < red < green


def test_scale_tags_that_differ_by_band_keep_the_colours(tmp_path):
    values = photo().astype("uint16") * 12
    tagged = values * np.array([1, 2, 4], "uint16")[:, None, None]
    tagged[2] += 400
    path = write(tmp_path / "a.tif", tagged, scales=[1, 0.5, 0.25], offsets=[0, 0, -100])
    assert difference(read(path).rgb, read(write(tmp_path / "b.tif", values)).rgb) < 0.01


def test_blue_haze_is_reduced_but_not_reversed(tmp_path):
    hazy = photo().astype("uint16") * 15 + np.array([6000, 6800, 7900], "uint16")[:, None, None]
    red, _, blue = read(write(tmp_path / "a.tif", hazy)).rgb.mean(axis=(1, 2))
    assert 5 < blue - red < 45


def test_clouds_do_not_blacken_the_ground(tmp_path):
    values = photo().astype("uint16") * 6
    values[:, :20] = 7000 + values[:, :20]
    path = write(tmp_path / "a.tif", values)
    rgb = read(path).rgb
    assert np.median(rgb[:, 20:]) > 70
    linear = read(path, value_range=tuple(np.percentile(values, [2, 98]))).rgb
    assert rgb[:, 20:].std() > 1.5 * linear[:, 20:].std()


def billows(height, width, size):
    coarse = np.random.default_rng(1).normal(0, 1, (height // size, width // size)).astype("f4")
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("cover", [0.3, 0.7, 0.95])
@pytest.mark.parametrize(("metres", "size", "offset"), [(0.5, 40, 0), (30, 3, 2000)])
def test_the_ground_beside_cloud_looks_as_it_does_alone(tmp_path, cover, metres, size, offset):
    ground = photo().astype(float) * 6 + offset
    width = round(160 * cover / (1 - cover))
    cloud = offset + 7000 + 900 * billows(120, width, size) + np.zeros((3, 1, 1))
    cloud += np.random.default_rng(0).normal(0, 15, cloud.shape)
    transform = ORIGIN @ Affine.scale(metres)
    alone, cloudy = (
        read(write(tmp_path / "a.tif", values.astype("uint16"), transform=transform))
        for values in (ground, np.dstack([ground, cloud]))
    )
    assert difference(cloudy.rgb[:, :, :160], alone.rgb) < 1
    assert cloudy.valid.all()


@pytest.mark.parametrize(
    ("metres", "colour"),
    [(0.5, (1, 1, 1)), (7, (1, 1, 1)), (10, (1, 0.75, 0.45))],
    ids=["apron", "airport", "desert"],
)
def test_bright_ground_beside_dark_water_is_not_cloud(tmp_path, metres, colour):
    texture = np.random.default_rng(0).normal(0, 90, (256, 256))
    bright = (3000 + 200 * billows(256, 256, 20) + texture) * np.array(colour)[:, None, None]
    values = np.dstack([bright.astype("uint16"), sea(300, 10, "uint16")[:, :, :100]])
    rgb = read(write(tmp_path / "a.tif", values, transform=ORIGIN @ Affine.scale(metres))).rgb
    assert np.percentile(rgb[:, :, :256], 95) < 200


def test_grey_in_three_bands_is_read_as_in_one(tmp_path):
    grey = np.dstack([photo()[:1].astype("uint16") * 20, sea(300, 10, "uint16")[:1, :120, :100]])
    one, three = (
        read(write(tmp_path / "a.tif", values, transform=ORIGIN @ Affine.scale(10))).rgb
        for values in (grey, grey.repeat(3, 0))
    )
    assert difference(one, three) < 1


@pytest.mark.parametrize(
    ("level", "noise", "dtype"),
    [(300, 10, "uint16"), (1200, 4, "uint16"), (40, 3, "uint16"), (0.004, 0.003, "float32")],
)
def test_an_empty_sea_stays_dark_and_flat(tmp_path, level, noise, dtype):
    rgb = read(write(tmp_path / "a.tif", sea(level, noise, dtype))).rgb
    assert rgb.std(axis=(1, 2)).max() < 3
    assert 30 < rgb.min() < rgb.max() < 110


def test_a_few_ships_keep_their_detail(tmp_path):
    values = sea(300, 10, "uint16", size=600)
    for index, brightness in enumerate([700, 2000, 4000]):
        values[:, 100:104, 100 * index + 50 : 100 * index + 60] = brightness
    red = read(write(tmp_path / "a.tif", values)).rgb[0]
    water, dull, bright, brightest = map(int, red[101, [10, 55, 155, 255]])
    assert water + 60 < dull < bright - 10 < brightest - 20


@pytest.mark.parametrize(("value", "dtype"), [(5000, "uint16"), (0, "int16"), (0.7, "float32")])
def test_a_constant_image_is_one_dark_grey(tmp_path, value, dtype):
    rgb = read(write(tmp_path / "a.tif", np.full((3, 40, 40), value, dtype))).rgb
    assert np.unique(rgb).tolist() == [45]


@pytest.mark.parametrize("nodata", [0, None])
def test_a_collar_does_not_sway_the_stretch(tmp_path, nodata):
    values = photo().astype("uint16") * 12 + 1000
    framed = write(tmp_path / "a.tif", np.pad(values, [(0, 0), (80, 80), (80, 80)]), nodata=nodata)
    plain = write(tmp_path / "b.tif", values)
    assert np.array_equal(read(framed).rgb[:, 80:-80, 80:-80], read(plain).rgb)


def test_saturated_pixels_do_not_flatten_the_picture(tmp_path):
    values = photo().astype("uint16") * 13
    plain = read(write(tmp_path / "a.tif", values)).rgb
    wider = np.pad(values, [(0, 0), (0, 0), (0, 40)], constant_values=65535)
    rgb = read(write(tmp_path / "b.tif", wider), nodata=-1).rgb
    assert difference(rgb[:, :, :160], plain) < 1
    assert (rgb[:, :, 160:] == 255).all()


def test_a_small_footprint_between_the_sample_chips_is_found(tmp_path):
    values = np.zeros((1, 3100, 3100), "uint16")
    values[0, :120, :120] = photo(120, 120)[0].astype("uint16") * 12 * diamond(120, 120)
    with open_scene(write(tmp_path / "a.tif", values, nodata=0, compress="zstd")) as scene:
        low, high = scene.summary()["value_range"]
    assert low < 600 < 2000 < high < 4000


def test_value_range_is_linear(tmp_path):
    path = write(tmp_path / "a.tif", np.array([[[900, 1000, 1400, 3000, 5000]]], "uint16"))
    assert read(path, value_range=(1000, 3000)).rgb[0].tolist() == [[0, 0, 51, 255, 255]]
