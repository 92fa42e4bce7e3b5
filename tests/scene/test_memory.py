"""A scene in memory is read exactly as the file with the same pixels is."""

import pickle
from contextlib import ExitStack

import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from rsisod.errors import InputError
from rsisod.scene import ReadOptions, find_sources, open_scene
from rsisod.scene.opening import only_source
from tests.scene.rasters import ORIGIN, UTM, diamond, difference, photo, read, write

RGB = photo()
HOLED = np.where(np.arange(160) < 30, -9999, RGB * 0.01).astype("float32")
HOLED[1, 70, 70] = -9999
SHADOWED = RGB * np.uint16(16) * diamond(120, 160)
SHADOWED[0, 60, 80] = 0
FILES = {
    "8 bits": (RGB, {}),
    "grey": (RGB[:1], {}),
    "12 bits": (RGB * np.uint16(13), {}),
    "an untagged collar": (RGB * diamond(120, 160), {}),
    "alpha": (np.concatenate([RGB, diamond(120, 160)[None] * np.uint8(255)]), {}),
    "near infrared": (np.concatenate([RGB, RGB[:1]]), {}),
    "floats with nodata": (HOLED, {"nodata": -9999}),
    "nodata 0 and a shadow": (SHADOWED, {"nodata": 0}),
}


def assert_read_alike(scene, path, transform=None, **options):
    given = ReadOptions(**options)
    with (
        open_scene(only_source(scene, given.crs, transform), given) as ours,
        open_scene(path) as file,
    ):
        assert (ours.georef.crs, ours.georef.transform) == (file.georef.crs, file.georef.transform)
        np.testing.assert_equal(ours.read(ours.region), file.read(file.region))


def data_array(path, **keywords):
    return pytest.importorskip("rioxarray").open_rasterio(path, **keywords)


@pytest.fixture(params=FILES)
def file(request, tmp_path):
    values, keywords = FILES[request.param]
    return write(tmp_path / "scene.tif", values, **keywords)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_an_array(file, axes):
    with rasterio.open(file) as dataset:
        values = dataset.read(masked=dataset.nodata is not None).transpose(axes)
    before = values.copy()
    values.flags.writeable = False
    assert_read_alike(values, file, ORIGIN, crs=UTM)
    np.testing.assert_equal(np.ma.getdata(values), np.ma.getdata(before))


@pytest.mark.parametrize("keywords", [{}, {"masked": True}, {"chunks": 50, "masked": True}])
def test_a_data_array(file, keywords):
    array = data_array(file, **keywords)
    assert_read_alike(array, file)
    assert_read_alike(array.transpose("x", "y", "band").expand_dims("time"), file)


@pytest.mark.parametrize("kind", ["file", "closed file", "memory file", "warped", "r+"])
def test_an_open_dataset(file, kind):
    with ExitStack() as stack:
        source = stack.enter_context(rasterio.MemoryFile(file.read_bytes()))
        mode = "r+" if kind == "r+" else "r"
        dataset = source.open() if kind == "memory file" else rasterio.open(file, mode)
        stack.enter_context(dataset)
        if kind == "warped":
            dataset = stack.enter_context(WarpedVRT(dataset))
        if kind == "closed file":
            dataset.close()
        assert_read_alike(dataset, file)
        assert dataset.closed == (kind == "closed file")


def test_an_open_overview_is_not_its_file(tmp_path):
    with rasterio.open(path := write(tmp_path / "a.tif", RGB), "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as dataset:
        assert np.array_equal(read(dataset).rgb, dataset.read())


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "CMYK", "1"])
def test_a_pil_image(mode):
    image = Image.fromarray(RGB.transpose(1, 2, 0)).convert(mode)
    if "A" in mode:
        image.putalpha(Image.fromarray(diamond(120, 160)))
    rgb, valid = read(image, nodata=-1)
    assert np.array_equal(valid, diamond(120, 160) | ("A" not in mode))
    assert np.array_equal(rgb, np.asarray(image.convert("RGB")).transpose(2, 0, 1) * valid)


