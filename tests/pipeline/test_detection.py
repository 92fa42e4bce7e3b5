import json
import tracemalloc

import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio.features
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

import rsisod
from rsisod.errors import InputError, SceneError
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.scene import Scene
from tests.inference.helpers import (
    EXACT,
    UTM,
    At,
    assert_same_objects,
    blobs,
    block_size,
    windows_seen,
    write_scene,
)
from tests.onnx_models import red_model


def squares(*values):
    """A row of 10 px squares of these reds, 10 px apart."""
    band = np.full((30, 20 * len(values) + 10), 20, np.uint8)
    for index, value in enumerate(values):
        band[10:20, 20 * index + 10 : 20 * index + 20] = value
    return band


def pixel_outlines(geometries, transform):
    def to_pixel(xy):
        pixels = np.column_stack(~transform @ tuple(xy.T))
        np.testing.assert_allclose(pixels, pixels.round(), atol=1e-6)
        return pixels.round() + 0.0

    return sorted(shapely.to_wkt(shapely.normalize(shapely.transform(geometries, to_pixel))))


@given(
    shape=st.tuples(st.integers(20, 130), st.integers(20, 130)),
    block=st.tuples(st.integers(11, 140), st.integers(11, 140)),
    window=st.integers(16, 64),
    overlap=st.integers(0, 12),
    angle=st.floats(0, 360),
    seed=st.integers(0, 99),
)
def test_red_channel_polygons_equal_those_of_the_whole_array(
    tmp_path_factory, red, shape, block, window, overlap, angle, seed
):
    band, transform = blobs(*shape, seed), UTM @ Affine.rotation(angle)
    path = write_scene(tmp_path_factory.mktemp("whole") / "scene.tif", band, transform)
    with block_size(*block):
        found = rsisod.detect(path, model=red, window=window, overlap=overlap, **EXACT)
    mask = band > 127
    traced = rasterio.features.shapes(mask.astype(np.uint8), mask, connectivity=4)
    expected = np.array([shapely.geometry.shape(outline) for outline, _ in traced], object)
    assert found.is_valid.all()
    assert pixel_outlines(found.geometry.values, transform) == pixel_outlines(
        expected, Affine.identity()
    )


@pytest.mark.parametrize("block", [(17, 23), (64, 64), (500, 9)])
def test_block_size_changes_nothing(tmp_path, context, block):
    path = write_scene(tmp_path / "scene.tif", blobs(150, 140))
    whole = rsisod.detect(path, model=context)
    with block_size(*block):
        assert_same_objects(rsisod.detect(path, model=context), whole)


def test_down_a_column_each_window_runs_once_and_each_pixel_is_read_once(
    tmp_path, monkeypatch, context
):
    path = write_scene(tmp_path / "scene.tif", blobs(416, 128))
    reads, read = np.zeros((416, 128), int), Scene.read

    def count(scene, window):
        reads[window.toslices()] += 1
        return read(scene, window)

    monkeypatch.setattr(Scene, "read", count)
    with block_size(128, 10), windows_seen() as seen:
        rsisod.detect(path, model=context)
    assert len(seen) == 17 * 5 + 9 * 3 + 4 * 1
    assert (reads == 1).all()


@pytest.mark.parametrize("shape", [(4000, 250), (250, 4000)])
def test_memory_does_not_grow_with_the_scene(tmp_path, red, shape):
    path = write_scene(tmp_path / "scene.tif", np.full(shape, 200, np.uint8))
    peaks = []
    rsisod.detect(path, model=red)  # imports

    class Watch(rsisod.Reporter):
        def progress(self, stage, done, total):
            if done == 0:
                tracemalloc.reset_peak()
            peaks.append(tracemalloc.get_traced_memory()[1])

    tracemalloc.start()
    try:
        with block_size(250, 50):
            found = rsisod.detect(path, model=red, window=64, reporter=Watch())
    finally:
        tracemalloc.stop()
    assert len(found) == 1
    assert max(peaks) < 3e6  # the probabilities alone are 4e6 bytes


