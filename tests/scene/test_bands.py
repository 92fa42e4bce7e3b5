import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp

from rsisod.errors import InputError, SceneError
from rsisod.scene import ReadOptions, open_scene
from tests.scene.rasters import photo, read, write


def stack(count):
    return np.concatenate([photo(seed=seed)[:1] for seed in range(count)])


def test_colour_interpretation_comes_before_descriptions(tmp_path):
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


@pytest.mark.parametrize(("count", "expected"), [(1, [0, 0, 0]), (2, [0, 0, 0]), (4, [0, 1, 2])])
def test_few_unnamed_bands_go_by_position(tmp_path, count, expected):
    values = stack(count)
    path = write(tmp_path / "a.tif", values, photometric="minisblack")
    assert np.array_equal(read(path).rgb, values[expected])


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