def test_other_types_of_value(tmp_path):
    wide = read(write(tmp_path / "a.tif", RGB * np.uint16(13))).rgb
    assert np.array_equal(read((RGB * np.uint16(13)).astype(">u2")).rgb, wide)
    assert np.array_equal(read(RGB[None].astype("int64")).rgb, read(RGB * 1.0).rgb)
    for kind in np.float16, np.longdouble:
        assert np.array_equal(read(RGB.astype(kind)).rgb, read(RGB * 1.0).rgb)
    assert np.array_equal(read(RGB[0] > 100, nodata=-1).rgb[2], (RGB[0] > 100) * 255)


def test_a_large_scene_has_the_files_collar_and_stretch(tmp_path):
    values = np.tile(RGB * np.uint16(13), (14, 10)) * diamond(1680, 1600)
    path = write(tmp_path / "a.tif", values)
    assert_read_alike(values, path, ORIGIN, crs=UTM)
    assert_read_alike(data_array(path, chunks=700), path)


def test_a_data_arrays_coordinates_outweigh_its_attributes(tmp_path):
    roles = {"descriptions": ("blue", "green", "red", "nir")}
    array = data_array(write(tmp_path / "a.tif", np.concatenate([RGB[::-1], RGB[:1]]), **roles))
    part = array.sel(band=[3, 1, 2])[:, 10::2, 20::2]
    place = ORIGIN @ Affine.translation(19.5, 9.5) @ Affine.scale(2)
    assert_read_alike(part, write(tmp_path / "b.tif", RGB[:, 10::2, 20::2], transform=place))
    assert_read_alike(array.sortby("y"), tmp_path / "a.tif")
    named = array.drop_encoding().drop_attrs(deep=False)
    assert_read_alike(named.assign_coords(band=["B02", "B03", "B04", "B08"]), tmp_path / "a.tif")


def test_coordinates_that_mark_the_corners_of_pixels_as_stackstacs_do(tmp_path):
    array = data_array(path := write(tmp_path / "a.tif", RGB)).assign_attrs(transform=ORIGIN)
    assert_read_alike(array, path)
    corners = array.assign_coords(x=array.x - ORIGIN.a / 2, y=array.y - ORIGIN.e / 2)
    assert_read_alike(corners, path)
    place = ORIGIN @ Affine.translation(20, 10)
    part = write(tmp_path / "b.tif", RGB[:, 10:, 20:], transform=place)
    assert_read_alike(corners[:, 10:, 20:], part)


def test_a_data_array_keeps_its_files_colours(tmp_path):
    roles = ColorInterp.blue, ColorInterp.green, ColorInterp.red
    path = write(tmp_path / "a.tif", RGB[::-1] * np.uint16(13), colorinterp=roles)
    assert_read_alike(data_array(path), path)
    assert path in find_sources([data_array(path)])[0].files


def test_a_slice_of_a_rotated_data_array(tmp_path):
    turned = ORIGIN @ Affine.rotation(30)
    array = data_array(write(tmp_path / "a.tif", RGB, transform=turned))
    with open_scene(array[:, 10:, 20:]) as scene:
        assert scene.georef.transform.almost_equals(turned @ Affine.translation(20, 10))


def test_a_data_array_with_control_points(tmp_path):
    corners = [(0, 0), (160, 0), (0, 120), (160, 120)]
    points = [rasterio.control.GroundControlPoint(r, c, *ORIGIN @ (c, r)) for c, r in corners]
    array = data_array(write(tmp_path / "a.tif", RGB, transform=None, gcps=points))
    with open_scene(array) as scene:
        assert scene.georef.crs == UTM
        np.testing.assert_allclose(scene.georef.to_map([20, 10])[0], ORIGIN @ (20, 10))
    with pytest.raises(InputError, match="those of its whole file"):
        open_scene(array[:, 10:, 20:])


def test_values_that_were_changed_in_place_are_not_taken_for_the_files(tmp_path):
    array = data_array(write(tmp_path / "a.tif", RGB), masked=True).load()
    array.values /= 255
    assert np.array_equal(read(array).rgb, read(array.values).rgb)
    assert difference(read(array).rgb, RGB) < 10


def test_touching_data_arrays_are_a_mosaic_and_others_are_told_apart(tmp_path):
    array = data_array(path := write(tmp_path / "B04.tif", RGB))
    assert_read_alike([array[:, :, :70], array[:, :, 70:]], path)
    assert [source.name for source in find_sources([RGB, RGB])] == ["array 1", "array 2"]


