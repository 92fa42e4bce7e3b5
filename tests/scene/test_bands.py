import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp

from rsisod.errors import InputError, SceneError
from rsisod.scene import ReadOptions, open_scene
from tests.scene.rasters import photo, read, write


def stack(count):
    return np.concatenate([photo(seed=seed)[:1] for seed in range(count)])


def test_a_deliberate_colour_interpretation_comes_before_descriptions(tmp_path):
    values = stack(3)
    roles = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    path = write(
        tmp_path / "a.tif", values, colorinterp=roles, descriptions=["red", "green", "blue"]
    )
    assert np.array_equal(read(path).rgb, values[::-1])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Coastal Blue", "Blue", "Green", "Red edge", "Red", "Near infra-red"], [5, 3, 2]),
        (["coastal_blue", "blue", "green_i", "green", "yellow", "red", "rededge"], [6, 4, 2]),
        (["Coastal Blue", "Blue", "Green I", "Green II", "Yellow", "Red"], [6, 4, 2]),
        (["Blue-444", "Blue", "Green-531", "Green", "Red-650", "Red"], [6, 4, 2]),
        (["443 nm", "490 nm", "0.56 um", "665 nm", "705 nm"], [4, 3, 2]),
        (["Rrs_443", "Rrs_492", "Rrs_560", "Rrs_665", "Rrs_704"], [4, 3, 2]),
        (["B", "G", "R", "N"], [3, 2, 1]),
        (["B01", "B02", "B03", "B04", "B08"], [4, 3, 2]),
        (["B4, central wavelength 665 nm", "B3, 560 nm", "B2, 490 nm", "B8", "B5"], [1, 2, 3]),
        (["SR_B1", "SR_B2", "SR_B3", "SR_B4", "ST_B10"], [4, 3, 2]),
        ([f"sur_refl_b0{n}" for n in range(1, 6)], [1, 4, 3]),
    ],
)
def test_descriptions_name_the_bands(tmp_path, names, expected):
    values = stack(len(names))
    path = write(tmp_path / "a.tif", values, descriptions=names, photometric="minisblack")
    assert np.array_equal(read(path).rgb, values[np.subtract(expected, 1)])


@pytest.mark.parametrize("names", [("blue", "green", "red"), ("B2", "B3", "B4")])
def test_descriptions_outweigh_the_tag_that_gdal_sets_by_itself(tmp_path, names):
    path = write(tmp_path / "a.tif", photo()[::-1], descriptions=names)
    with rasterio.open(path) as dataset:
        assert dataset.colorinterp[0] == ColorInterp.red
    assert np.array_equal(read(path).rgb, photo())


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Red", "Green", "NIR", "RedEdge"], [1, 2, 2]),
        (["nir", "red", "green"], [2, 3, 3]),
        (["550 nm", "660 nm", "735 nm", "790 nm"], [2, 1, 1]),
        (["B08", "B04", "B03"], [2, 3, 3]),
    ],
)
def test_green_stands_in_for_a_missing_blue(tmp_path, names, expected):
    values = stack(len(names))
    with open_scene(write(tmp_path / "a.tif", values, descriptions=names)) as scene:
        assert np.array_equal(scene.read(scene.region).rgb, values[np.subtract(expected, 1)])
        assert "there is no blue band" in scene.describe()


@pytest.mark.parametrize(("unit", "factor"), [("Nanometers", 1), ("Micrometers", 0.001)])
def test_wavelengths_in_an_envi_header(tmp_path, unit, factor):
    values = stack(7)
    path = write(tmp_path / "a.bsq", values, driver="ENVI")
    lengths = ", ".join(str(nm * factor) for nm in (443, 478, 525, 557, 625, 662, 842))
    with path.with_suffix(".hdr").open("a") as header:
        header.write(f"wavelength units = {unit}\nwavelength = {{{lengths}}}\n")
    assert np.array_equal(read(path).rgb, values[[5, 3, 1]])


