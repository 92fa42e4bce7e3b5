import os
import signal
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio

import rsisod
from rsisod.models.metadata import Channel, ModelInfo
from tests.inference.helpers import At, assert_same_objects, blobs, windows_seen, write_scene
from tests.onnx_models import red_model

SIGNAL_AT_70_PERCENT = """
import os, sys, time
from rsisod.cli import common, main

def progress(self, stage, done, total):
    if done >= 0.7 * total:
        os.kill(os.getpid(), number)
        time.sleep(60)

number = int(sys.argv.pop(1))
common.LogConsole.progress = progress
main()
"""


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene.tif", blobs(20 * 512, 32))


def interrupt():
    raise KeyboardInterrupt


def stop_at_70_percent(scene, **options):
    with pytest.raises(KeyboardInterrupt):
        rsisod.detect(scene, **options, reporter=At(0.7, interrupt))


def count_windows(scene, **options):
    with windows_seen() as seen:
        found = rsisod.detect(scene, **options)
    return len(seen), found


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_run_goes_on_and_cleans_up(tmp_path, scene, context, name, status):
    folder = tmp_path / "results"
    folder.mkdir()
    outputs = {"out": folder / "objects.gpkg", "saliency": folder / "saliency.tif"}
    arguments = [f"--{key}={value}" for key, value in {"model": context, **outputs}.items()]
    number = str(getattr(signal, name).value)
    killed = subprocess.run(
        [sys.executable, "-c", SIGNAL_AT_70_PERCENT, number, "detect", scene, *arguments],
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert killed.returncode == status
    assert b"Traceback" not in killed.stderr
    assert not any(path.exists() for path in outputs.values())

    calm = {"out": tmp_path / "calm.gpkg", "saliency": tmp_path / "calm.tif"}
    all_windows, _ = count_windows(scene, model=context, **calm)
    windows, _ = count_windows(scene, model=context, **outputs)
    assert windows / all_windows < 0.32  # less if blocks under way were finished too
    assert_same_objects(*(geopandas.read_file(o["out"], layer="objects") for o in (outputs, calm)))
    with rasterio.open(outputs["saliency"]) as resumed, rasterio.open(calm["saliency"]) as whole:
        assert np.array_equal(resumed.read(), whole.read())
    assert sorted(file.name for file in folder.iterdir()) == ["objects.gpkg", "saliency.tif"]


@pytest.mark.parametrize("change", ["scene", "model", "threshold", "overlap", "bands"])
def test_a_change_starts_afresh(tmp_path, scene, change):
    model = red_model(tmp_path / "model.onnx")
    out = tmp_path / "objects.gpkg"
    stop_at_70_percent(scene, model=model, out=out)
    options = {"threshold": {"threshold": 0.6}, "overlap": {"overlap": 4}}.get(change, {})
    if change == "scene":
        write_scene(scene, blobs(20 * 512, 32, seed=1))
    elif change == "model":
        red_model(model, info=ModelInfo(window=64, overlap=16, channels=(Channel(min_area=3),)))
    elif change == "bands":
        options = {"bands": [1]}
    all_windows, expected = count_windows(scene, model=model, **options)
    windows, found = count_windows(scene, model=model, out=out, **options)
    assert windows == all_windows
    assert_same_objects(found, expected)
    assert not list(tmp_path.glob(".*"))


def test_a_damaged_block_is_run_again(tmp_path, scene, context):
    out = tmp_path / "objects.gpkg"
    stop_at_70_percent(scene, model=context, out=out)
    empty, cut, *_ = tmp_path.glob(".rsisod-resume-*/*/*.npz")
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:200])
    found = rsisod.detect(scene, model=context, out=out)
    assert_same_objects(found, rsisod.detect(scene, model=context))


class Messages(rsisod.Reporter):
    def __init__(self):
        self.lines = []

    def message(self, text):
        self.lines.append(text)


def test_resuming_says_so(tmp_path, scene, context):
    options = {"model": context, "out": tmp_path / "objects.gpkg", "overwrite": True}
    stop_at_70_percent(scene, **options)
    rsisod.detect(scene, **options, reporter=(resumed := Messages()))
    [line] = [line for line in resumed.lines if line.startswith("Resuming")]
    assert 70 <= int(line.split()[-2].rstrip("%")) < 100
    rsisod.detect(scene, **options, reporter=(fresh := Messages()))
    assert not any("Resuming" in line for line in fresh.lines)


def test_a_scene_replaced_by_one_of_the_same_size_and_time_starts_afresh(tmp_path, scene, context):
    out, before = tmp_path / "objects.gpkg", scene.stat()
    stop_at_70_percent(scene, model=context, out=out)
    write_scene(scene, blobs(20 * 512, 32, seed=1))
    os.utime(scene, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert scene.stat().st_size == before.st_size
    found = rsisod.detect(scene, model=context, out=out)
    assert_same_objects(found, rsisod.detect(scene, model=context))
