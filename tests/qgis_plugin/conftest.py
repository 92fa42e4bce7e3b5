import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.onnx_models import red_model
from tests.qgis_plugin.driver import Desktop, Profile, qgis_environment
from tests.qgis_plugin.scenes import AWKWARD, ENGINE, write_scene


@pytest.fixture(scope="session")
def plugin_zip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    script = Path(__file__).parents[2] / "scripts/package_plugin.py"
    subprocess.run([sys.executable, script, "--out", folder], check=True, cwd=folder)
    [path] = folder.iterdir()
    return path


@pytest.fixture(scope="package")
def profile(tmp_path_factory):
    environment = qgis_environment()
    if environment is None:
        pytest.skip("no QGIS: set RSISOD_TEST_QGIS to a conda prefix, or put qgis_process on PATH")
    # QGIS itself cannot start Python in a profile whose path holds a double quote.
    return Profile(tmp_path_factory.mktemp("qgis") / AWKWARD.replace('"', ""), environment)


@pytest.fixture(scope="package")
def desktop(profile, plugin_zip):
    with closing(Desktop(profile)) as running:
        running.install(plugin_zip)
        yield running


@pytest.fixture
def qgis(desktop):
    """QGIS with the plugin, an empty project, and the tests' own rsisod as its engine."""
    desktop.reset(RSISOD_EXECUTABLE=ENGINE)
    return desktop


@pytest.fixture
def screen(qgis):
    """The same, with a map that is drawn and a mouse to work it."""
    if not (shutil.which("xvfb-run") and shutil.which("xdotool")):
        pytest.skip("no mouse: install xvfb and xdotool")
    qgis.arrange()
    return qgis


@pytest.fixture
def tiles(sample_tiles, tmp_path):
    """A copy of the sample tiles, since QGIS writes statistics beside a raster."""
    return shutil.copytree(sample_tiles, tmp_path / "tiles")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / AWKWARD).mkdir()
    return tmp_path / AWKWARD


@pytest.fixture
def job(folder):
    """Parameters of Detect that find the scene's two red rectangles."""
    return {
        "INPUT": write_scene(folder / f"{AWKWARD}.tif"),
        "MODEL": red_model(folder / "red.onnx"),
        "OUTPUT": "TEMPORARY_OUTPUT",
    }
