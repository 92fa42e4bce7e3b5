"""`detect --like` from end to end, on the bundled network's features."""

import json
import shutil

import geopandas
import numpy as np
import onnx
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from typer.testing import CliRunner

import rsisod
from rsisod.cli import app
from rsisod.errors import InputError, ModelError, OutputError, SceneError
from rsisod.fewshot.examples import Example, choose_scale
from rsisod.models.locate import BUNDLED
from rsisod.scene import open_scene
from rsisod.scene.extra_bands import with_extra_bands
from tests.fewshot.scenes import CRS, SIDE, assert_finds, field, write
from tests.inference.helpers import UTM, At, Messages, assert_same_objects, block_size

RGBN = ("red", "green", "blue", "nir")
IMAGE, SQUARES = field(["roof", "wet", "pool"])
ROOFS, WET, POOLS = (SQUARES[SQUARES.kind == kind] for kind in ("roof", "wet", "pool"))


@pytest.fixture(scope="module")
def detector():
    with rsisod.Detector(device="cpu") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write(tmp_path_factory.mktemp("like") / "scene.tif", IMAGE, RGBN)


@pytest.fixture(scope="module")
def saved(detector, scene):
    """A model of what only near infrared shows, and what it found as it was learned."""
    path = scene.with_name("wet.onnx")
    return path, detector.detect(scene, like=WET[:2], save_model=path)


def test_the_command_finds_each_class_of_its_examples(tmp_path, scene):
    examples = SQUARES[SQUARES.kind != "wet"][:4].rename(columns={"kind": "Class"})
    examples.to_crs(4326).to_file(tmp_path / "like.geojson")
    line = f"detect {scene} --like {tmp_path}/like.geojson --out {tmp_path}/out.gpkg --json"
    events = [*map(json.loads, CliRunner().invoke(app, line.split()).stdout.splitlines())]
    assert events[-1]["classes"] == {"pool": 6, "roof": 6}
    assert "Learned from 4 examples, on the colours and 1 more band" in str(events)
    found = geopandas.read_file(tmp_path / "out.gpkg", layer="objects")
    assert_finds(found[found["class"] == "roof"], ROOFS)
    assert_finds(found[found["class"] == "pool"], POOLS)


def test_near_infrared_finds_what_the_colours_hide(saved):
    assert_finds(saved[1], WET)
    assert set(saved[1]["class"]) == {"object"}


def test_counter_examples_remove_their_kind(detector, tmp_path):
    image, squares = field(["roof", "rust"])
    scene, roofs = write(tmp_path / "scene.tif", image[:3]), squares[::2]
    assert_finds(detector.detect(scene, like=roofs[:3]), squares)
    elsewhere = shapely.box(0, 0, 50, 50)
    unlike = [*squares.geometry[1:4:2], elsewhere]
    assert_finds(detector.detect(scene, like=roofs[:3], unlike=unlike), roofs)


def test_examples_may_lie_outside_the_aoi(detector, scene, saved):
    view = shapely.box(*UTM @ (0, SIDE), *UTM @ (SIDE, SIDE / 2))
    assert not WET[:2].intersects(view).any()
    found = detector.detect(scene, like=WET[:2], aoi=view)
    assert found.geometry.tolist() == saved[1][saved[1].within(view)].geometry.tolist() != []


def test_examples_on_one_scene_serve_the_others(detector, tmp_path, scene):
    other = write(tmp_path / "far.tif", IMAGE, RGBN, Affine.translation(5000, 0) @ UTM)
    found = detector.detect([other, scene], like=WET[:2])
    assert_finds(found[found.scene == "far.tif"].translate(-5000), WET)


def test_sixteen_bits_with_blue_first_and_a_collar(detector, tmp_path):
    image = IMAGE[[2, 1, 0, 3]].astype(np.uint16) * 13
    image[:, -64:] = 0
    scene = write(tmp_path / "scene.tif", image, ("blue", "green", "red", "nir"), nodata=0)
    heard = Messages()
    with pytest.warns(UserWarning, match="Examples passed over: 1 in nodata"):
        found = detector.detect(scene, like=WET.iloc[[0, 1, -1]], reporter=heard)
    assert_finds(found, WET[:-1])
    assert heard[0] == "Examples passed over: 1 in nodata"


