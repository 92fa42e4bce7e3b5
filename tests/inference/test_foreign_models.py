"""ONNX files from elsewhere, in the forms that exporters give them."""

import json

import numpy as np
import onnx
import pytest
from onnx import parser

import rsisod
from rsisod.errors import InputError, ModelError
from rsisod.models.locate import locate_model
from rsisod.models.metadata import Channel, ModelInfo
from tests.inference.helpers import UTM, Messages, blobs, block_size, write_scene

IMAGE, MAP = "float[n,3,64,64] x", "float[n,1,64,64] y"
RED = "first = Constant<value_ints=[0]>() red = Gather<axis=1>(x, first)"
SHARP = "k = Constant<value_float=40.0>() z = Mul(centred, k)"
TWO = "not_z = Neg(z) both = Concat<axis=1>(not_z, z)"
IMAGENET = {
    "standardization_mean": [0.485, 0.456, 0.406],
    "standardization_std": [0.229, 0.224, 0.225],
}


def logits(middle=0.5):
    """The logits `z` of red above `middle`."""
    return f"{RED} m = Constant<value_float={middle}>() centred = Sub(red, m) {SHARP}"


def model(folder, body, takes=IMAGE, gives=MAP, **metadata):
    header = '<ir_version: 9, opset_import: ["" : 17]>'
    graph = parser.parse_model(f"{header} g ({takes}) => ({gives}) {{ {body} }}")
    onnx.helper.set_model_props(graph, {k: json.dumps(v) for k, v in metadata.items()})
    onnx.save(graph, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def square(tmp_path):
    """A scene of 0.5 m with a square of 400 m², on ground whose red is 0.3."""
    red = np.full((150, 170), 77, np.uint8)
    red[40:80, 60:100] = 230
    return write_scene(tmp_path / "scene.tif", red)


def found(scene, path, **options):
    objects = rsisod.detect(scene, model=path, simplify=0, **options)
    return [*zip(objects["class"], objects.area, strict=True)]


FORMS = {
    "logits": (f"{logits()} y = Identity(z)", IMAGE, MAP),
    "softmax": (f"{logits()} {TWO} y = Softmax<axis=1>(both)", IMAGE, "float[n,2,64,64] y"),
    "two logits": (f"{logits()} {TWO} y = Identity(both)", IMAGE, "float[n,2,64,64] y"),
    "log softmax": (f"{logits()} {TWO} y = LogSoftmax<axis=1>(both)", IMAGE, "float[n,2,64,64] y"),
    "class numbers": (f"{logits()} {TWO} y = ArgMax<axis=1>(both)", IMAGE, "int64[n,1,64,64] y"),
    "levels": (
        f"{logits()} p = Sigmoid(z) w = Constant<value_float=255.0>() q = Mul(p, w) "
        "y = Cast<to=2>(q)",
        IMAGE,
        "uint8[n,1,64,64] y",
    ),
    "class numbers before the probability": (
        f"{logits()} numbers = ArgMax<axis=1>(x) y = Sigmoid(z)",
        IMAGE,
        f"int64[n,1,64,64] numbers, {MAP}",
    ),
    "no channel": (f"{logits()} y = ReduceMax<axes=[1], keepdims=0>(z)", IMAGE, "float[n,64,64] y"),
    "channels last": (
        f"x = Transpose<perm=[0,3,1,2]>(i) {logits()} {TWO} y = Transpose<perm=[0,2,3,1]>(both)",
        "float[n,h,w,3] i",
        "float[n,h,w,2] y",
    ),
    "no batch": (
        "first = Constant<value_ints=[0]>() y = Gather<axis=0>(x, first)",
        "float[3,64,64] x",
        "float[1,64,64] y",
    ),
    "grey": ("y = Identity(x)", "float[4,1,64,64] x", "float[4,1,64,64] y"),
    "float16": (f"{RED} y = Identity(red)", "float16[n,3,64,64] x", "float16[n,1,64,64] y"),
    "bytes": (f"x = Cast<to=1>(i) {logits(127.5)} y = Sigmoid(z)", "uint8[n,3,64,64] i", MAP),
    "side outputs": (
        f"{logits()} score = GlobalMaxPool(z) y = Sigmoid(z) side = Neg(z)",
        IMAGE,
        f"float[n,1,1,1] score, {MAP}, float[n,1,64,64] side",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_finds_the_square(tmp_path, square, form):
    assert found(square, model(tmp_path, *FORMS[form])) == [("other", 400)]


@pytest.mark.parametrize(("kind", "code"), [("int64", 7), ("float", 1)])
def test_more_than_two_class_numbers_need_names(tmp_path, square, kind, code):
    body = f"brightest = ArgMax<axis=1>(x) y = Cast<to={code}>(brightest)"
    gives = f"{kind}[n,1,64,64] y"
    with pytest.raises(ModelError, match=r"class number 2.*without its argmax.*class_names"):
        rsisod.Detector(model(tmp_path, body, gives=gives))
    path = model(tmp_path, body, gives=gives, class_names=["background", "green", "blue"])
    image = np.zeros((3, 70, 70), np.uint8) + np.uint8([[[90]], [[50]], [[50]]])
    image[2, 20:40, 20:50] = 200
    assert found(image, path) == [("blue", 600)]


def test_a_reduced_output_is_enlarged(tmp_path, square):
    pool = "y = AveragePool<kernel_shape=[4,4], strides=[4,4]>(red)"
    objects = rsisod.detect(
        square, model=model(tmp_path, f"{RED} {pool}", gives="float[n,1,16,16] y")
    )
    assert objects.total_bounds == pytest.approx([*UTM @ (60, 80), *UTM @ (100, 40)], abs=0.6)


@pytest.mark.parametrize("shape", [(150, 170), (40, 70), (57, 56)])
def test_a_cropped_output_is_that_of_the_whole_array(tmp_path, shape):
    path = model(
        tmp_path, f"{RED} y = AveragePool<kernel_shape=[9,9]>(red)", gives="float[n,1,56,56] y"
    )
    red = blobs(*shape)
    views = np.lib.stride_tricks.sliding_window_view(np.pad(red / 255, 4, "symmetric"), (9, 9))
    with block_size(50, 30), rsisod.Detector(path) as detector:
        (probability,) = detector.predict(write_scene(tmp_path / "scene.tif", red)).probability
    np.testing.assert_allclose(probability, views.mean(axis=(2, 3)), atol=1e-5)


def test_logits_are_logits_also_where_a_scene_keeps_them_between_0_and_1(tmp_path):
    scene = write_scene(tmp_path / "scene.tif", np.full((70, 70), 130, np.uint8))
    with rsisod.Detector(model(tmp_path, *FORMS["logits"])) as detector:
        expected = 1 / (1 + np.exp(-40 * (130 / 255 - 0.5)))
        np.testing.assert_allclose(detector.predict(scene).probability, expected, atol=1e-5)


def test_one_line_says_how_it_is_read(tmp_path, square):
    heard = Messages()
    rsisod.detect(square, model=model(tmp_path, *FORMS["two logits"]), reporter=heard)
    assert heard[1] == (
        "The model is given RGB from 0 to 1 (see --model-input), and its output is read as "
        "softmax logits in 2 channels, with channel 0 as background"
    )


class TestInput:
    @pytest.mark.parametrize(("model_input", "middle"), [("0-255", 127.5), ("imagenet", 0.07)])
    def test_the_option_sets_the_values(self, tmp_path, square, model_input, middle):
        path = model(tmp_path, f"{logits(middle)} y = Sigmoid(z)")
        assert found(square, path, model_input=model_input) == [("other", 400)]
        assert found(square, path) != [("other", 400)]

    def test_deepness_statistics_apply_unless_the_option_overrides_them(self, tmp_path, square):
        path = model(tmp_path, f"{logits(0.07)} y = Sigmoid(z)", **IMAGENET)
        assert found(square, path) == [("other", 400)]
        assert found(square, path, model_input="0-1") == [("other", 150 * 170 / 4)]

    def test_statistics_above_1_are_those_of_levels(self, tmp_path, square):
        keys = {key: [255 * value for value in values] for key, values in IMAGENET.items()}
        path = model(tmp_path, f"{logits(0.07)} y = Sigmoid(z)", **keys)
        assert found(square, path) == [("other", 400)]

    def test_our_own_models_refuse_the_option(self):
        with pytest.raises(ModelError, match="declares its input: leave --model-input out"):
            rsisod.Detector(model_input="0-255")

    def test_an_unknown_value_lists_the_known(self, red):
        with pytest.raises(InputError, match="--model-input takes 0-1, 0-255, imagenet"):
            rsisod.Detector(red, model_input="bgr")


class TestDeepness:
    def test_resolution_threshold_and_tiles(self, tmp_path, square):
        keys = {"resolution": 200, "seg_thresh": 0.25, "tile_size": 48, "tiles_overlap": 50}
        path = model(
            tmp_path, f"{RED} y = Identity(red)", "float[n,3,h,w] x", "float[n,1,h,w] y", **keys
        )
        with rsisod.Detector(path) as detector:
            assert (detector.info.window, detector.info.overlap) == (48, 24)
            assert detector.predict(square).transform.a == pytest.approx(2, rel=0.02)
            assert detector.detect(square).area.sum() == pytest.approx(150 * 170 / 4, rel=0.01)

    @pytest.mark.parametrize(
        ("form", "names", "classes"),
        [
            ("logits", {0: "Coffee"}, ("Coffee",)),
            ("logits", {0: "background", 1: "roof"}, ("roof",)),
            ("softmax", {1: "roof, flat", 0: "_background"}, ("roof flat",)),
            ("softmax", [{0: "not_road", 1: "road"}], ("road",)),
            ("softmax", {0: "road"}, ("road",)),
            ("softmax", {0: "land", 1: "water"}, ("land", "water")),
            ("class numbers", {0: "background", 1: "roof"}, ("roof",)),
        ],
    )
    def test_class_names(self, tmp_path, square, form, names, classes):
        objects = found(square, model(tmp_path, *FORMS[form], class_names=names))
        assert sorted(name for name, _ in objects) == [*classes]
        assert (classes[-1], 400) in objects

    @pytest.mark.parametrize(
        ("keys", "message"),
        [
            ({"model_type": "Detector"}, "is a Deepness Detector: give a segmentation model"),
            ({"standardization_std": [0, 1, 1]}, "unusable standardization_std"),
            ({"standardization_mean": [0, 1]}, "unusable standardization_mean"),
            ({"resolution": "fine"}, "unusable resolution"),
            ({"seg_thresh": 50}, "unusable seg_thresh"),
            ({"class_names": {0: "a", 2: "b"}}, "unusable class_names"),
            ({"class_names": dict(enumerate("abc"))}, r"2 output channel\(s\), and names 3"),
        ],
    )
    def test_unusable_keys_are_named(self, tmp_path, keys, message):
        with pytest.raises(ModelError, match=message):
            rsisod.Detector(model(tmp_path, *FORMS["softmax"], **keys))


def test_our_metadata_names_the_classes_after_a_background(tmp_path, square):
    info = ModelInfo(window=64, overlap=8, channels=(Channel("roof", "object"),))
    described = json.loads(info.to_metadata()["rsisod"])
    assert found(square, model(tmp_path, *FORMS["two logits"], rsisod=described)) == [("roof", 400)]


def test_weights_beside_the_graph_count_as_part_of_the_model(tmp_path):
    path = model(tmp_path, *FORMS["logits"])
    digests = set()
    for content in b"old", b"new":
        (tmp_path / "model.onnx.data").write_bytes(content)
        digests.add(locate_model(path).sha256())
    assert len(digests) == 2
