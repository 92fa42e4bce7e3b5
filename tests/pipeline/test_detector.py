"""The Detector, with a model whose three classes are a pixel's red, green and blue."""

import json
import threading
from unittest import mock

import geopandas
import numpy as np
import onnxruntime
import pytest
import rasterio
import shapely
from onnx import helper
from PIL import Image
from typer.testing import CliRunner

import rsisod
from rsisod.channels import Channel
from rsisod.cli import app
from rsisod.errors import InputError
from rsisod.models.metadata import Input, ModelInfo
from rsisod.output.style import COLOURS
from rsisod.scene import open_scene
from tests.inference.helpers import UTM, At, assert_same_objects, block_size, windows_seen
from tests.onnx_models import FIRST, colours_model, save_model

CHANNELS = (
    Channel("ship", "object", min_score=0.7),
    Channel("water", "region"),
    Channel("contact", "contact"),
)


def write_rgb(path, rgb, crs="EPSG:32631", transform=UTM, **profile):
    count, height, width = rgb.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, rgb.dtype, **profile
    ) as out:
        out.write(rgb)
    return path


def harbour():
    """Three boats side by side, a faint one and a lake."""
    rgb = np.full((3, 301, 203), 10, np.uint8)
    rgb[0, 20:40, 10:70] = 230
    rgb[2, 20:40, 28:32] = rgb[2, 20:40, 48:52] = 200
    rgb[0, 60:70, 10:20] = 150
    rgb[1, 120:280, 40:180] = 240
    return rgb


@pytest.fixture
def scene(tmp_path):
    return write_rgb(tmp_path / "harbour.tif", harbour())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("colours") / "model.onnx"
    return colours_model(path, CHANNELS, scales=(1, 4), fusion="objects")


def test_the_model_is_loaded_once_and_its_threads_end_with_it(scene, model):
    before = threading.active_count()
    spy = mock.patch.object(onnxruntime, "InferenceSession", wraps=onnxruntime.InferenceSession)
    with spy as sessions, rsisod.Detector(model, device="cpu") as detector:
        loading = sessions.call_count
        first, ships = detector.detect(scene), detector.detect(scene, classes="ship")
        assert_same_objects(detector.detect(scene), first)
    assert sessions.call_count == loading > 0
    assert first["class"].tolist() == ["ship"] * 3 + ["water"]
    assert first.area.tolist() == [100, 100, 100, 5600]
    assert_same_objects(ships, first[:3])
    assert threading.active_count() <= before
    with pytest.raises(InputError, match="closed"):
        detector.detect(scene)


def test_predict_gives_the_channels_on_the_map(tmp_path, scene, model):
    aoi = tmp_path / "aoi.gpkg"
    geopandas.GeoSeries([shapely.box(*UTM @ (8, 48), *UTM @ (80, 12))], crs=32631).to_file(aoi)
    prediction = rsisod.Detector(model).predict(scene, aoi=aoi, scales=[1])
    assert (prediction.names, prediction.crs) == (("ship", "water", "contact"), "EPSG:32631")
    assert prediction.transform @ (0, 0) == UTM @ (8, 12)
    np.testing.assert_allclose(prediction.probability, harbour()[:, 12:48, 8:80] / 255, atol=2e-3)


def test_blocks_resuming_and_vectorize_give_the_same_objects(tmp_path, scene, model):
    def interrupt():
        raise KeyboardInterrupt

    detector = rsisod.Detector(model)
    calm = detector.detect(scene)
    outputs = {"out": tmp_path / "objects.gpkg", "saliency": tmp_path / "saliency.tif"}
    with block_size(30, 25):
        with windows_seen() as whole:
            assert_same_objects(detector.detect(scene), calm)
        with pytest.raises(KeyboardInterrupt):
            detector.detect(scene, **outputs, reporter=At(0.6, interrupt))
        with windows_seen() as rest:
            assert_same_objects(detector.detect(scene, **outputs), calm)
    assert len(rest) < 0.6 * len(whole)
    assert_same_objects(rsisod.vectorize(outputs["saliency"]), calm)
    weaker = {"min_score": 0, "classes": ["ship"]}
    assert_same_objects(
        rsisod.vectorize(outputs["saliency"], **weaker), detector.detect(scene, **weaker)
    )
    with rasterio.open(outputs["saliency"]) as raster:
        assert raster.descriptions[:2] + raster.descriptions[-1:] == (
            "any object",
            "ship",
            "contact at scale 4",
        )
        assert raster.read(1)[[30, 200, 100], 100 - 40] * 255 == pytest.approx(
            [230, 240, 10], abs=0.5
        )
    write_rgb(first := tmp_path / "first.tif", np.zeros((1, 9, 9), "f4"))
    with rasterio.open(first, "r+") as cut, rasterio.open(outputs["saliency"]) as raster:
        cut.update_tags(**raster.tags())
    with pytest.raises(InputError, match="1 of the 7 bands"):
        rsisod.vectorize(first)


