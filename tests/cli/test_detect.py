import json
import os
import subprocess
import sys

import geopandas
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import rsisod
from rsisod.cli import app, common
from rsisod.inference import devices
from tests.inference.helpers import windows_seen, write_scene
from tests.onnx_models import red_model

DETECT = "detect scene.tif --model red.onnx --out objects.gpkg"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with a model, and a scene of two blocks and two objects."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(devices, "installed_gpu", lambda: None)
    band = np.full((1024, 60), 20, np.uint8)
    band[10:20, 10:30], band[500:520, 10:20] = 153, 204
    write_scene("scene.tif", band)
    red_model("red.onnx")
    (tmp_path / "junk.tif").write_text("not a raster")
    (tmp_path / "junk.onnx").write_text("not a model")
    return tmp_path


def run(line):
    return CliRunner().invoke(app, line.split())


def events(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_detect_says_how_it_read_and_what_it_wrote():
    result = run(f"{DETECT} --preview preview.png")
    assert (result.exit_code, result.stdout) == (0, "2 objects in objects.gpkg\n")
    device, model, reading = result.stderr.splitlines()
    assert model.endswith("read as probabilities in 1 channel")
    assert device.startswith("Running on the CPU")
    assert reading.startswith("scene.tif: 60 × 1024 px")
    assert geopandas.read_file("objects.gpkg", layer="objects").area.tolist() == [50, 50]
    assert Image.open("preview.png").format == "PNG"


def test_json_is_progress_then_one_result():
    result = run(f"{DETECT} --json --layer ships --saliency saliency.tif")
    *before, last = events(result)
    assert [e["done"] / e["total"] for e in before if e["event"] == "progress"] == [0, 0.5, 1]
    assert last == {
        "event": "result",
        "count": 2,
        "out": "objects.gpkg",
        "layer": "ships",
        "saliency": "saliency.tif",
        "preview": None,
        "failed": [],
        "classes": {"other": 2},
        "weaker": 0,
        "colours": {"other": "#ffe600"},
    }
    assert result.stderr == ""
    (again,) = events(run("vectorize saliency.tif --out high.fgb --threshold 0.7 --json --quiet"))
    assert again["count"] == len(geopandas.read_file("high.fgb")) == 1


def test_no_objects_is_a_success_with_an_empty_layer():
    result = run(f"{DETECT} --threshold 0.9 --quiet")
    assert (result.exit_code, result.output) == (0, "")
    empty = geopandas.read_file("objects.gpkg", layer="objects")
    assert (len(empty), empty.crs) == (0, "EPSG:32631")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (DETECT.replace("scene.tif", "gone.tif"), "gone.tif does not exist"),
        (DETECT.replace("scene.tif", "junk.tif"), "junk.tif cannot be opened"),
        (f"{DETECT} --model gone.onnx", "gone.onnx does not exist"),
        (f"{DETECT} --model junk.onnx", "junk.onnx is not a usable ONNX model"),
        (f"{DETECT} --model fipgnet", "rsisod train --dataset eorssd --model fipgnet"),
        (f"{DETECT} --out objects.txt", ".gpkg"),
        (f"{DETECT} --out scene.tif/objects.gpkg", "scene.tif"),
        (f"{DETECT} --saliency scene.tif --overwrite", "input"),
        (f"{DETECT} --saliency junk.tif", "--overwrite"),
        (f"{DETECT} --preview preview.doc", "preview.doc"),
        (f"{DETECT} --aoi gone.geojson", "gone.geojson"),
        (f"{DETECT} --device cuda", "--device cuda"),
        (f"{DETECT} --device tpu", "auto, cpu, cuda, mps"),
        (f"{DETECT} --threshold 50", "--threshold"),
        (f"{DETECT} --scales 0,1", "--scales"),
        (f"{DETECT} --scales 1.5", "--scales"),
        (f"{DETECT} --overlap 64", "--overlap must be between 0 and 48"),
        (f"{DETECT} --window 128", "only takes 64 px"),
        (f"{DETECT} --bands 4,3,2", "band"),
        (f"{DETECT} --value-range 5", "--value-range"),
        ("vectorize scene.tif --out objects.gpkg", "scene.tif"),
        ("info junk.tif", "junk.tif cannot be opened"),
    ],
)
def test_bad_input_is_one_line_and_status_2_before_any_inference(folder, line, cause):
    before = set(folder.iterdir())
    with windows_seen() as seen:
        result = run(line)
    (message,) = result.stderr.splitlines()
    assert message.startswith("error: ")
    assert cause in message
    assert (result.exit_code, result.stdout, seen) == (2, "", [])
    assert set(folder.iterdir()) == before


def test_an_existing_layer_needs_overwrite():
    run(DETECT)
    assert run(f"{DETECT} --threshold 0.7").exit_code == 2
    assert len(geopandas.read_file("objects.gpkg", layer="objects")) == 2
    assert run(f"{DETECT} --threshold 0.7 --overwrite").stdout == "1 object in objects.gpkg\n"


def test_one_bad_scene_is_reported_and_the_rest_are_done():
    result = run(DETECT.replace("scene.tif", "junk.tif scene.tif") + " --json")
    assert result.exit_code == 2
    assert result.stderr.startswith("error: junk.tif cannot be opened")
    assert events(result)[-1]["failed"] == ["junk.tif"]
    assert len(geopandas.read_file("objects.gpkg", layer="objects")) == 2


@pytest.mark.parametrize("verbose", ["", "--verbose"])
def test_any_other_failure_is_status_1(monkeypatch, verbose):
    monkeypatch.setattr("rsisod.vector.vectorizer.trace", lambda *_: 1 / 0)
    result = run(f"{DETECT} {verbose}")
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("error: ZeroDivisionError")
    assert ("Traceback" in result.stderr) == bool(verbose)


def test_info():
    (facts,) = events(run("info --json"))
    assert (facts["version"], facts["devices"]) == (rsisod.__version__, ["cpu"])
    assert {"name": "alnet-r", "bundled": False} in facts["models"]
    assert "alnet-lite finds other. It learned from:\n  eorssd (terms: none" in run("info").stdout
    (scene,) = events(run("info scene.tif --json --bands 3,2,1 --resolution 1"))
    assert (scene["width"], scene["bands"]) == (30, [3, 2, 1])
    assert run("info scene.tif").stdout in run(DETECT).stderr


def test_info_reports_a_bad_scene_and_describes_the_rest():
    result = run("info .")
    assert result.exit_code == 2
    assert result.stdout == run("info scene.tif").stdout
    assert result.stderr.startswith("error: junk.tif cannot be opened")


def test_a_log_gets_the_time_left(monkeypatch, capsys):
    console = common.LogConsole()
    for now, done in [(100, 2), (110, 3), (160, 4)]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        console.progress("Detecting", done, 10)
    assert capsys.readouterr().err == "Detecting 40%, 0:03:00 left\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "rsisod", *DETECT.split()]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = os.read(screen, 2**16).decode(errors="replace")
    os.close(terminal)
    os.close(screen)
    assert all(part in shown for part in ("Detecting", "100%", "left"))


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "rasterio", "onnxruntime", "torch"}),
        (f"{DETECT} --device cpu", {"torch", "scipy", "onnx", "distributed"}),
    ],
)
def test_commands_import_only_what_they_need(line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "rsisod", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted
