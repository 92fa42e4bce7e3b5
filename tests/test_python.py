"""The calls as a notebook makes them: scenes and geometry from memory, and the progress bar."""

import io
import subprocess
import sys
from types import SimpleNamespace

import geopandas
import numpy as np
import pystac
import pytest
import rasterio
import rioxarray
import shapely
from PIL import Image

import rsisod
from rsisod import progress
from rsisod.datasets.scene_labels import open_labelled
from tests.inference.helpers import EXACT, UTM, At, assert_same_objects, blobs, write_scene


def each_kind(path):
    """Yield a file as each kind of object, with the keywords that place it."""
    with rasterio.open(path) as dataset:
        values, place = dataset.read(), {"transform": dataset.transform, "crs": dataset.crs}
        yield dataset, {}
    yield values, place
    yield np.ma.masked_array(values.transpose(1, 2, 0)), place
    yield Image.fromarray(values[:3].transpose(1, 2, 0)), place
    yield rioxarray.open_rasterio(path), {}
    yield rioxarray.open_rasterio(path, masked=True, chunks=200), {}
    item = pystac.Item("item", None, None, pystac.utils.now_in_utc(), {})
    item.add_asset("image", pystac.Asset(str(path)))
    yield item, {}


def assert_each_kind_agrees(detector, path):
    expected = detector.detect(path).drop(columns="scene")
    for scene, place in each_kind(path):
        assert_same_objects(detector.detect(scene, **place).drop(columns="scene"), expected)


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene.tif", blobs(90, 120))


def test_each_kind_of_scene_gives_the_files_objects(scene, context):
    assert_each_kind_agrees(rsisod.Detector(context), scene)


@pytest.mark.slow
def test_the_pond_from_each_kind_of_scene(real_rasters):
    assert_each_kind_agrees(rsisod.Detector(), real_rasters / "scenes/naip_virginia_pond.tif")


def test_probabilities_of_an_array(red):
    values = blobs(40, 50)
    place = {"transform": UTM, "crs": 32631, "aoi": (500_005, 5_699_985, 500_015, 5_699_995)}
    prediction = rsisod.Detector(red).predict(values, **place)
    np.testing.assert_allclose(prediction.probability[0], values[10:30, 10:30] / 255, atol=1e-6)
    assert (prediction.transform @ (0, 0), prediction.crs) == ((500_005, 5_699_995), "EPSG:32631")


def test_an_array_that_changed_is_not_resumed(tmp_path, red):
    def interrupt():
        raise KeyboardInterrupt

    values, options = blobs(20 * 512, 300), {"model": red, "out": tmp_path / "a.gpkg", **EXACT}
    values[values > 127] = 127
    with pytest.raises(KeyboardInterrupt):
        rsisod.detect(values, **options, reporter=At(0.7, interrupt))
    values[5, 5] = 255
    assert rsisod.detect(values, **options).geometry.bounds.values.tolist() == [[5, 5, 6, 6]]
    assert list(tmp_path.iterdir()) == [options["out"]]


def test_an_output_cannot_replace_the_file_behind_a_data_array(scene, red):
    with pytest.raises(rsisod.InputError, match="input"):
        rsisod.detect(rioxarray.open_rasterio(scene), model=red, saliency=scene, overwrite=True)


def test_truth_and_labels_from_memory(scene):
    boxes = [shapely.box(x, 5_699_970, x + 8, 5_699_980) for x in (500_005, 500_025, 500_045)]
    found = geopandas.GeoDataFrame({"class": ["a", "a", "b"]}, geometry=boxes, crs=32631)
    assert rsisod.evaluate(objects=found, truth=found.to_crs(4326))["f1"] == 1
    assert rsisod.evaluate(objects=found, truth=boxes[:1])["precision"] == pytest.approx(1 / 3)
    near = boxes[0].buffer(2).bounds
    assert rsisod.evaluate(objects=found, truth=found.geometry[:1], aoi=near)["precision"] == 1
    with pytest.raises(rsisod.InputError, match="truth= has no CRS"):
        rsisod.evaluate(objects=found, truth=geopandas.GeoSeries(boxes))

    images = [rioxarray.open_rasterio(scene)]
    (labelled,) = open_labelled(images, found.to_crs(4326), class_field="auto")
    assert labelled.classes == ("a", "b")
    np.testing.assert_allclose(shapely.area(labelled.objects), 320, rtol=1e-6)


def test_a_program_may_send_stderr_to_a_log(monkeypatch, scene, red):
    expected = len(rsisod.detect(scene, model=red))
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=len, flush=int))
    assert len(rsisod.detect(scene, model=red)) == expected > 0


def test_dir_lists_the_api():
    assert {"Detector", "detect", "evaluate", "models", "plot", "train", "vectorize"} <= set(
        dir(rsisod)
    )
    assert all(hasattr(rsisod, name) for name in dir(rsisod))
    assert not {"os", "lazy_attributes", "TYPE_CHECKING"} & set(dir(rsisod))


def test_an_array_needs_none_of_the_optional_packages(red):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['xarray', 'pystac', 'dask', 'matplotlib']))\n"
        "import numpy, rsisod\n"
        "print(len(rsisod.detect(numpy.eye(40, dtype=bool), model=sys.argv[1], min_area=0)))\n"
        "rsisod.plot(None)"
    )
    done = subprocess.run([sys.executable, "-c", script, red], capture_output=True, text=True)
    assert done.stdout == "40\n"
    assert "rsisod.plot needs the [plot] extra" in done.stderr


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "keywords", "variable", "shown"),
    [
        (Terminal, 0, {}, "", True),
        (Terminal, 3600, {}, "", False),
        (Terminal, 0, {"reporter": rsisod.Reporter()}, "", False),
        (Terminal, 0, {}, "0", False),
        (io.StringIO, 0, {}, "", False),
    ],
)
def test_a_long_run_shows_a_bar_in_a_terminal(
    monkeypatch, red, stream, delay, keywords, variable, shown
):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys, "stderr", stderr := stream())
    monkeypatch.setenv("RSISOD_PROGRESS", variable)
    monkeypatch.setenv("TERM", "xterm")
    detector = rsisod.Detector(red)
    detector.detect(blobs(5000, 20), **keywords)
    detector.predict(blobs(5000, 20), **keywords)
    assert [stage in stderr.getvalue() for stage in ("Detecting", "Predicting")] == [shown] * 2
    assert sys.stderr is stderr
