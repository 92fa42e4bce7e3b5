import json
import shutil
import tarfile
import traceback

import numpy as np
import pytest
import rasterio.shutil
from scipy.io import netcdf_file

from rsisod.errors import SceneError
from rsisod.scene import find_sources, open_scene
from rsisod.scene.stac import _address
from tests.scene.rasters import ORIGIN, difference, photo, read, write
from tests.scene.test_band_files import INFRARED, L8, S2, names, picture, wide, write_bands

PRODUCT = "S2B_MSIL2A_20240601T100559_N0510_R022_T33UUP_20240601T130000"


def pack(folder, kind="zip"):
    return shutil.make_archive(str(folder.with_suffix("")), kind, folder.parent, folder.name)


@pytest.fixture
def safe(tmp_path):
    """A Sentinel-2 Level-2A product with its bands of 10 m, whose left edge has no data."""
    root, granule = tmp_path / f"{PRODUCT}.SAFE", "GRANULE/L2A_T33UUP_A037799_20240601T100559"
    (root / granule / "IMG_DATA").mkdir(parents=True)
    lossless = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}
    values = picture()
    values[:, 50:60, :3] = 0
    files = write_bands(
        root / granule / "IMG_DATA/R10m", S2 + "_{}_10m.jp2", "B04 B03 B02 B08", values, **lossless
    )
    listed = (f"<IMAGE_FILE>{f.relative_to(root).with_suffix('')}</IMAGE_FILE>" for f in files)
    (root / "MTD_MSIL2A.xml").write_text(
        '<n1:Level-2A_User_Product xmlns:n1="User_Product_Level-2A.xsd"><n1:General_Info>'
        f"<Product_Info><PRODUCT_URI>{root.name}</PRODUCT_URI>"
        "<Query_Options><PRODUCT_FORMAT>SAFE_COMPACT</PRODUCT_FORMAT></Query_Options>"
        '<Product_Organisation><Granule_List><Granule granuleIdentifier="g" imageFormat="JPEG2000">'
        f"{''.join(listed)}</Granule></Granule_List></Product_Organisation></Product_Info>"
        "</n1:General_Info></n1:Level-2A_User_Product>"
    )
    grids = (
        f'<Size resolution="{m}"><NROWS>{1200 // m}</NROWS><NCOLS>{1600 // m}</NCOLS></Size>'
        f'<Geoposition resolution="{m}"><ULX>300000</ULX><ULY>5400000</ULY>'
        f"<XDIM>{m}</XDIM><YDIM>-{m}</YDIM></Geoposition>"
        for m in (10, 20, 60)
    )
    (root / granule / "MTD_TL.xml").write_text(
        '<n1:Level-2A_Tile_ID xmlns:n1="S2_PDI_Level-2A_Tile_Metadata.xsd"><n1:Geometric_Info>'
        f"<Tile_Geocoding><HORIZONTAL_CS_CODE>EPSG:32633</HORIZONTAL_CS_CODE>{''.join(grids)}"
        "</Tile_Geocoding></n1:Geometric_Info></n1:Level-2A_Tile_ID>"
    )
    return root


def test_sentinel_2_in_every_form(tmp_path, safe):
    zipped = pack(safe)
    for given in (safe, safe / "MTD_MSIL2A.xml", zipped, tmp_path):
        with open_scene(given) as scene:
            rgb, valid = scene.read(scene.region)
            assert (scene.name, scene.georef.transform.a) == (safe.name, 10)
        assert (~valid).sum() == 30
        assert np.array_equal(rgb, picture() * valid)
    assert np.array_equal(read(safe, bands=(8, 4, 3)).rgb[0], INFRARED[0] * valid)
    assert set(find_sources([safe])[0].files) == {f for f in safe.rglob("*") if f.is_file()}
    name = f"SENTINEL2_L2A:/vsizip/{zipped}/{safe.name}/MTD_MSIL2A.xml:10m:EPSG_32633"
    assert np.array_equal(read(name).rgb, picture() * valid)
    assert list(map(str, find_sources([name])[0].files)) == [zipped]


def test_a_sentinel_2_product_without_a_band_file(safe):
    next(safe.rglob("*B03*")).unlink()
    for given in (safe, pack(safe), f"SENTINEL2_L2A:{safe}/MTD_MSIL2A.xml:10m:EPSG_32633"):
        with pytest.raises(SceneError, match=f"{S2}_B03_10m.jp2 is missing"):
            open_scene(given)


