import hashlib
import io
import os
import runpy
import shutil
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rsisod import __version__
from tests.qgis_plugin.scenes import (
    AWKWARD,
    BRIGHT,
    DIM,
    ENGINE,
    command_line,
    found,
    outlines,
    read_objects,
)

pytestmark = pytest.mark.slow  # QGIS takes that long to start.

SYSTEMS = runpy.run_path(Path(__file__).parents[2] / "qgis_plugin/systems.py")
UV_VERSION = SYSTEMS["UV_VERSION"]


@pytest.fixture
def engines(profile):
    """The profile's folder for private engines, which the test leaves empty again."""
    yield profile.folder / "rsisod"
    shutil.rmtree(profile.folder / "rsisod", ignore_errors=True)


@pytest.fixture
def bare(tmp_path):
    """The variables of a machine on which no program is found."""
    (tmp_path / "bin").mkdir()
    return {"PATH": tmp_path / "bin", "HOME": tmp_path}


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(tmp_path):
    """A package index on loopback. Its uv notes its calls, and lends the tests' own Python."""
    mkdir, chmod = shutil.which("mkdir"), shutil.which("chmod")
    uv = f"""#!/bin/sh
        echo "$UV_PYTHON_INSTALL_DIR $UV_PYTHON_PREFERENCE $UV_DEFAULT_INDEX $*" >> {tmp_path}/calls
        [ "$1" = venv ] || exit 0
        {mkdir} "$5/bin"
        printf '#!/bin/sh\\nexec {sys.executable} "$@"' > "$5/bin/python"
        {chmod} u+x "$5/bin/python"
    """
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr(f"uv-{UV_VERSION}.data/scripts/uv", uv)
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        tag, _ = SYSTEMS["UV_WHEELS"]["linux", os.uname().machine]
        server.name = name = f"uv-{UV_VERSION}-py3-none-{tag}.whl"
        server.sha256 = f"sha256:{hashlib.sha256(wheel.getvalue()).hexdigest()}"
        link = f'<a href="../../files/{name}#sha256=0">{name}</a>'
        server.files = {"/simple/uv/": link.encode(), f"/files/{name}": wheel.getvalue()}
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/simple", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_missing_engine_names_the_remedy_and_the_button_offers_it(qgis, job, bare):
    qgis.reset(**bare)
    [error] = qgis.run("rsisod:detect", job)["errors"]
    assert error.startswith("The rsisod engine was not found: run Raster > rsisod > Set up engine")
    assert qgis.press_button()["algorithm"] == "rsisod:setup"


def test_engine_is_found_on_path(qgis, job):
    qgis.reset(PATH=ENGINE.parent)
    assert found(qgis.run("rsisod:detect", job)) == outlines([BRIGHT, DIM])


def test_the_setting_comes_before_the_variable_and_takes_only_an_engine(qgis, job, tmp_path):
    qgis.reset(RSISOD_EXECUTABLE=tmp_path / "gone")
    [error] = qgis.run("rsisod:detect", job)["errors"]
    assert error.startswith(f"Cannot start {tmp_path / 'gone'}")

    assert qgis.run("rsisod:setup", {"EXECUTABLE": ENGINE})["ok"]
    [error] = qgis.run("rsisod:setup", {"EXECUTABLE": shutil.which("true")})["errors"]
    assert error.endswith("it is not the rsisod program.")
    assert found(qgis.run("rsisod:detect", job)) == outlines([BRIGHT, DIM])


def test_without_uv_or_python_uv_is_fetched_and_keeps_to_the_profile(qgis, bare, engines, index):
    qgis.reset(**bare, PIP_INDEX_URL=index.url)
    outcome = qgis.set_up_on("linux", uv_sha256=index.sha256)
    assert outcome["errors"] == []
    assert index.requests == ["/simple/uv/", f"/files/{index.name}"]
    create, install = (bare["HOME"] / "calls").read_text().splitlines()
    assert create.startswith(f"{engines / 'python'} only-managed {index.url} venv ")
    assert "pip install" in install
    assert f"rsisod {__version__} is ready" in outcome["log"]
    assert sorted(path.name[:7] for path in engines.iterdir()) == ["current", "engine-"]


@pytest.mark.parametrize(
    ("platform", "path", "cause"),
    [
        ("linux", "", "The download of uv has the wrong SHA-256, so it was not run"),
        ("linux", "/gone", "Cannot download uv from 127.0.0.1 (status 404)"),
        ("win32", "", f"127.0.0.1 does not list uv-{UV_VERSION}-py3-none-win_amd64.whl"),
        ("haiku", "", "The plugin knows no uv for haiku"),
    ],
)
def test_a_uv_that_cannot_be_had_or_trusted_is_never_run(
    qgis, bare, engines, index, platform, path, cause
):
    qgis.reset(**bare, PIP_INDEX_URL=index.url + path)
    [error] = qgis.set_up_on(platform)["errors"]
    assert error.startswith(f"Set-up failed and changed nothing: {cause}")
    assert "install uv (docs.astral.sh/uv) or Python 3.12" in error
    assert not (bare["HOME"] / "calls").exists()
    assert list(engines.iterdir()) == []


def test_a_python_that_fails_outside_qgis_gives_way_to_uv(qgis, bare, engines, index):
    python = bare["PATH"] / "python3"
    python.write_text("#!/bin/sh\n")  # It passes the version check, and builds nothing.
    python.chmod(0o700)
    qgis.reset(**bare, PIP_INDEX_URL=index.url)
    outcome = qgis.set_up_on("linux", uv_sha256=index.sha256)
    assert f"{python} cannot run the engine." in outcome["log"]
    assert outcome["errors"] == []