@pytest.mark.parametrize(
    ("product", "groups", "expected"),
    [
        ("Multi", "C B G Y R RE N N2", [5, 3, 2]),
        ("Multi", "B G R N", [3, 2, 1]),
        ("RGB", "R G B", [1, 2, 3]),
    ],
)
def test_a_worldview_imd_gives_the_order(tmp_path, product, groups, expected):
    values = stack(len(groups.split()))
    path = write(tmp_path / "a.TIF", values, photometric="minisblack")
    group = "BEGIN_GROUP = BAND_{0}\n\tabsCalFactor = 0.01;\nEND_GROUP = BAND_{0}\n"
    text = "".join(map(group.format, groups.split()))
    path.with_suffix(".IMD").write_text(f'bandId = "{product}";\n{text}END;\n')
    assert np.array_equal(read(path).rgb, values[np.subtract(expected, 1)])


def test_a_planet_name_gives_the_order(tmp_path):
    path = tmp_path / "20240601_155819_12_2439_3B_AnalyticMS_SR.tif"
    with open_scene(write(path, stack(4).astype("uint16"))) as scene:
        assert "bands 3,2,1 (by Planet's file name)" in scene.describe()


def test_an_export_that_keeps_a_planet_name_keeps_its_order(tmp_path):
    values = np.concatenate([photo(), np.full((1, 120, 160), 255, "uint8")])
    path = write(tmp_path / "20240601_155819_12_2439_3B_AnalyticMS_SR_rgb.tif", values)
    assert np.array_equal(read(path).rgb, photo())


def test_ycbcr_is_turned_into_colours(tmp_path):
    red_green_blue_grey = [[76, 150, 29, 128]], [[85, 44, 255, 128]], [[255, 21, 107, 128]]
    values = np.array(red_green_blue_grey, "uint8").repeat(4, axis=1)
    path = write(tmp_path / "a.ntf", values, driver="NITF", irep="YCbCr601", icords="N")
    expected = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [128, 128, 128]]
    np.testing.assert_allclose(read(path, nodata=-1).rgb[:, 0].T, expected, atol=2)


@pytest.mark.parametrize(("count", "expected"), [(1, [0, 0, 0]), (2, [0, 0, 0]), (4, [0, 1, 2])])
def test_few_unnamed_bands_go_by_position(tmp_path, count, expected):
    values = stack(count)
    path = write(tmp_path / "a.tif", values, photometric="minisblack")
    assert np.array_equal(read(path).rgb, values[expected])


def test_four_unnamed_bands_of_a_satellite_get_a_hint(tmp_path):
    with open_scene(write(tmp_path / "a.tif", stack(4).astype("uint16"))) as scene:
        assert "(assumed to be red, green, blue; pass --bands 3,2,1 if" in scene.describe()


@pytest.mark.parametrize("names", [[""] * 5, ["B1", "B2", "B3", "B4", "B5", "B7"]])
def test_an_unknown_order_asks_for_bands(tmp_path, names):
    values = stack(len(names))
    path = write(tmp_path / "a.tif", values, descriptions=names)
    with pytest.raises(SceneError, match=r"a\.tif.*--bands"):
        open_scene(path)
    assert np.array_equal(read(path, bands=(3, 2, 1)).rgb, values[2::-1])
    assert np.array_equal(read(path, bands=(4,)).rgb, values[[3, 3, 3]])


def test_a_missing_band_is_named(tmp_path):
    with pytest.raises(SceneError, match=r"no band 4.*1 to 3"):
        read(write(tmp_path / "a.tif", photo()), bands=(4, 2, 1))


def test_a_palette_is_looked_up(tmp_path):
    path = write(tmp_path / "a.tif", np.array([[[1, 2, 3]]], "uint8"), nodata=3)
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {1: (10, 20, 30, 255), 2: (200, 100, 50, 255), 3: (9, 9, 9, 255)})
    rgb, valid = read(path)
    assert rgb[:, 0].T.tolist() == [[10, 20, 30], [200, 100, 50], [0, 0, 0]]
    assert valid.tolist() == [[True, True, False]]


def test_complex_values_are_refused(tmp_path):
    with pytest.raises(SceneError, match="complex64"):
        open_scene(write(tmp_path / "a.tif", np.ones((1, 4, 4), "complex64")))


@pytest.mark.parametrize(
    "option",
    [
        {"bands": (1, 2)},
        {"bands": (0, 1, 2)},
        {"value_range": (5, 5)},
        {"value_range": (0, float("nan"))},
        {"resolution": 0},
        {"crs": "EPSG:0"},
        {"crs": "EPSG:5703"},
    ],
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)