def test_a_coarse_pass_stays_inside_the_scene_and_the_aoi(tmp_path, model):
    scene = write_rgb(tmp_path / "lake.tif", np.uint8([10, 240, 10])[:, None, None] + 0 * harbour())
    (lake,) = rsisod.detect(scene, model=model, scales=[4], classes=["water"]).geometry
    assert lake.area == 301 * 203 / 4
    ground = shapely.Point(UTM @ (100, 100)).buffer(30)
    geopandas.GeoSeries([ground], crs=32631).to_file(aoi := tmp_path / "aoi.gpkg")
    (part,) = rsisod.detect(scene, model=model, scales=[4], aoi=aoi, classes="water").geometry
    assert ground.buffer(0.5).contains(part)
    assert part.area > 0.9 * ground.area


def test_a_coarse_pass_reads_an_overview(scene):
    with rasterio.open(scene, "r+") as dataset:
        dataset.build_overviews([2, 4], rasterio.enums.Resampling.average)
        dataset.write(np.full_like(harbour(), 77))  # which leaves the overviews as they were
    with open_scene(scene) as opened, opened.coarsened(8) as coarse:
        assert (coarse.width, coarse.height) == (26, 38)
        assert coarse.read(rasterio.windows.Window(12, 24, 1, 1)).rgb.ravel().tolist() == [
            10,
            240,
            10,
        ]


def test_the_closing_line_and_the_preview_tell_the_classes(tmp_path, scene, model):
    out, preview = tmp_path / "objects.gpkg", tmp_path / "preview.png"
    arguments = ["detect", str(scene), f"--model={model}", f"--out={out}", "--overwrite"]
    assert CliRunner().invoke(app, [*arguments, f"--preview={preview}"]).stdout == (
        f"4 objects in {out} (3 ship, 1 water); 1 weaker candidate left out (see --min-score)\n"
    )
    result = json.loads(
        CliRunner().invoke(app, [*arguments, "--min-score=0", "--json", "-q"]).stdout
    )
    assert (result["classes"], result["weaker"]) == ({"ship": 4, "water": 1}, 0)
    with Image.open(preview) as picture:
        assert [picture.getpixel(at) for at in [(20, 20), (100, 120)]] == [
            COLOURS["ship"],
            COLOURS["water"],
        ]
        legend = picture.crop((0, 301, *picture.size)).getcolors(9999)
    assert {COLOURS["ship"], COLOURS["water"]} <= {colour for _, colour in legend}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_plain_picture_is_measured_in_pixels_or_by_its_pixel_size(tmp_path, scene, model):
    plain, out = write_rgb(tmp_path / "plain.tif", harbour(), None, None), tmp_path / "a.gpkg"
    rsisod.detect(plain, model=model, out=out)
    lake = geopandas.read_file(out, layer="objects").iloc[3]
    assert (lake.area_px, lake.perim_px, lake.length_px, lake.width_px) == (22400, 600, 160, 140)
    assert lake.bearing == 0
    assert np.isnan(lake.area_m2 or np.nan)

    saliency = tmp_path / "saliency.tif"
    sized = rsisod.detect(plain, model=model, pixel_size=2, min_area=2000, saliency=saliency)
    assert (sized.area_m2.tolist(), sized.length_m[0]) == ([89600], 320)
    assert "area_px" not in sized
    assert_same_objects(rsisod.vectorize(saliency), sized)
    with pytest.raises(InputError, match="leave --pixel-size out"):
        rsisod.detect(scene, model=model, pixel_size=2)


