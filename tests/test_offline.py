"""A run on local files needs no network, whatever it inherits, and writes only its outputs."""

import os
import shutil
import socket
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio.shutil
import rasterio.vrt
import shapely
from affine import Affine

from tests.scene.rasters import write

BOX = shapely.box(680_020, 4_207_940, 680_060, 4_207_980)
# Checked first, so that a failure cannot start ONNX Runtime with its telemetry on.
START = "import os, sys, pyproj, rsisod; assert os.environ['ORT_DISABLE_TELEMETRY']\n"
PROGRAMS = {
    "command": """from rsisod.cli import main
sys.argv[1:] = "detect scene.tif --model red.onnx --aoi aoi.gpkg --out found.geojson".split()
main()""",
    "Python": """assert len(rsisod.detect("warped.vrt", model="red.onnx")) == 1
rsisod.detect("scene.tif", model="red.onnx", aoi="aoi.gpkg", out="found.geojson")
assert rsisod.evaluate(objects="found.geojson", truth="truth.gpkg")["iou"] > 0.99
assert pyproj.network.is_network_enabled()""",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_change_of_datum_opens_no_connection_and_leaves_the_home_empty(tmp_path, red, program):
    pixels = np.full((3, 100, 100), 20, "uint8")
    pixels[:, 20:60, 20:60] = 250
    # From NAD83 in Virginia, PROJ would fetch a grid.
    write(tmp_path / "scene.tif", pixels, crs=26917, transform=Affine(1, 0, 68e4, 0, -1, 4208e3))
    with (
        rasterio.open(tmp_path / "scene.tif") as scene,
        rasterio.vrt.WarpedVRT(scene, crs="EPSG:3857") as vrt,
    ):
        rasterio.shutil.copy(vrt, tmp_path / "warped.vrt", driver="VRT")
    geopandas.GeoSeries([BOX], crs=26917).to_file(tmp_path / "truth.gpkg")
    geopandas.GeoSeries([shapely.box(-80, 37, -78, 39)], crs=4326).to_file(tmp_path / "aoi.gpkg")
    shutil.copy(red, tmp_path / "red.onnx")
    (home := tmp_path / "home").mkdir()
    before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-c", START + PROGRAMS[program]]
    if strace := shutil.which("strace"):  # It also sees what would go to any other address.
        command = [strace, "-f", "--seccomp-bpf", "-e", "connect,sendto,sendmmsg", *command]
    ours = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_")) and k != "CI"}

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        ours |= {"HOME": home, "PROJ_NETWORK": "ON", "PROJ_NETWORK_ENDPOINT": address}
        run = subprocess.run(
            command, env=ours, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    assert run.returncode == 0, run.stderr
    assert "AF_INET" not in run.stderr
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "found.geojson"}
    found = geopandas.read_file(tmp_path / "found.geojson")
    expected = geopandas.GeoSeries([BOX], crs=32617).to_crs(4326)  # within 2 m of NAD83
    assert found.total_bounds == pytest.approx(expected.total_bounds, abs=2e-5)