def test_defaults_come_from_the_model_and_options_override_them(tmp_path):
    info = ModelInfo(window=32, overlap=8, channels=(Channel(min_score=0.7, min_area=101),))
    model = red_model(tmp_path / "model.onnx", 32, info=info)
    path = write_scene(tmp_path / "scene.tif", squares(153, 204))
    assert len(rsisod.detect(path, model=model)) == 0
    assert rsisod.detect(path, model=model, min_area=24).score.tolist() == pytest.approx([0.8])
    found = rsisod.detect(path, model=model, min_area=24, min_score=0)
    assert found.score_max.tolist() == pytest.approx([0.6, 0.8])
    assert found.crs == "EPSG:32631"


def test_a_scene_far_coarser_than_the_model_is_refused_unless_asked_for(tmp_path):
    info = ModelInfo(window=32, overlap=8, resolution=0.05)
    model = red_model(tmp_path / "model.onnx", 32, info=info)
    scene = write_scene(tmp_path / "scene.tif", blobs(40, 40))
    with pytest.raises(InputError, match=r"over the limit of 8 times the 0\.05 m"):
        rsisod.detect(scene, model=model)
    assert len(rsisod.detect(scene, model=model, resolution=0.5)) > 0


def test_a_models_resolution_is_used_where_the_scene_has_one(tmp_path):
    info = ModelInfo(window=32, overlap=8, resolution=1.0)
    model = red_model(tmp_path / "model.onnx", 32, info=info)

    def width_seen(path, **options):
        saliency = tmp_path / "saliency.tif"
        rsisod.detect(path, model=model, saliency=saliency, overwrite=True, **options)
        with rasterio.open(saliency) as raster:
            return raster.width

    mapped = write_scene(tmp_path / "mapped.tif", blobs(40, 40))
    assert width_seen(mapped) == 20
    assert width_seen(mapped, resolution=2) == 10
    assert width_seen(write_scene(tmp_path / "plain.tif", blobs(40, 40), crs=None)) == 40


def test_an_aoi_runs_only_its_windows_and_keeps_their_values(tmp_path, context):
    path = write_scene(tmp_path / "scene.tif", blobs(400, 400))
    corners = [shapely.box(*UTM @ (n, n + 20), *UTM @ (n + 20, n)) for n in (0, 380)]
    geopandas.GeoSeries(corners, crs="EPSG:32631").to_file(tmp_path / "aoi.gpkg")
    rsisod.detect(path, model=context, saliency=tmp_path / "whole.tif")
    with block_size(500, 30), windows_seen() as seen:
        rsisod.detect(path, model=context, aoi=tmp_path / "aoi.gpkg", saliency=tmp_path / "aoi.tif")
    assert len(seen) <= 3 + 3 * 4
    with rasterio.open(tmp_path / "whole.tif") as whole, rasterio.open(tmp_path / "aoi.tif") as cut:
        inside = cut.read(1, masked=True)
        assert inside.count() == 2 * 20 * 20
        assert np.array_equal(inside.compressed(), whole.read(1)[~inside.mask])


def test_vectorize_repeats_detect_and_takes_another_threshold(tmp_path, context):
    path, saliency = write_scene(tmp_path / "scene.tif", blobs(600, 90)), tmp_path / "saliency.tif"
    found = rsisod.detect(path, model=context, saliency=saliency, min_score=0.55)
    assert_same_objects(rsisod.vectorize(saliency), found)
    higher = rsisod.detect(path, model=context, threshold=0.53, min_score=0.55)
    assert_same_objects(rsisod.vectorize(saliency, threshold=0.53), higher)


def test_the_layer_records_the_run_but_no_folder(tmp_path, context):
    out = tmp_path / "objects.gpkg"
    rsisod.detect(write_scene(tmp_path / "scene.tif", blobs(50, 50)), model=context, out=out)
    metadata = pyogrio.read_info(out, "objects")["layer_metadata"]
    assert (metadata["model"], metadata["rsisod_version"]) == ("context.onnx", rsisod.__version__)
    assert json.loads(metadata["options"])["scales"] == [1, 2, 4]
    assert str(context.parent) not in json.dumps(metadata)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["objects.gpkg", "scene.tif"]


