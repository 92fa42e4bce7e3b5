import subprocess
import sys
from pathlib import Path

import pytest
import rasterio.shutil

from rsisod.scene import network
from tests.scene.rasters import photo, write


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `tmp_path` on loopback, and shorten the waits. Yields the address with its login."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(network, "_PAUSES", (0,) * len(network._PAUSES))
    command = [sys.executable, Path(__file__).with_name("range_server.py"), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield f"http://user:hunter2@127.0.0.1:{process.stdout.readline().strip()}"
        process.terminate()


@pytest.fixture
def another_vrt(tmp_path_factory):
    """Hold a VRT open, under which GDAL remembers the sources that failed."""
    source = write(tmp_path_factory.mktemp("another") / "a.tif", photo())
    rasterio.shutil.copy(source, source.with_suffix(".vrt"), driver="VRT")
    with rasterio.open(source.with_suffix(".vrt")) as dataset:
        dataset.read()
        yield
