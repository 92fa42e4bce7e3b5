import re
import socket
import traceback
import zipfile

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.windows import Window

import rsisod
from rsisod.errors import InputError, SceneError
from rsisod.scene import ReadOptions, find_sources, open_scene, redact
from rsisod.scene.bands import Bands
from rsisod.scene.gdal import CACHE_BYTES, display_name
from rsisod.scene.raster import Raster, Tile
from tests.scene.rasters import ORIGIN, UTM, difference, photo, read, write

FORMATS = {
    "raw.tif": {},
    "lzw.tif": {"compress": "lzw", "tiled": True, "interleave": "band"},
    "zstd.tif": {"compress": "zstd"},
    "jpeg.tif": {"compress": "jpeg", "jpeg_quality": 95},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "a.jp2": {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True},
    "a.png": {"driver": "PNG"},
    "a.jpg": {"driver": "JPEG", "quality": 95},
    "a.img": {"driver": "HFA"},
    "a.bsq": {"driver": "ENVI"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(tmp_path, name):
    path = write(tmp_path / "снимки 卫星" / name, photo(), **FORMATS[name])
    with open_scene(path) as scene:
        assert difference(scene.read(scene.region).rgb, photo()) < (2 if "jp" in name else 1e-9)
        assert scene.georef.transform.almost_equals(ORIGIN)


@pytest.mark.parametrize("share", [0.001, 0.6, 0.97])
@pytest.mark.parametrize("name", FORMATS)
def test_a_truncated_file_is_refused_on_opening(tmp_path, name, share):
    path = write(tmp_path / name, photo(300, 400), **FORMATS[name])
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(SceneError, match=re.escape(name)):
        open_scene(path)


def test_damage_in_the_middle_fails_every_read_of_it(tmp_path):
    path = write(tmp_path / "a.tif", photo(768, 768), compress="deflate", tiled=True)
    with rasterio.open(path) as dataset:
        offset = int(dataset.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(1000))
    with open_scene(path) as scene:
        for _ in range(2):
            with pytest.raises(SceneError, match=r"a\.tif is truncated or damaged"):
                scene.read(Window(300, 300, 10, 10))


def test_a_vrt_whose_source_is_gone(tmp_path):
    source = write(tmp_path / "gone.tif", photo())
    rasterio.shutil.copy(source, tmp_path / "a.vrt", driver="VRT")
    source.unlink()
    with pytest.raises(SceneError, match=r"a\.vrt needs a file that is missing.*gone\.tif"):
        open_scene(tmp_path / "a.vrt")


@pytest.mark.parametrize("gone", ["gone.tif", 'NETCDF:"gone.nc":red'])
@pytest.mark.usefixtures("another_vrt")
def test_a_source_in_the_middle_of_a_vrt_fails_every_read_of_it(tmp_path, gone):
    write(tmp_path / "a.tif", np.full((1, 1000, 1000), 99, "uint8"))
    box = 'yOff="0" xSize="1000" ySize="1000"'
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        f'<SrcRect xOff="0" {box}/><DstRect xOff="{1000 * place}" {box}/></SimpleSource>'
        for place, name in enumerate(["a.tif", gone, "a.tif"])
    )
    band = f'<VRTRasterBand dataType="Byte">{sources}</VRTRasterBand>'
    vrt = tmp_path / "all.vrt"
    vrt.write_text(f'<VRTDataset rasterXSize="3000" rasterYSize="1000">{band}</VRTDataset>')
    raster = Raster((Tile(str(vrt), 0, 0, 3000, 1000),), Bands((1,), "grey"), "uint8")
    with pytest.raises(SceneError, match=r"needs a file that is missing.*gone\."):
        raster.read(raster.extent, 4)
    for _ in range(3):
        with pytest.raises(SceneError, match=r"gone\.|one of its sources cannot be opened"):
            raster.read(raster.extent)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("a.ecw", "in the ECW format.*convert it to GeoTIFF"),
        ("a.SID", "in the MrSID format.*convert it to GeoTIFF"),
        ("a.docx", "cannot be opened as a raster.*convert it"),
        ("a.7z", "archive.*unpack it"),
    ],
)
def test_a_format_that_is_not_read_is_not_called_damaged(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"e\x02\x01\x02" + bytes(2000))
    with pytest.raises(SceneError, match=remedy) as caught:
        open_scene(tmp_path / name)
    assert "again" not in str(caught.value)