def test_a_dask_array_is_computed_only_where_it_is_read():
    dask = pytest.importorskip("dask.array")
    computed = []

    def chunk(block_id):
        computed.append(block_id[1:])
        return np.full((3, 2048, 2048), 50 + block_id[1], "uint8")

    values = dask.map_blocks(chunk, chunks=((3,), (2048,) * 50, (2048,) * 50), meta=RGB)
    with open_scene(values, ReadOptions(aoi=(41_000, 41_000, 41_100, 41_100))) as scene:
        assert set(computed) <= {(row, col) for row in (19, 20) for col in (19, 20)}
        computed.clear()
        for top in range(4096, 6144, 512):
            assert (scene.read(Window(0, top, 2048, 512)).rgb == 52).all()
        assert computed == [(2, 0)]
        assert (pickle.loads(pickle.dumps(scene)).read(Window(0, 8192, 9, 9)).rgb == 54).all()


def test_a_stac_item(tmp_path):
    pystac = pytest.importorskip("pystac")
    item = pystac.Item("capture", None, None, pystac.utils.now_in_utc(), {})
    for colour, band in zip(["red", "green", "blue"], RGB, strict=True):
        item.add_asset(colour, pystac.Asset(str(write(tmp_path / f"{colour}.tif", band[None]))))
    whole = write(tmp_path / "whole.tif", RGB)
    assert_read_alike(item, whole)
    item.set_self_href(str(tmp_path / "item.json"))
    assert_read_alike(item.make_asset_hrefs_relative(), whole)
    assert [source.name for source in find_sources(pystac.ItemCollection([item]))] == ["capture"]


@pytest.mark.parametrize(
    ("scene", "keywords", "cause"),
    [
        (RGB[:, :, :3], {}, r"shape \(3, 120, 3\) is ambiguous, as both.*dims="),
        (np.zeros((40, 50, 60)), {}, "is ambiguous, as neither"),
        (np.zeros((2, 3, 40, 40)), {}, "not one picture"),
        (RGB[:, :0], {}, "empty"),
        (RGB.astype(complex), {}, "complex128 is no picture"),
        (np.zeros((8, 40, 40)), {}, "8 bands.*--bands"),
        (7, {}, "cannot be of type int: give a path"),
        (None, {}, "cannot be of type NoneType"),
        ({"image": RGB}, {}, "cannot be of type dict"),
        (b"II*", {}, "cannot be of type bytes"),
        (RGB, {"crs": UTM}, "give an array its transform="),
        (RGB, {"transform": ORIGIN.to_gdal()}, "Affine.from_gdal"),
        ("a.tif", {"transform": ORIGIN}, "places one array"),
        ([RGB, RGB], {"transform": ORIGIN}, "places one array"),
    ],
)
def test_what_is_no_scene(scene, keywords, cause):
    crs = keywords.get("crs")
    with pytest.raises(InputError, match=cause):
        open_scene(only_source(scene, crs, keywords.get("transform")), ReadOptions(crs=crs))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda array: array.expand_dims(time=2), r"2 pictures along time.*isel\(time=0\)"),
        (lambda array: array.rename(band="time"), "3 pictures along time"),
        (lambda array: array.isel(x=[0, 1, 2, 50, 90]), "not evenly spaced"),
        (lambda array: array.to_dataset("band"), "to_dataarray"),
    ],
)
def test_a_data_array_that_is_no_scene(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        open_scene(change(data_array(write(tmp_path / "a.tif", RGB))))


def assert_refused(cause, function, argument):
    with pytest.raises(InputError, match=cause):
        function(argument)


def test_a_raster_that_cannot_be_read_here_or_elsewhere(tmp_path):
    profile = {"width": 9, "height": 9, "count": 1, "dtype": "uint8", "transform": ORIGIN}
    with rasterio.open(tmp_path / "new.tif", "w", **profile) as dataset:
        assert_refused("only for writing", open_scene, dataset)
    with rasterio.open(write(tmp_path / "a.tif", RGB)) as dataset, WarpedVRT(dataset) as warped:
        assert_refused("only in this process", pickle.dumps, open_scene(warped))
    assert_refused("is closed", open_scene, warped)
    with Image.open(tmp_path / "a.tif") as image:
        pass
    assert_refused(r"\(.+\): open its file again", open_scene, image)