@pytest.mark.parametrize(("dtype", "gap"), [("float32", np.nan), ("int16", -9999)])
def test_a_gap_in_near_infrared_is_not_water(detector, tmp_path, dtype, gap):
    image = IMAGE[[0, 1, 2, 3, 3]].astype(dtype) * 10
    image[3, -64:] = image[4] = gap  # A band without any data is left out.
    scene = write(tmp_path / "scene.tif", image, RGBN, nodata=gap)
    found = detector.detect(scene, like=WET[:2], save_model=tmp_path / "wet.onnx")
    assert_finds(found, WET[:-1])
    assert_same_objects(rsisod.detect(scene, model=tmp_path / "wet.onnx"), found)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_black_near_infrared_is_no_gap(tmp_path, dtype):
    image = IMAGE.astype(dtype)
    image[3, 100:120, 100:120] = 0
    with open_scene(write(tmp_path / "scene.tif", image, RGBN, nodata=0)) as scene:
        assert with_extra_bands(scene, [(0, 255)]).read(scene.region).valid.all()


def test_every_output_takes_further_bands_and_any_class_name(detector, tmp_path, scene):
    examples = pd.concat([ROOFS[:2], WET[:2]]).assign(**{"class": ["contact"] * 2 + ["=<b>"] * 2})
    files = {"preview": tmp_path / "a.png", "saliency": tmp_path / "a.tif"}
    found = detector.detect(scene, like=examples, **files)
    assert_finds(found[found["class"] == "contact"], ROOFS)
    assert_finds(found[found["class"] == "=<b>"], WET)
    assert_same_objects(rsisod.vectorize(files["saliency"]), found)
    with Image.open(files["preview"]) as picture:
        assert picture.getpixel((0, 0))[:3] == tuple(IMAGE[:3, 0, 0])


def test_numbered_classes_and_a_stray_point(detector, scene):
    shapes = [ROOFS[:2].union_all(), POOLS[:2].union_all(), WET.centroid.iloc[0]]
    examples = geopandas.GeoDataFrame({"class": [1, None, 1]}, geometry=shapes, crs=CRS)
    with pytest.warns(UserWarning, match="passed over: 1 drawn as a point or a line"):
        found = detector.detect(scene, like=examples)
    assert found["class"].value_counts().to_dict() == {"1": 6, "object": 6}


def test_small_objects_in_an_array_are_enlarged(detector):
    image, squares = field(["roof", "pool"], side=8)
    heard = Messages()
    found = detector.detect(image[:3], transform=UTM, crs=CRS, like=squares[:6:2], reporter=heard)
    assert_finds(found, squares[::2], least=0.6)
    assert heard[0].endswith("enlarged 2 times")


def test_large_objects_are_reduced(detector, tmp_path):
    image = IMAGE[:3, :256].repeat(5, axis=1).repeat(5, axis=2)
    scene = write(tmp_path / "scene.tif", image, transform=UTM @ Affine.scale(0.2))
    found = detector.detect(scene, like=ROOFS[:2], reporter=(heard := Messages()))
    assert_finds(found, ROOFS[:4])
    assert heard[0].endswith("reduced 2 times")


@pytest.mark.parametrize(
    ("size", "factors"),
    [((4, 4), (1, 4)), ((40, 40), (1, 1)), ((500, 500), (8, 1)), ((5000, 12), (1, 1))],
)
def test_the_scale_follows_the_examples_width(size, factors):
    huge_mistake = Example(shapely.box(0, 0, 9000, 9000), -1)
    assert choose_scale([Example(shapely.box(0, 0, *size), 0), huge_mistake]) == factors


def test_an_interrupted_run_resumes_at_any_block_size(detector, tmp_path, scene, saved):
    def interrupt():
        raise KeyboardInterrupt

    class WhileDetecting(At):
        def progress(self, stage, done, total):
            if stage == "Detecting":
                super().progress(stage, done, total)

    files = {"out": tmp_path / "out.gpkg", "save_model": tmp_path / "again.onnx"}
    with block_size(200, 100):
        with pytest.raises(KeyboardInterrupt):
            detector.detect(scene, like=WET[:2], **files, reporter=WhileDetecting(0.3, interrupt))
        assert [path.name[:14] for path in tmp_path.iterdir()] == [".rsisod-resume"]
        found = detector.detect(scene, like=WET[:2], **files, reporter=(heard := Messages()))
    assert any(line.startswith("Resuming") for line in heard)
    assert_same_objects(found, saved[1])
    assert files["save_model"].read_bytes() == saved[0].read_bytes()