@pytest.mark.usefixtures("another_vrt")
def test_a_sentinel_2_product_with_a_damaged_band_file(safe):
    next(safe.rglob("*B03*")).write_bytes(bytes(100))
    for given in (safe, safe, f"SENTINEL2_L2A:{safe}/MTD_MSIL2A.xml:10m:EPSG_32633"):
        with pytest.raises(SceneError, match=r"B03|sources cannot be opened"):
            read(given)


def test_landsat_in_every_form(tmp_path):
    folder = tmp_path / L8
    write_bands(folder, L8 + "_{}.TIF", "SR_B4 SR_B3 SR_B2 SR_B5 QA_PIXEL")
    mtl = folder / f"{L8}_MTL.txt"
    mtl.write_text("END")
    with tarfile.open(tmp_path / f"{L8}.tar", "w") as tar:
        tar.add(folder, ".")
    packed = pack(folder, "gztar")
    before = set(tmp_path.rglob("*"))
    for given in (folder, mtl, tmp_path / f"{L8}.tar", packed, tmp_path):
        assert names(given) == [L8]
        assert np.array_equal(read(given).rgb, picture())
    assert set(tmp_path.rglob("*")) == before
    assert mtl in find_sources([mtl])[0].files
    with rasterio.open(find_sources([mtl])[0].path) as stack:
        assert (stack.scales[3], stack.offsets[3], stack.nodata) == (2.75e-5, -0.2, 0)


def test_an_mtl_file_needs_its_bands(tmp_path):
    mtl = tmp_path / f"{L8}_MTL.txt"
    mtl.write_text("END")
    with pytest.raises(SceneError, match="no band files beside it"):
        open_scene(mtl)
    write_bands(tmp_path, L8 + "_SR_{}.TIF", "B4")
    with pytest.raises(SceneError, match=r"SR_B3\.TIF is missing"):
        open_scene(mtl)


def test_an_mtl_file_beside_a_composite_is_no_scene(tmp_path):
    (tmp_path / f"{L8}_MTL.txt").write_text("END")
    write(tmp_path / "composite.tif", photo())
    assert names(tmp_path) == ["composite.tif"]


def test_a_packed_product_is_read_unless_its_bands_lie_beside_it(tmp_path):
    write_bands(tmp_path / L8, L8 + "_SR_{}.TIF", "B4 B3 B2")
    pack(tmp_path / L8, "tar")
    shutil.rmtree(tmp_path / L8)
    write(tmp_path / f"{L8}_detail.tif", photo(30, 40))
    assert sorted(names(tmp_path)) == [L8, f"{L8}_detail.tif"]
    write_bands(tmp_path, L8 + "_SR_{}.TIF", "B4 B3 B2")
    assert sorted(names(tmp_path)) == [L8, f"{L8}_detail.tif"]


@pytest.mark.parametrize("codes", ["tile", "red green blue"])
def test_a_vrt_in_a_zip_stands_for_its_sources(tmp_path, codes):
    first, *_ = write_bands(tmp_path / "delivery", "site_{}.tif", codes)
    rasterio.shutil.copy(first, first.with_name("whole.vrt"), driver="VRT")
    assert names(pack(tmp_path / "delivery")) == ["whole.vrt"]


def test_a_zip_is_read_as_a_folder(tmp_path):
    write(tmp_path / "delivery" / "west.tif", photo()[:, :, :80])
    east = ORIGIN @ ORIGIN.translation(80, 0)
    write(tmp_path / "delivery" / "deeper" / "Ærø.tif", photo()[:, :, 80:], transform=east)
    (tmp_path / "delivery" / "._west.tif").write_text("a resource fork")
    zipped = pack(tmp_path / "delivery")
    (source,) = find_sources([zipped])
    assert set(map(str, source.files)) == {zipped}
    assert np.array_equal(read(source).rgb, photo())
    write(tmp_path / "a.tif", photo())
    assert names(tmp_path) == ["a.tif"]