@pytest.mark.parametrize(("coarsest", "scales"), [(2.1, [1, 4]), (1.9, [1]), (0.1, [1])])
def test_a_model_says_how_coarse_a_pass_may_be(tmp_path, scene, coarsest, scales):
    defaults = {"scales": (1, 4), "fusion": "objects", "coarsest_resolution": coarsest}
    model = colours_model(tmp_path / "model.onnx", CHANNELS, **defaults)
    assert sorted(rsisod.Detector(model).predict(scene).passes) == scales


def test_a_model_says_how_fine_a_scene_it_needs_and_how_its_training_read_one(tmp_path, scene):
    reading = {"bands": [2, 1, 3], "value_range": [0, 2550]}
    model = colours_model(tmp_path / "model.onnx", CHANNELS, finest_resolution=1, reading=reading)
    deep = write_rgb(tmp_path / "deep.tif", harbour().astype("u2") * 10)
    detector = rsisod.Detector(model)
    for path in scene, deep:
        probability = detector.predict(path).probability
        assert probability.shape == (3, 151, 102)
        assert probability[:, 100, 50] * 255 == pytest.approx([240, 10, 10], abs=1)
    probability = detector.predict(deep, bands=[1, 2, 3], resolution=0.5).probability
    assert probability[:, 200, 100] * 255 == pytest.approx([10, 240, 10], abs=1)


def test_a_declared_input_is_honoured(tmp_path, scene):
    nodes = [
        helper.make_node("Transpose", ["image"], ["bands"], perm=[0, 3, 1, 2]),
        helper.make_node("Gather", ["bands", "first"], ["green"], axis=1),
        helper.make_node("Div", ["green", "white"], ["saliency"]),
    ]
    info = ModelInfo(window=32, overlap=8, input=Input(("green", "blue", "red"), (0, 255), "NHWC"))
    constants = {**FIRST, "white": np.array(255, "f4")}
    shapes = {"shape": [1, 32, 32, 3], "out_shape": [1, 1, 32, 32]}
    model = save_model(tmp_path / "model.onnx", nodes, constants, **shapes, info=info)
    assert rsisod.detect(scene, model=model).area.tolist() == [5600]


@pytest.mark.parametrize("edge", ["nodata", "aoi"])
def test_open_sea_is_background_inside_a_collar_or_an_aoi(tmp_path, model, edge):
    rgb, options = np.uint8([10, 240, 10])[:, None, None] + 0 * harbour(), {}
    if edge == "nodata":
        rgb[:, :, 130:] = rgb[:, :9] = 0
    else:
        options["aoi"] = tmp_path / "aoi.gpkg"
        ground = shapely.box(*UTM @ (0, 301), *UTM @ (130, 9))
        geopandas.GeoSeries([ground], crs=32631).to_file(options["aoi"])
    scene, saliency = write_rgb(tmp_path / "sea.tif", rgb, nodata=0), tmp_path / "saliency.tif"
    found = rsisod.detect(scene, model=model, saliency=saliency, **options)
    assert (len(found), found.attrs["open_water"], len(rsisod.vectorize(saliency))) == (0, 1, 0)
    for scales in [1, 4], [4]:
        (sea,) = rsisod.detect(
            scene, model=model, classes="water", scales=scales, **options
        ).geometry
        assert 0.95 < sea.area / (130 * 292 / 4) <= 1
        assert sea.bounds[2] <= (UTM @ (130, 0))[0]


def test_a_band_that_the_model_asks_for_and_the_scene_lacks_is_explained(tmp_path, scene):
    model = colours_model(tmp_path / "model.onnx", CHANNELS, reading={"bands": [5, 3, 2]})
    with pytest.raises(InputError, match=r"no band 5.*model was trained with --bands 5,3,2"):
        rsisod.detect(scene, model=model)


def test_a_channel_takes_its_share_of_context_from_twice_the_scale(tmp_path):
    rgb = np.zeros((3, 64, 64), np.uint8)
    rgb[:, :, ::2] = 255
    channels = [Channel("a", "object"), Channel("b", "object", context=0.5), Channel("c", "object")]
    model = colours_model(tmp_path / "model.onnx", channels, fusion="objects")
    probability = rsisod.Detector(model).predict(write_rgb(tmp_path / "a.tif", rgb)).probability
    np.testing.assert_allclose(probability[:, 30, 30:32], [[1, 0], [0.75, 0.25], [1, 0]], atol=4e-3)
