import logging
import traceback

import numpy as np
import pytest
import rasterio.shutil

from rsisod.errors import SceneError
from rsisod.scene import find_sources, network
from rsisod.scene.gdal import display_name
from tests.scene.rasters import photo, read, write

PICTURE = photo(384, 384)
HEADER, PIXELS = 0, 20_000


@pytest.fixture
def url(tmp_path, server):
    write(tmp_path / "a.tif", PICTURE, driver="COG", blocksize=128)
    return f"{server}/a.tif?sig=hunter2"


@pytest.mark.parametrize("start", [HEADER, PIXELS])
@pytest.mark.parametrize("fault", ["drop 4", "cut 3", "503 4"])
def test_a_passing_failure_is_retried(tmp_path, url, fault, start):
    (tmp_path / "fault").write_text(f"{fault} {start}")
    assert np.array_equal(read(url).rgb, PICTURE)
    assert (tmp_path / "fault").read_text().split()[1] == "0"


@pytest.mark.parametrize("start", [HEADER, PIXELS])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("403", r"is forbidden \(HTTP 403\)"),
        ("500", "server answered HTTP 500"),
        ("drop", "connection to its server failed or was dropped"),
        ("cut", "arrives incomplete"),
        ("whole", "without range requests"),
    ],
)
def test_a_lasting_failure_is_named_and_not_remembered(
    tmp_path, url, fault, message, start, caplog, capfd
):
    (tmp_path / "fault").write_text(f"{fault} 999 {start}")
    if start and not rasterio.env.GDALVersion.runtime().at_least("3.10"):
        message += "|arrives incomplete"  # An older GDAL does not say why a later read failed.
    with caplog.at_level(logging.INFO), pytest.raises(SceneError, match=message) as caught:
        read(url)
    assert str(caught.value).startswith("a.tif")
    shown = [*traceback.format_exception(caught.value), *capfd.readouterr(), caplog.text]
    assert "hunter2" not in "".join(shown)
    (tmp_path / "fault").unlink()
    assert np.array_equal(read(url).rgb, PICTURE)


@pytest.mark.usefixtures("another_vrt")
def test_a_vrt_on_disk_of_a_file_on_a_server(tmp_path, url):
    vrt = tmp_path / "a.vrt"
    rasterio.shutil.copy(tmp_path / "a.tif", vrt, driver="VRT")
    vrt.write_text(vrt.read_text().replace('"1">a.tif', f'"0">/vsicurl/{url}'))
    (tmp_path / "fault").write_text("cut 2 20000")
    assert np.array_equal(read(vrt).rgb, PICTURE)
    vrt.write_text(vrt.read_text().replace("sig=", "expired="))
    for _ in range(2):
        with pytest.raises(SceneError, match=r"HTTP 403|sources cannot be opened"):
            read(vrt)


def test_a_stall_is_named(tmp_path, url, monkeypatch):
    monkeypatch.setattr(network, "STALL_SECONDS", 1)
    (tmp_path / "fault").write_text("stall 999 0")
    with pytest.raises(SceneError, match=r"a\.tif was not delivered.*stalled"):
        read(url)


def test_a_file_that_is_not_there(server):
    with pytest.raises(SceneError, match=r"gone\.tif is not on its server \(HTTP 404\)"):
        read(f"{server}/gone.tif?sig=hunter2")


@pytest.mark.parametrize("fault", ["drop 4 0", "cut 3 20000", "500 4 20000"])
@pytest.mark.usefixtures("another_vrt")
def test_band_files_on_a_failing_server_are_never_zeros(tmp_path, server, fault):
    urls = []
    for colour, band in zip(("red", "green", "blue"), PICTURE, strict=True):
        write(tmp_path / f"{colour}.tif", band[None], driver="COG", blocksize=128)
        urls.append(f"{server}/{colour}.tif?sig=hunter2")
    (source,) = find_sources(urls)
    assert "hunter2" not in repr(source)
    (tmp_path / "fault").write_text(fault)
    assert np.array_equal(read(source).rgb, PICTURE)


@pytest.mark.parametrize("password", ["hun#ter2", "hun?ter2"])
def test_a_password_with_a_urls_punctuation_is_no_name(password):
    assert display_name(f"https://user:{password}@example.invalid/a.tif?sig=x") == "a.tif"
