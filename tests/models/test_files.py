"""Saving, loading and exporting."""

import json
from dataclasses import replace

import onnx
import pytest
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

from rsisod.cli import app
from rsisod.errors import ModelError
from rsisod.inference import load_runtime
from rsisod.models import create_model
from rsisod.models.base import Network
from rsisod.models.export import export_onnx
from rsisod.models.file import read_model, save_model
from rsisod.models.metadata import Channel, ModelInfo
from tests.models.networks import rectangles, run_onnx, settle, small_alnet


def aligning_alnet(**options):
    """Return a network whose offsets and corrections are not zero, as after training."""
    torch.manual_seed(0)
    network, info = small_alnet(**options)
    for name, parameter in network.named_parameters():
        if any(part in name for part in ("offsets", "correct", "head")):
            torch.nn.init.normal_(parameter, std=0.1)
    settle(network, rectangles(4)[0])
    return network.requires_grad_(False), info


@pytest.fixture(scope="module")
def model():
    network, info = aligning_alnet()
    details = {"scales": (1, 4), "fusion": "gate", "resolution": 0.5}
    return network, replace(info, **details, provenance={"data": "Zürich"})


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("modèle")
    save_model(*model, folder / "model.safetensors")
    export_onnx(*model, folder / "model.onnx")
    return folder