def test_a_world_file_and_a_zip(tmp_path):
    path = write(tmp_path / "a.png", photo(), driver="PNG", crs=None, transform=None)
    path.with_suffix(".pgw").write_bytes(b"1\r\n0\r\n0\r\n-1\r\n500000.5\r\n4999999.5\r\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in (path, path.with_suffix(".pgw")):
            archive.write(file, file.name)
    for source in (path, f"/vsizip/{tmp_path}/a.zip/a.png"):
        with open_scene(source, ReadOptions(crs=UTM)) as scene:
            assert (scene.name, scene.georef.transform) == ("a.png", ORIGIN)


def test_missing_and_foreign_files(tmp_path):
    with pytest.raises(SceneError, match=r"a\.tif does not exist"):
        open_scene(tmp_path / "a.tif")
    (tmp_path / "a.tif").write_text("<html>Not found</html>")
    with pytest.raises(SceneError, match=r"a\.tif cannot be opened as a raster.*fetch it again"):
        open_scene(tmp_path / "a.tif")


def blank_vrt(path, side):
    band = '<VRTRasterBand dataType="Byte" band="1"><NoDataValue>0</NoDataValue></VRTRasterBand>'
    path.write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{band}</VRTDataset>')
    return path


def test_the_size_limit(tmp_path):
    with open_scene(blank_vrt(tmp_path / "a.vrt", 10**6)) as scene:
        assert not scene.read(Window(999_000, 999_000, 100, 100)).valid.any()
    with pytest.raises(SceneError, match=r"limit of 10\^12"):
        open_scene(blank_vrt(tmp_path / "b.vrt", 10**6 + 1))


@pytest.mark.parametrize("in_memory", [False, True])
def test_gdals_cache_is_bounded(tmp_path, monkeypatch, in_memory):
    monkeypatch.delenv("GDAL_CACHEMAX", raising=False)
    set_gdal_config("GDAL_CACHEMAX", 10 * CACHE_BYTES)
    read(photo() if in_memory else write(tmp_path / "a.tif", photo()))
    assert get_gdal_config("GDAL_CACHEMAX") <= CACHE_BYTES


def test_a_signed_url_is_read_and_its_secrets_stay_out_of_sight(tmp_path, server):
    write(tmp_path / "my scene.tif", photo(), driver="COG")
    (source,) = find_sources([f"{server}/my%20scene.tif?sig=hunter2"])
    with open_scene(source) as scene:
        assert np.array_equal(scene.read(scene.region).rgb, photo())
        assert scene.name == "my scene.tif"
        assert "hunter2" not in repr((source, scene, scene.describe(), scene.summary()))


def test_an_aoi_and_a_saliency_raster_at_signed_urls(tmp_path, server):
    scene = write(tmp_path / "a.tif", np.full((1, 20, 20), 0.75, "float32"))
    area = shapely.box(*ORIGIN @ (2, 9), *ORIGIN @ (7, 3))
    geopandas.GeoSeries([area], crs=UTM).to_file(tmp_path / "site.fgb")
    with open_scene(scene, ReadOptions(aoi=f"{server}/site.fgb?sig=hunter2")) as opened:
        assert opened.region == Window(2, 3, 5, 6)
    assert rsisod.vectorize(f"{server}/a.tif?sig=hunter2").scene.tolist() == ["a.tif"]
    for opening in (rsisod.vectorize, lambda url: open_scene(scene, ReadOptions(aoi=url))):
        with pytest.raises(InputError, match="gone") as caught:
            opening(f"{server}/gone?sig=hunter2")
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["missing.tif", "text.tif", "short.tif", "six.tif"])
def test_a_bad_url_gives_no_secret_away(tmp_path, server, capfd, name):
    (tmp_path / "text.tif").write_text("no raster")
    (tmp_path / "short.tif").write_bytes(write(tmp_path / "a.tif", photo()).read_bytes()[:30_000])
    write(tmp_path / "six.tif", np.concatenate([photo(), photo()]))
    url = f"{server}/{name}?sig=hunter2"
    with pytest.raises(SceneError, match=name) as caught:
        open_scene(url)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(caught.value), *capfd.readouterr()]
    )


@pytest.mark.parametrize(
    "path",
    [
        "https://me:p@ss@host/x/a.tif",
        "https://TOKEN@host/a.tif?X-Amz-Signature=p/ss#ss",
        "/vsicurl/https://host/a.tif?p%2Fss",
        "/vsicurl?max_retry=2&url=https%3A%2F%2Fme%3Apass%40host%2Fa.tif%3Fsig%3Dpass",
    ],
)
def test_names_and_messages_lose_credentials_and_queries(path):
    assert display_name(path) == "a.tif"
    assert not re.search("ss|TOKEN|me:", redact(f"cannot open {path} now"))


@pytest.mark.parametrize("address", ["https://h.org/a.tif", "https://h.org"])
def test_a_query_that_looks_like_a_login_is_removed_whole(address):
    assert redact(f"{address}?id=a@b&se=12:00&to=c@d&sig=TOKEN") == address


def test_a_prj_that_holds_a_url_is_refused_and_not_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "a.prj").write_text(f"http://127.0.0.1:{server.getsockname()[1]}/crs")
        with pytest.raises(InputError, match="it is not WKT"):
            ReadOptions(crs=str(tmp_path / "a.prj"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