def test_the_tick_box_adds_training_and_on_windows_the_cuda_build(qgis, profile):
    [wheel] = profile.folder.glob("python/plugins/*/*.whl")
    base, training = [f"rsisod @ {wheel.as_uri()}"], [f"rsisod[train] @ {wheel.as_uri()}"]
    cuda = ["--index-url", "https://download.pytorch.org/whl/cu130", "torch", "torchvision"]
    assert qgis.requirements(False, "win32") == [base]
    assert qgis.requirements(True, "linux") == [training]
    assert qgis.requirements(True, "win32") == [cuda, training]


@pytest.mark.parametrize(
    ("platform", "training", "versions"),
    [("linux", False, "<3.15"), ("win32", True, "<3.14"), ("darwin", False, "<3.13")],
)
def test_uv_is_asked_for_a_python_that_has_wheels_and_for_wheels_only(
    qgis, bare, engines, platform, training, versions
):
    uv, calls = bare["PATH"] / "uv", bare["HOME"] / "calls"
    uv.write_text(f'#!/bin/sh\necho "$@" >> "{calls}"\n')
    uv.chmod(0o700)
    qgis.reset(**bare)
    outcome = qgis.set_up_on(platform, training)
    create, *installs = calls.read_text().splitlines()
    assert f"--python >=3.11,{versions} " in create
    assert ["--only-binary :all:" in line for line in installs] == [True] * (1 + training)
    assert ("macOS 13" in outcome["log"]) == (platform == "darwin")


@pytest.mark.parametrize(
    ("minor", "training", "taken"),
    [(10, False, False), (14, False, True), (14, True, False), (15, False, False)],
)
def test_a_python_without_wheels_is_passed_over(qgis, bare, engines, index, minor, training, taken):
    python = bare["PATH"] / "python3"
    check = f"import sys; sys.version_info = (3, {minor}, 1); exec(sys.argv[1])"
    python.write_text(f'#!/bin/sh\n[ "$2" = -c ] && "{sys.executable}" -I -c "{check}" "$3"\n')
    python.chmod(0o700)
    qgis.reset(**bare, PIP_INDEX_URL=index.url)
    assert (f"with {python}" in qgis.set_up_on("linux", training)["log"]) == taken


def test_an_engine_on_qgis_own_python_gives_the_command_lines_polygons_and_survives_later_set_ups(
    qgis, profile, engines, bare, folder, sample_tiles
):
    machine = {**bare, "PYTHONHOME": folder, "PROJ_DATA": folder}
    # With pip's own cache, which is in the real home.
    qgis.reset(**machine, XDG_CACHE_HOME=Path.home() / ".cache")
    built = qgis.run("rsisod:setup", {})
    assert built["errors"] == []
    assert f"rsisod {__version__} is ready. Devices: cpu." in built["log"]
    assert "Downloading uv" not in built["log"]
    working = sorted(engines.iterdir())

    cancelled = qgis.run("rsisod:setup", {}, cancel_on="Building")
    assert cancelled["errors"] == ["Cancelled."]
    qgis.reset(**machine, PIP_NO_INDEX="1")
    [error] = qgis.run("rsisod:setup", {})["errors"]
    assert error.startswith("Set-up failed and changed nothing: No matching distribution")
    assert sorted(engines.iterdir()) == working

    # A lossless tile: another Python may get a rasterio that decodes JPEG differently.
    scene = shutil.copy(sample_tiles / "rotterdam_tanks.tif", folder / f"{AWKWARD}.tif")
    ours, expected = folder / f"{AWKWARD}.gpkg", folder / "expected.gpkg"
    run = profile.process("run", "rsisod:detect", "--", f"INPUT={scene}", f"OUTPUT={ours}")
    assert run.returncode == 0, run.stderr
    command_line("detect", scene, "--out", expected)
    assert outlines(read_objects(ours).geometry) == outlines(read_objects(expected).geometry) != []

    labels = qgis.add_memory_layer([BRIGHT.wkt], "EPSG:32633")
    training = {"INPUT": scene, "LABELS": labels, "OUTPUT": "TEMPORARY_OUTPUT"}
    refused = qgis.run("rsisod:train", training)
    assert refused["errors"][0].endswith('tick "GPU and training support".')
    assert "set it up again" not in refused["log"]


def test_an_engine_from_another_version_of_the_plugin_is_pointed_out(qgis, engines, job):
    python = engines / "engine-0.0.1-old/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o700)
    (engines / "current.txt").write_text("engine-0.0.1-old")
    qgis.reset()
    outcome = qgis.run("rsisod:detect", job)
    assert found(outcome) == outlines([BRIGHT, DIM])
    assert "from another version of the plugin: set it up again" in outcome["log"]


def test_an_engine_whose_python_went_with_an_old_qgis_is_set_up_again(qgis, engines, bare):
    python = engines / "engine-0.0.1-old/bin/python"
    python.parent.mkdir(parents=True)
    python.touch()
    (python.parents[1] / "pyvenv.cfg").write_text(f"home = {bare['HOME'] / 'QGIS 3.40'}\n")
    (engines / "current.txt").write_text("engine-0.0.1-old")
    qgis.reset(**bare)
    assert qgis.press_button()["algorithm"] == "rsisod:setup"