def dimensions(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
def test_round_trip(model, folder, name):
    network, info = read_model(folder / name)
    assert info == model[1]
    assert not network.training
    torch.testing.assert_close(network.state_dict(), model[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("write", "name"), [(save_model, "m.safetensors"), (export_onnx, "m.onnx")]
)
def test_a_network_is_written_as_it_trains_and_left_so(tmp_path, write, name):
    network, info = aligning_alnet()
    before = {key: value.clone() for key, value in network.state_dict().items()}
    write(network.train().to(memory_format=torch.channels_last), info, tmp_path / name)
    assert network.training
    for copy in (network, read_model(tmp_path / name)[0]):
        torch.testing.assert_close(copy.state_dict(), before, rtol=0, atol=0, check_stride=False)


def test_deformable_alignment_agrees_in_onnx_runtime(model, folder):
    image, _ = rectangles(3)
    expected = model[0](image).sigmoid()
    torch.testing.assert_close(run_onnx(folder / "model.onnx", image), expected, rtol=0, atol=1e-4)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)


@pytest.mark.parametrize("options", [{}, {"alignment": "flow", "refine": True}], ids=str)
def test_export_of_any_size(tmp_path, options):
    network, info = aligning_alnet(**options)
    export_onnx(network, info, tmp_path / "model.onnx", any_size=True)
    image = rectangles(2, side=128)[0][:, :, :96].contiguous()
    found = run_onnx(tmp_path / "model.onnx", image)
    torch.testing.assert_close(found, network(image).sigmoid(), rtol=0, atol=1e-4)


def test_half_precision_halves_the_file_and_both_runtimes_read_it(model, folder, tmp_path):
    path, (image, _) = tmp_path / "half.onnx", rectangles(2)
    export_onnx(*model, path, half=True)
    assert path.stat().st_size < 0.52 * (folder / "model.onnx").stat().st_size
    found = run_onnx(path, image)
    torch.testing.assert_close(found, read_model(path)[0](image).sigmoid(), rtol=0, atol=1e-4)
    torch.testing.assert_close(found, model[0](image).sigmoid(), rtol=0, atol=0.01)


def test_export_is_what_deepness_reads(folder):
    exported = onnx.load(folder / "model.onnx")
    (image,), (probability,) = exported.graph.input, exported.graph.output
    assert image.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert dimensions(image) == ["batch", 3, 64, 64]
    assert dimensions(probability) == ["batch", 1, 64, 64]
    metadata = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    del metadata["rsisod"]
    assert metadata == {
        "model_type": "Segmentor",
        "class_names": {"0": "background", "1": "object"},
        "resolution": 50,
        "tile_size": 64,
        "tiles_size": 64,
        "tiles_overlap": 25,
        "seg_thresh": 0.5,
    }
    assert type(metadata["tiles_overlap"]) is int


@pytest.mark.parametrize("name", ["model.safetensors", "model.onnx"])
@pytest.mark.parametrize(
    "damage",
    [None, lambda _: b"", lambda data: data[: len(data) // 2], lambda _: b"<html>Not found</html>"],
    ids=["missing", "empty", "truncated", "a web page"],
)
def test_unreadable_file(folder, tmp_path, name, damage):
    if damage:
        (tmp_path / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(ModelError, match=name):
        read_model(tmp_path / name)


def test_a_pickle_is_not_loaded(model, tmp_path):
    torch.save(model[0].state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="cannot be read"):
        read_model(tmp_path / "model.safetensors")


def test_weights_from_elsewhere(model, tmp_path):
    save_file(model[0].state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="does not name its architecture"):
        read_model(tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade rsisod"),
        ({"fusion": "median"}, "damaged metadata.*median"),
        ({"scales": None}, "damaged metadata"),
        ({"scales": [0]}, "damaged metadata.*scales"),
        ({"window": "64"}, "damaged metadata"),
        ({"overlap": 9999}, "damaged metadata.*overlap"),
        ({"options": {"backbone": "resnet10t", "width": 16, "attention": "none"}}, "do not fit"),
        ({"architecture": "alnet-x"}, "no model 'alnet-x'"),
        ({"options": {"backbone": "resnet10t", "width": 32}}, "do not fit"),
        ({"options": {"backbone": "resnet10t", "width": 16, "refine": True}}, "do not fit"),
    ],
    ids=str,
)
def test_description_that_does_not_fit(model, tmp_path, change, message):
    network, info = model
    fields = json.loads(info.to_metadata()["rsisod"]) | change
    save_file(network.state_dict(), tmp_path / "m.safetensors", {"rsisod": json.dumps(fields)})
    with pytest.raises(ModelError, match=message):
        read_model(tmp_path / "m.safetensors")


def test_the_command_exports_but_never_over_the_file_that_it_reads(model, folder, tmp_path):
    def export(source, *flags):
        return CliRunner().invoke(app, ["export", f"--model={source}", f"--out={out}", *flags])

    out = tmp_path / "model.onnx"
    assert json.loads(export(folder, "--json").stdout) == {"event": "result", "out": str(out)}
    assert read_model(out)[1] == model[1]
    before = out.read_bytes()
    for source in out, tmp_path:
        result = export(source, "--half", "--overwrite")
        assert (result.exit_code, "is the model that is read" in result.stderr) == (2, True)
    assert out.read_bytes() == before


def test_only_an_alnet_exports_at_any_size(model, tmp_path):
    with pytest.raises(ModelError, match="one size only"):
        export_onnx(Network(), model[1], tmp_path / "model.onnx", any_size=True)


def test_several_classes_reach_deepness_after_a_background(tmp_path):
    torch.manual_seed(0)
    network = create_model("alnet-lite", out_channels=2).eval()
    channels = Channel("roof", "object"), Channel("pool", "object")
    info = ModelInfo(architecture="alnet-lite", window=64, overlap=16, channels=channels)
    export_onnx(network, info, path := tmp_path / "model.onnx")
    names = {entry.key: entry.value for entry in onnx.load(path).metadata_props}["class_names"]
    assert json.loads(names) == {"0": "background", "1": "roof", "2": "pool"}
    pixels = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    expected = network(pixels / 255).sigmoid().detach()
    maps = run_onnx(path, pixels / 255)
    torch.testing.assert_close(maps[:, 0], 1 - expected.amax(1), rtol=0, atol=1e-4)
    ours = torch.from_numpy(load_runtime(path, "cpu").predict(pixels.numpy()))
    torch.testing.assert_close(ours, expected, rtol=0, atol=1 / 255)
