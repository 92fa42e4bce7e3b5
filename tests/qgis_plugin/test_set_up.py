import shutil
import sys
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


def test_without_uv_or_python_set_up_says_what_to_install(qgis, bare, engines):
    unsuitable = bare["PATH"] / "python3"
    unsuitable.symlink_to(shutil.which("false"))
    qgis.reset(**bare)
    [error] = qgis.run("rsisod:setup", {})["errors"]
    assert "needs uv (docs.astral.sh/uv), or Python 3.11 to 3.14" in error
    assert list(engines.iterdir()) == []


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
def test_a_python_without_wheels_is_passed_over(qgis, bare, engines, minor, training, taken):
    python = bare["PATH"] / "python3"
    check = f"import sys, venv, ensurepip; sys.version_info = (3, {minor}, 1); exec(sys.argv[1])"
    python.write_text(f'#!/bin/sh\n[ "$2" = -c ] && "{sys.executable}" -I -c "{check}" "$3"\n')
    python.chmod(0o700)
    qgis.reset(**bare)
    assert (f"with {python}" in qgis.run("rsisod:setup", {"TRAINING": training})["log"]) == taken


def test_a_new_engine_gives_the_command_lines_polygons_and_survives_later_set_ups(
    qgis, profile, engines, bare, folder, sample_tiles
):
    (bare["PATH"] / "python3").symlink_to(Path(sys.executable).resolve())
    machine = {**bare, "PYTHONHOME": folder, "PROJ_DATA": folder}
    # With pip's own cache, which is in the real home.
    qgis.reset(**machine, XDG_CACHE_HOME=Path.home() / ".cache")
    built = qgis.run("rsisod:setup", {})
    assert built["errors"] == []
    assert f"rsisod {__version__} is ready. Devices: cpu." in built["log"]
    working = sorted(engines.iterdir())

    cancelled = qgis.run("rsisod:setup", {}, cancel_on="Building")
    assert cancelled["errors"] == ["Cancelled."]
    qgis.reset(**machine, PIP_NO_INDEX="1")
    [error] = qgis.run("rsisod:setup", {})["errors"]
    assert error.startswith("Set-up failed and changed nothing: No matching distribution")
    assert sorted(engines.iterdir()) == working

    scene = shutil.copy(min(sample_tiles.glob("*.tif")), folder / f"{AWKWARD}.tif")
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