class TestSeveralScenes:
    @pytest.fixture
    def scenes(self, tmp_path):
        return [
            write_scene(tmp_path / "a.tif", squares(200)),
            write_scene(tmp_path / "b.tif", squares(200, 200), crs="EPSG:32632"),
        ]

    def test_share_a_layer_in_the_first_crs(self, tmp_path, red, scenes):
        found = rsisod.detect(scenes, model=red, out=tmp_path / "all.gpkg")
        written = geopandas.read_file(tmp_path / "all.gpkg", layer="objects")
        assert found.scene.tolist() == written.scene.tolist() == ["a.tif", "b.tif", "b.tif"]
        assert found.crs == written.crs == "EPSG:32631"
        assert written.to_crs("EPSG:32632").centroid.x[1] == pytest.approx(500_007.5)

    def test_one_that_breaks_halfway_leaves_no_object(self, monkeypatch, tmp_path, red, scenes):
        monkeypatch.setattr(
            "rsisod.pipeline.scenes.RUN_AHEAD_UP_TO", 0
        )  # or it would be done by then
        cut = write_scene(tmp_path / "cut.tif", blobs(20 * 512, 64), crs="EPSG:32633")
        breaks = At(0.34, lambda: cut.write_bytes(cut.read_bytes()[:400_000]))
        first, last = scenes
        with pytest.warns(UserWarning, match="cut.tif"):
            found = rsisod.detect(
                [first, cut, last], model=red, window=64, out=tmp_path / "all.gpkg", reporter=breaks
            )
        assert found.attrs["failed"] == ["cut.tif"]
        written = geopandas.read_file(tmp_path / "all.gpkg", layer="objects")
        assert written.scene.tolist() == ["a.tif", "b.tif", "b.tif"]
        assert written.crs == found.crs == "EPSG:32631"

    def test_one_without_a_crs_is_left_out(self, tmp_path, red, scenes):
        plain = write_scene(tmp_path / "plain.tif", squares(200), crs=None)
        with pytest.warns(UserWarning, match="plain.tif.* CRS"):
            assert len(rsisod.detect([*scenes, plain], model=red)) == 3

    def test_one_with_no_place_in_the_first_crs_is_left_out(self, tmp_path, red, scenes):
        equator = Affine(0.5, 0, 500_000, 0, -0.5, 1000)
        far = write_scene(tmp_path / "far.tif", squares(200), equator, "EPSG:32646")
        with pytest.warns(UserWarning, match="far.tif cannot be placed"):
            found = rsisod.detect([scenes[0], far], model=red, out=tmp_path / "all.gpkg")
        assert (found.scene.tolist(), found.attrs["failed"]) == (["a.tif"], ["far.tif"])

    def test_none_readable_writes_nothing(self, tmp_path, red):
        for name in "ab":
            (tmp_path / f"{name}.tif").write_text("not a raster")
        with pytest.raises(SceneError, match="none of the 2 scenes"):
            rsisod.detect(tmp_path, model=red, out=tmp_path / "all.gpkg")
        assert sorted(file.name for file in tmp_path.iterdir()) == ["a.tif", "b.tif"]

    def test_one_off_the_aoi_is_no_failure(self, tmp_path, red, scenes):
        aoi = tmp_path / "aoi.gpkg"
        ground = shapely.box(*UTM @ (0, 30), *UTM @ (50, 0))
        geopandas.GeoSeries([ground], crs="EPSG:32632").to_file(aoi)
        found = rsisod.detect(scenes, model=red, aoi=aoi)
        assert (found.scene.tolist(), found.attrs["failed"]) == (["b.tif", "b.tif"], [])

    def test_have_no_single_preview(self, tmp_path, red, scenes):
        with pytest.raises(InputError, match="--preview shows one scene"):
            rsisod.detect(scenes, model=red, preview=tmp_path / "preview.png")