def test_a_zip_that_is_of_no_use(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("no raster")
    zipped = tmp_path / pack(tmp_path / "notes")
    with pytest.raises(SceneError, match=r"notes\.zip holds no raster"):
        open_scene(zipped)
    with pytest.raises(SceneError, match=r"a\.tif needs a file that is missing"):
        open_scene(f"/vsizip/{zipped}/a.tif")
    zipped.write_bytes(zipped.read_bytes()[:-30])
    with pytest.raises(SceneError, match=r"notes\.zip is truncated or damaged: fetch it again"):
        open_scene(zipped)


def write_netcdf(path, variables, **attributes):
    """Write variables of y and x, or of time, y and x. An attribute has a value for each."""
    with netcdf_file(path, "w") as file:
        file.createDimension("time", 2)
        file.createVariable("time", "d", ("time",))[:] = 0, 1
        for axis, centres in {"y": 119.5 - np.arange(120), "x": 0.5 + np.arange(160)}.items():
            file.createDimension(axis, len(centres))
            coordinate = file.createVariable(axis, "d", (axis,))
            coordinate[:], coordinate.axis = centres, axis.upper()
        for index, (name, values) in enumerate(variables.items()):
            variable = file.createVariable(name, "h", ("time", "y", "x")[-values.ndim :])
            variable[:] = values
            for key, each in attributes.items():
                setattr(variable, key, each[index])
    return path


@pytest.mark.parametrize(
    "order", ["Band1 Band2 Band3", "blue green red", "B02 B03 B04", "Rrs_490 Rrs_560 Rrs_665"]
)
def test_netcdf_with_one_variable_a_band(tmp_path, order):
    bands = picture() if order.startswith("Band") else picture()[::-1]
    variables = dict(zip(order.split(), bands, strict=True))
    path = write_netcdf(tmp_path / "a: b.nc", {"cloud_mask": INFRARED[0], **variables})
    with open_scene(path) as scene:
        assert (scene.source.files, scene.georef.transform[:6]) == ((path,), (1, 0, 0, 0, -1, 120))
        assert np.array_equal(scene.read(scene.region).rgb, picture())


def test_each_time_step_of_a_netcdf_is_a_scene(tmp_path):
    series = np.stack([picture(1), picture(2)], axis=1)
    path = write_netcdf(tmp_path / "a.nc", dict(zip(["red", "green", "blue"], series, strict=True)))
    first, second = find_sources([path])
    assert (first.name, second.name) == ("a.nc:1", "a.nc:2")
    assert np.array_equal(read(second).rgb, picture(2))


def test_the_dates_of_one_netcdf_variable_are_no_bands(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", {"pan": picture()[:2], "cloud_mask": INFRARED[0]})
    _, second = find_sources([path])
    assert np.array_equal(read(second).rgb, picture()[[1, 1, 1]])


def test_netcdf_scales_and_fill_values(tmp_path):
    scales = (1, 0.5, 0.25)
    values = (wide(picture()) / np.reshape(scales, (3, 1, 1))).astype("int16")
    values[1, :10] = -999
    variables = dict(zip(["red", "green", "blue"], values, strict=True))
    facts = {"scale_factor": np.float64(scales), "_FillValue": np.int16([-1, -999, -1])}
    rgb, valid = read(write_netcdf(tmp_path / "a.nc", variables, **facts))
    assert (valid[:10].any(), valid[10:].all()) == (False, True)
    assert np.array_equal(rgb, picture() * valid)


def write_item(folder, assets):
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "capture", "assets": assets}
    (folder / "item.json").write_text(json.dumps(item))
    return folder / "item.json"


def band_assets(folder, describe):
    files = write_bands(folder, "{}.tif", "r g b n")
    write(folder / "visual.tif", photo(seed=5))
    colours = [{"name": "B0", "common_name": name} for name in ("red", "green", "blue", "nir")]
    return {
        "thumbnail": {"href": "gone.jpg", "type": "image/jpeg", "roles": ["thumbnail"]},
        "visual": {"href": "./visual.tif", "eo:bands": colours[:3]},
        **dict(describe(f.name, c["common_name"]) for f, c in zip(files, colours, strict=True)),
    }


@pytest.mark.parametrize(
    "describe",
    [
        lambda file, colour: (colour, {"href": file}),
        lambda file, colour: (file, {"href": file, "eo:bands": [{"common_name": colour}]}),
        lambda file, colour: (file, {"href": file, "bands": [{"eo:common_name": colour}]}),
    ],
    ids=["keys", "STAC 1.0", "STAC 1.1"],
)
def test_a_stac_item_on_disk_and_at_a_signed_url(tmp_path, server, describe):
    item = write_item(tmp_path, band_assets(tmp_path, describe))
    assert {item, tmp_path / "g.tif"} <= set(find_sources([item])[0].files)
    for given in (item, f"{server}/item.json?sig=hunter2"):
        with open_scene(given) as scene:
            assert scene.name == "capture"
            assert np.array_equal(scene.read(scene.region).rgb, picture())
            assert "hunter2" not in repr((scene.source, scene.describe(), scene.summary()))


def test_a_stac_item_that_names_no_colours_is_read_as_a_folder(tmp_path, server):
    name = "HLS.S30.T33UUP.2024153T100559.v2.0"
    files = write_bands(tmp_path, name + ".{}.tif", "B04 B03 B02 B08 Fmask")
    item = write_item(tmp_path, {file.stem[-3:]: {"href": file.name} for file in files})
    assert item in find_sources([item])[0].files
    for given in (item, f"{server}/item.json?sig=hunter2"):
        assert names(given) == [name]
        assert np.array_equal(read(given).rgb, picture())


def test_a_stac_item_gives_scales_and_fill_values(tmp_path):
    assets = {}
    for colour, band, scale in zip(["red", "green", "blue"], picture(), (4, 2, 1), strict=True):
        values = wide(band[None]) * (4 // scale)
        values[:, 50:60, 70:75] = 9
        facts = {"scale": scale / 1e4, "offset": -0.1, "nodata": 9}
        href = write(tmp_path / f"{colour}.tif", values).as_uri()
        assets[colour] = {"href": href, "raster:bands": [facts]}
    rgb, valid = read(write_item(tmp_path, assets))
    assert (~valid).sum() == 50
    assert difference(rgb, picture() * valid) == 0


@pytest.mark.parametrize("order", ["red green blue", "blue green red", ""])
def test_a_stac_item_with_all_bands_in_one_asset(tmp_path, order):
    write(tmp_path / "a.tif", photo()[::-1] if order.startswith("blue") else photo())
    asset = {"href": "a.tif", "eo:bands": [{"common_name": name} for name in order.split()]}
    assert np.array_equal(read(write_item(tmp_path, {"image": asset})).rgb, photo())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"green": {"href": "gone.tif"}}, r"gone\.tif is not on its server"),
        ({"green": {"href": "g.tif?sig=hunter2-expired"}}, r"g\.tif is forbidden"),
        ({"green": {"href": "file:///g.tif"}}, "not a valid STAC item"),
        ({"green": {}}, "not a valid STAC item"),
    ],
)
def test_a_stac_item_with_a_bad_asset_gives_no_secret_away(tmp_path, server, change, message):
    write_item(tmp_path, band_assets(tmp_path, lambda file, key: (key, {"href": file})) | change)
    url = f"{server}/item.json?sig=hunter2"
    with pytest.raises(SceneError, match=message) as caught:
        open_scene(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("href", ["//b.invalid/a.tif", "/\t/b.invalid/a.tif", "file:/a.tif"])
def test_an_items_signature_stays_on_its_server(href):
    item = "https://a.invalid/x/item.json?sig=hunter2"
    assert _address("../a.tif", item) == "https://a.invalid/a.tif?sig=hunter2"
    with pytest.raises(ValueError, match="another server"):
        _address(href, item)


def test_the_fingerprint_follows_the_remote_bands_of_an_item_on_disk(tmp_path, server):
    assets = band_assets(
        tmp_path, lambda file, key: (key, {"href": f"{server}/{file}?sig=hunter2"})
    )
    item = write_item(tmp_path, assets)

    def fingerprint():
        with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"), open_scene(item) as scene:
            return scene.fingerprint()

    before = fingerprint()
    assert fingerprint() == before
    write(tmp_path / "g.tif", wide(picture()[1:2, ::-1]))
    assert fingerprint() != before


def test_a_stac_item_on_a_failing_server(tmp_path, server):
    write(tmp_path / "a.tif", photo())
    write_item(tmp_path, {"visual": {"href": "a.tif"}})
    (tmp_path / "fault").write_text("cut 2 0")
    assert np.array_equal(read(f"{server}/item.json?sig=hunter2").rgb, photo())
    with pytest.raises(SceneError, match=r"^item\.json is forbidden"):
        open_scene(f"{server}/item.json?sig=old")