class TestSavedModel:
    def test_it_stands_alone(self, scene, saved):
        onnx.checker.check_model(saved[0], full_check=True)
        assert_same_objects(rsisod.detect(scene, model=saved[0]), saved[1])

    def test_bands_without_names_go_by_their_numbers(self, saved):
        with rsisod.Detector(saved[0]) as detector:
            assert_finds(detector.detect(IMAGE, transform=UTM, crs=CRS), WET)
            with pytest.raises(SceneError, match=r"has 1 uint8 band \(number 3\)"):
                detector.detect(IMAGE, bands=(4, 1, 2))
            with pytest.raises(ModelError, match="takes 4 bands, and these pictures have 3"):
                detector.runtime.predict(IMAGE[None, :3])

    def test_a_finer_scene_is_resampled(self, tmp_path, saved):
        image = IMAGE.repeat(2, axis=1).repeat(2, axis=2)
        finer = write(tmp_path / "scene.tif", image, RGBN, UTM @ Affine.scale(0.5))
        assert_same_objects(rsisod.detect(finer, model=saved[0]), saved[1])

    @pytest.mark.parametrize(
        ("image", "names", "message"),
        [
            (IMAGE[:3], (), r"has no band, and the model takes 1 uint8 band \(nir\)"),
            (IMAGE[[0, 1, 2, 3, 3]], RGBN, "has 2 uint8 bands"),
            (IMAGE, (*RGBN[:3], "thermal"), r"has 1 uint8 band \(thermal\)"),
            (IMAGE.astype(np.uint16), RGBN, "has 1 uint16 band"),
            (IMAGE[2:], (), "is grey, and the model's examples were in colour"),
            (IMAGE[[3, 0, 1]], ("nir", "red", "green"), "is in two colours, and the model's"),
        ],
    )
    def test_other_bands_are_refused(self, tmp_path, saved, image, names, message):
        with pytest.raises(SceneError, match=f"{message}.*learn again on this one with --like"):
            rsisod.detect(write(tmp_path / "other.tif", image, names), model=saved[0])


def moved(count, by):
    return [*ROOFS.geometry[: 2 - count], *ROOFS[2 - count : 2].translate(by)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like": ROOFS[:1]}, r"like= has 1 polygon\(s\), too few"),
        ({"like": ROOFS[:0]}, r"has 0 polygon\(s\)"),
        ({"like": ROOFS.centroid}, "make polygons of points with rsisod outline"),
        ({"like": moved(2, 9000)}, "like= lies outside the scene"),
        ({"like": moved(1, 9000)}, r"1 usable example\(s\) \(1 off the scene\)"),
        ({"like": ROOFS.centroid.buffer(0.5)}, "6 smaller than 9 pixels"),
        ({"like": ROOFS.centroid.buffer(0.01)}, "6 smaller than 9 pixels"),
        ({"like": SQUARES.assign(**{"class": range(18)})}, "18 values in its class column"),
        ({"like": ROOFS, "unlike": POOLS.centroid}, "unlike= has no polygons"),
        ({"like": ROOFS, "classes": "ship"}, "--classes takes object"),
        ({"unlike": ROOFS}, "--unlike needs examples"),
        ({"save_model": "model.onnx"}, "--save-model needs examples"),
        ({"like": ROOFS, "save_model": "model.pt"}, "end its name with .onnx"),
    ],
)
def test_unusable_examples_are_named(detector, scene, options, message):
    with pytest.raises(InputError, match=message):
        detector.detect(scene, **options)


def test_examples_in_nodata(detector, tmp_path):
    image = IMAGE[:3].copy()
    image[:, :192] = 0
    with pytest.raises(InputError, match=r"0 usable example\(s\) \(3 in nodata\)"):
        detector.detect(write(tmp_path / "scene.tif", image, nodata=0), like=ROOFS[:3])


def test_a_model_without_our_features_is_refused(scene, red):
    with pytest.raises(ModelError, match="leave --model out"):
        rsisod.detect(scene, like=ROOFS, model=red)


def test_no_file_is_lost(detector, tmp_path, scene, saved):
    ROOFS.to_file(like := tmp_path / "like.geojson")
    with pytest.raises(OutputError, match="is also an input"):
        detector.detect(scene, like=like, out=like, overwrite=True)
    with pytest.raises(OutputError, match="--overwrite"):
        detector.detect(scene, like=like, save_model=saved[0])
    own = shutil.copy(BUNDLED["alnet-lite"], tmp_path)
    with pytest.raises(OutputError, match="is also an input"):
        rsisod.detect(scene, model=own, like=like, save_model=own, overwrite=True)


@pytest.mark.slow
def test_five_roofs_find_the_others(detector, real_rasters):
    scene = real_rasters / "labelled/oam_zanzibar_a.tif"
    with rasterio.open(scene) as raster:
        truth = geopandas.read_file(scene.with_suffix(".geojson")).to_crs(raster.crs).make_valid()
    found, true = detector.detect(scene, like=truth[::25]).union_all(), truth.union_all()
    assert (found & true).area / (found | true).area > 0.55


@pytest.mark.slow
def test_another_alnet_of_a_fixed_size_gives_the_features(tmp_path, scene):
    from rsisod.models.export import export_onnx
    from rsisod.models.file import load_trained

    network, info = load_trained("alnet-lite")
    export_onnx(network, info.with_window(352), path := tmp_path / "model.onnx")
    assert_finds(rsisod.detect(scene, model=path, like=ROOFS[:2]), ROOFS)
