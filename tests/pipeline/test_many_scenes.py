"""Small scenes run side by side, and give what they give one at a time."""

import threading
import warnings
from dataclasses import fields
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import shapely
from rasterio.windows import Window

import rsisod
from rsisod.datasets.holdout import HalfPlane, _HalfScene
from rsisod.pipeline import scenes
from rsisod.scene import open_scene
from rsisod.scene.extra_bands import with_extra_bands
from rsisod.scene.raster import Raster
from tests.fewshot.scenes import write
from tests.inference.helpers import At, Messages, assert_same_objects, blobs, write_scene


@pytest.fixture
def paths(tmp_path):
    """Scenes of one place, which therefore make no mosaic."""
    return [write_scene(tmp_path / f"{n:02}.tif", blobs(60 + 9 * n, 70, seed=n)) for n in range(14)]


@pytest.mark.parametrize("aoi", [None, shapely.Point(500_010, 5_699_990).buffer(1e7)])
def test_the_result_is_each_scenes_own_in_order(monkeypatch, paths, red, aoi):
    monkeypatch.setattr(scenes, "RUN_AHEAD_UP_TO", 130 * 70)
    paths[5].write_bytes(paths[5].read_bytes()[:900])
    with rsisod.Detector(red, window=32) as detector:
        alone = [detector.detect(path) for path in paths if path != paths[5]]
        with pytest.warns(UserWarning, match="05.tif"):
            together = detector.detect(paths, aoi=aoi)
    assert together.attrs["failed"] == ["05.tif"]
    expected = pd.concat(alone, ignore_index=True)
    order = together.sort_values("scene", kind="stable").reset_index(drop=True)
    assert_same_objects(order, expected)


def test_later_scenes_start_before_the_first_has_ended(paths, red):
    started, prepare = threading.Semaphore(0), scenes.SceneQueue._run_ahead

    def spy(*arguments):
        started.release()
        return prepare(*arguments)

    seen = []
    wait = At(0, lambda: seen.extend(started.acquire(timeout=30) for _ in range(2)))
    with mock.patch.object(scenes.SceneQueue, "_run_ahead", spy):
        rsisod.detect(paths, model=red, window=32, reporter=wait)
    assert seen == [True, True]


def test_an_interrupted_run_leaves_no_thread_and_resumes(tmp_path, paths, red):
    def interrupt():
        raise KeyboardInterrupt

    options = {"model": red, "window": 32, "out": tmp_path / "objects.gpkg"}
    with pytest.raises(KeyboardInterrupt):
        rsisod.detect(paths, **options, reporter=At(0.5, interrupt))
    assert not [thread for thread in threading.enumerate() if "rsisod-scene" in thread.name]
    found = rsisod.detect(paths, **options, reporter=(heard := Messages()))
    assert 7 <= sum("with 100% done" in line for line in heard) <= 14
    assert_same_objects(found, rsisod.detect(paths, model=red, window=32))


def test_coarse_passes_use_what_was_read_and_give_the_same_pixels(tmp_path):
    valid = np.random.default_rng(0).random((203, 131)) > 0.05
    path = write_scene(tmp_path / "scene.tif", blobs(203, 131), valid=valid)
    for scale in 4, 16:
        with open_scene(path) as cold, open_scene(path) as warm:
            fresh, kept = cold.coarsened(scale), warm.coarsened(scale)
            whole = Window(0, 0, kept.width, kept.height)
            for box in Window(3, 1, 50, 50), Window(0, 0, 131, 128), Window(0, 128, 131, 75):
                warm.read(box)
            with mock.patch.object(Raster, "read", side_effect=AssertionError):
                found = kept.read(whole)
            for ours, expected in zip(found, fresh.read(whole), strict=True):
                np.testing.assert_array_equal(ours, expected)
            assert found.rgb.max() > 50


def test_what_is_kept_has_every_band_and_nothing_of_the_ground_that_is_held_out(tmp_path):
    path = write(
        tmp_path / "scene.tif", np.full((4, 64, 64), 90, "uint8"), ("red", "green", "blue", "nir")
    )
    with open_scene(path) as scene:
        wide = with_extra_bands(scene, [(0, 255)])
        parts = {field.name: getattr(wide, field.name) for field in fields(wide) if field.init}
        half = _HalfScene(**parts, half=HalfPlane(across=1, down=0, offset=-32))
        coarse = half.coarsened(4)
        half.read(half.region)
        rgb, valid = coarse.read(Window(0, 0, 16, 16))
    assert valid[0].tolist() == [False] * 8 + [True] * 8
    assert rgb[:, 0, -1].tolist() == [90] * 4


def test_a_silence_that_threads_leave_does_not_hide_a_scene_that_failed(paths, red):
    paths[1].write_bytes(paths[1].read_bytes()[:900])
    silence = At(0, lambda: warnings.simplefilter("ignore"))
    with pytest.warns(UserWarning, match="01.tif"):
        rsisod.detect(paths[:2], model=red, window=32, reporter=silence)
