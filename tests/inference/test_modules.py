"""Torch modules as the model, given as they are or exported by torch alone."""

import threading

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch

import rsisod
from rsisod.errors import InputError, ModelError
from rsisod.models import load_model
from rsisod.models.metadata import IMAGENET_MEAN, IMAGENET_STD
from tests.inference.helpers import EXACT, assert_same_objects, blobs, write_scene


class Red(torch.nn.Module):
    def __init__(self, wrap=lambda logits: logits):
        super().__init__()
        self.wrap, self.dropout = wrap, torch.nn.Dropout(0.5)

    def forward(self, image):
        return self.wrap(self.dropout(image[:, :1] - 0.5) * 40)


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scene.tif", blobs(96, 96))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda z: z,
        lambda z: z.sigmoid()[:, 0],
        lambda z: {"out": torch.cat([-z, z], 1), "aux": -z},
        lambda z: (z.mean((2, 3)), z),
    ],
    ids=["logits", "probabilities", "mapping", "tuple"],
)
def test_a_module_is_run_in_evaluation_mode_and_left_as_it_was(scene, red, wrap):
    module = Red(wrap).train()
    found = rsisod.detect(scene, model=module, window=64, **EXACT)
    assert found.geometry.equals(rsisod.detect(scene, model=red, **EXACT).geometry)
    assert len(found) > 3
    assert module.dropout.training


def test_a_unet_gives_its_own_softmax_as_a_module_and_as_a_plain_export(tmp_path, scene):
    torch.manual_seed(0)
    unet = smp.Unet("resnet18", encoder_weights=None, classes=2).eval()
    rgb = np.stack([blobs(96, 96), *np.full((2, 96, 96), 128)]).T / 255
    image = torch.tensor(((rgb - IMAGENET_MEAN) / IMAGENET_STD).T[None], dtype=torch.float32)
    expected = unet(image).softmax(1)[0, 1:].detach().numpy()
    assert np.ptp(expected) > 0.2
    torch.onnx.export(unet, (image,), tmp_path / "unet.onnx", dynamo=False)
    for model in unet, tmp_path / "unet.onnx":
        with rsisod.Detector(model, model_input="imagenet", window=96, device="cpu") as detector:
            np.testing.assert_allclose(detector.predict(scene).probability, expected, atol=1e-4)


def test_a_loaded_model_keeps_its_classes_and_defaults(sample_tiles):
    tile, module = sample_tiles / "rotterdam_tanks.tif", load_model("alnet-objects")
    found, expected = (
        rsisod.detect(tile, model=m, device="cpu") for m in (module, "alnet-objects")
    )
    assert found["class"].tolist() == expected["class"].tolist()
    assert "tank" in found["class"].tolist()
    assert found.area.tolist() == pytest.approx(expected.area.tolist(), rel=0.01)


def test_a_module_that_keeps_a_feature_map_from_training(scene):
    module = Red()
    module.features = {"last": torch.ones(2, requires_grad=True) * 2}
    found = rsisod.detect(scene, model=module, window=64)
    assert_same_objects(found, rsisod.detect(scene, model=Red(), window=64))
    assert module.features["last"].grad_fn


def test_a_tensor_in_half_precision_is_a_scene(red):
    image, detector = torch.from_numpy(blobs(96, 96)), rsisod.Detector(red)
    expected = detector.predict(image.float()).probability
    np.testing.assert_array_equal(detector.predict(image.bfloat16()).probability, expected)


def test_a_module_in_half_precision(scene):
    layer = torch.nn.Conv2d(3, 1, 1)
    layer.weight.data, layer.bias.data = (
        torch.tensor([32.0, 0, 0]).view(1, 3, 1, 1),
        torch.tensor([-16.0]),
    )
    expected = rsisod.detect(scene, model=layer, window=64, **EXACT)
    found = rsisod.detect(scene, model=layer.half(), window=64, **EXACT)
    assert_same_objects(found[["geometry"]], expected[["geometry"]])


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (Red(lambda z: z.mean((2, 3))), {}, ModelError, "Red turns 512×512 pixels into 1×1"),
        (torch.nn.Conv2d(4, 1, 1), {}, ModelError, "Conv2d fails on a window.*4 channels"),
        (Red(threading.Lock()), {}, ModelError, "Red cannot be copied.*torch.onnx.export"),
        (Red(), {"scheduler": "unused"}, InputError, "save it with torch.onnx.export"),
        (Red().state_dict(), {}, InputError, "takes a name, a path or a torch module"),
    ],
)
def test_what_cannot_run_is_named(model, options, error, message):
    with pytest.raises(error, match=message):
        rsisod.Detector(model, **options)
