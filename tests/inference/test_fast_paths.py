"""Fitted windows, context in bytes and OpenVINO give what the plain ways give."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rsisod
from rsisod.errors import InputError, ModelError
from rsisod.inference import load_runtime
from rsisod.inference.fusion import mix_doubled
from rsisod.inference.grid import Axis
from rsisod.inference.runtimes import openvino_runtime
from rsisod.inference.runtimes.output import trial_window
from rsisod.models.export import export_onnx
from rsisod.models.file import load_trained
from rsisod.models.locate import BUNDLED
from rsisod.pipeline import loading
from rsisod.scene import open_scene
from tests.inference.helpers import Messages, assert_same_objects, blobs, windows_seen, write_scene

needs_openvino = pytest.mark.usefixtures("_openvino_on_any_processor")


@pytest.fixture
def _openvino_on_any_processor(monkeypatch):
    if not find_spec("openvino"):
        pytest.skip("OpenVINO is for x86-64")
    monkeypatch.setattr(openvino_runtime, "has_bfloat16", lambda: True)


@pytest.fixture
def tanks(sample_tiles):
    return sample_tiles / "rotterdam_tanks.tif"


@pytest.mark.parametrize(
    ("size", "window", "starts"),
    [(100, 256, [-78]), (600, 608, [-4]), (641, 352, [0, 289]), (1300, 480, [0, 448, 820])],
)
def test_a_short_side_gets_smaller_windows(size, window, starts):
    axis = Axis(size, 640, 32, fit=True)
    assert (axis.window, axis.starts) == (window, starts)


@given(st.integers(1, 4000), st.sampled_from([64, 300, 640]), st.floats(0, 0.5))
def test_fitted_windows_cover_a_side_with_the_overlap_and_are_no_more(size, window, share):
    overlap = int(window * share)
    plain, fitted = Axis(size, window, overlap), Axis(size, window, overlap, fit=True)
    assert len(fitted.starts) <= len(plain.starts)
    assert fitted.starts[0] <= 0 <= fitted.starts[-1] + fitted.window - size
    assert np.all(np.diff(fitted.starts) <= fitted.window - overlap)


def test_a_small_scene_runs_small_windows_in_onnx_runtime_and_in_torch(tanks):
    with windows_seen() as seen:
        expected = rsisod.Detector(device="cpu").predict(tanks).probability
    assert [window.shape[1:] for window in seen] == [(384, 608), (256, 320), *[(256, 256)] * 2]
    with rsisod.Detector(device="cpu") as detector:
        detector._model.runtime = rsisod.inference.TorchRuntime(
            *load_trained("alnet-objects"), "cpu"
        )
        np.testing.assert_allclose(detector.predict(tanks).probability, expected, atol=2.1 / 255)


def test_a_window_that_the_fast_layers_cannot_take_is_refused(tanks):
    with pytest.raises(InputError, match="multiple of 32"):
        rsisod.detect(tanks, window=502)


def test_another_export_of_any_size_is_right_at_every_even_window(tmp_path):
    network, info = load_trained("alnet-lite")
    export_onnx(network, info, tmp_path / "model.onnx", any_size=True)
    for side in 96, 102:
        pixels = trial_window(3, side)[None]
        expected = network(torch.from_numpy(pixels) / 255).sigmoid().detach().numpy()
        found = load_runtime(tmp_path / "model.onnx", "cpu", side).predict(pixels)
        np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-6)


@given(st.integers(1, 80), st.integers(1, 9), st.integers(0, 1), st.integers(0, 1), st.floats(0, 1))
def test_context_in_bytes_is_bilinear_to_within_a_step(height, width, top, left, share):
    rng = np.random.default_rng(height)
    shape = (height + top + 1) // 2 + 1, (width + left + 1) // 2 + 1
    own, coarse = (
        rng.choice([0, 1, 77, 254, 255], s).astype("u1") for s in ((height, width), shape)
    )
    own[:40], coarse[:19] = 0, 0
    enlarged = torch.nn.functional.interpolate(
        torch.tensor(coarse).double()[None, None], scale_factor=2, mode="bilinear"
    ).numpy()[0, 0, 1 + top :, 1 + left :][:height, :width]
    expected = own * (1 - share) + enlarged * share
    mix_doubled(own, coarse, share, top, left)
    np.testing.assert_allclose(own, expected, atol=1.04)


def test_context_leaves_certainty_certain():
    own = np.full((4, 4), 255, np.uint8)
    mix_doubled(own, np.full((3, 3), 255, np.uint8), 0.3, 0, 0)
    assert own.min() == 255


@needs_openvino
@pytest.mark.parametrize("any_size", [True, False])
def test_openvino_gives_the_maps_of_onnx_runtime(tmp_path, tanks, any_size):
    network, info = load_trained("alnet-objects")
    export_onnx(network, info.with_window(352), tmp_path / "model.onnx", any_size)
    with open_scene(tanks) as scene:
        windows = scene.read(scene.region).rgb[None, :, -352:, -352:]
    plain = load_runtime(tmp_path / "model.onnx", "cpu")
    faster = openvino_runtime.accelerated(plain)
    assert "OpenVINO" in faster.description
    layers = faster._models[352].get_runtime_model().get_ops()
    assert "DepthToSpace" in {layer.get_rt_info()["layerType"].astype(str) for layer in layers}
    for pixels in [windows, windows[:, :, 96:]][: 1 + any_size]:
        expected, found = plain.predict(pixels), faster.predict(pixels)
        assert expected.max() > 0.9
        assert np.abs(found - expected).max() < 0.15
        assert np.abs(found - expected).mean() < 0.002


@needs_openvino
def test_only_a_large_job_under_auto_takes_openvino(monkeypatch, tanks):
    monkeypatch.setattr(loading, "OPENVINO_FROM", 400_000)
    monkeypatch.setattr(loading.devices, "installed_gpu", lambda: None)

    def run(detector, scene, **options):
        found = detector.detect(scene, reporter=(heard := Messages()), **options)
        return found, "OpenVINO" in heard[0]

    with rsisod.Detector() as auto, rsisod.Detector(device="cpu") as cpu:
        large, took = run(auto, [tanks, tanks.with_name("rotterdam_ships.tif")])
        assert took
        assert {"tank", "ship"} <= set(large["class"])
        assert not run(cpu, [tanks, tanks.with_name("rotterdam_ships.tif")])[1]
        small, took = run(auto, tanks)
        assert not took
        assert_same_objects(small, run(cpu, tanks)[0])
    assert not run(rsisod.Detector("alnet-lite"), tanks.with_name("itaipu_reservoir.tif"))[1]


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86-64")
def test_openvino_is_taken_only_where_it_computes_in_bfloat16():
    plain = load_runtime(device="cpu")
    half = "bfloat16" in openvino_runtime.OpenVinoRuntime(plain).description
    assert (openvino_runtime.accelerated(plain) is not plain) == half


@needs_openvino
@pytest.mark.parametrize("level", [0, 99])
def test_openvino_is_passed_over_if_it_disagrees_or_fails(monkeypatch, level):
    plain = load_runtime(device="cpu")
    monkeypatch.setattr(
        openvino_runtime.OpenVinoRuntime, "_infer", lambda _, w, out: out.fill(level)
    )
    assert openvino_runtime.accelerated(plain) is plain
    monkeypatch.setattr(openvino_runtime, "_import_openvino", lambda: __import__("no_such_module"))
    assert openvino_runtime.accelerated(plain) is plain


@needs_openvino
def test_damaged_weights_are_an_error_in_a_large_job_too(monkeypatch, tmp_path, tanks):
    model = onnx.load(BUNDLED["alnet-objects"])
    (bias,) = (tensor for tensor in model.graph.initializer if tensor.name == "head.bias")
    bias.raw_data = np.full(8, np.nan, np.float32).tobytes()
    onnx.save(model, tmp_path / "model.onnx")
    monkeypatch.setattr(loading, "OPENVINO_FROM", 0)
    with pytest.raises(ModelError, match="nan"):
        rsisod.detect(tanks, model=tmp_path / "model.onnx")


@needs_openvino
def test_openvino_reports_nothing_and_stores_nothing(tmp_path, tanks):
    # A stand-in for its telemetry, so that a failure here cannot report either.
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    (home := tmp_path / "home").mkdir()
    program = """import sys, rsisod, rsisod.pipeline.loading as loading
from rsisod.inference.runtimes import openvino_runtime
loading.OPENVINO_FROM, loading.devices.installed_gpu = 0, lambda: None
openvino_runtime.has_bfloat16 = lambda: True
assert len(rsisod.detect(sys.argv[1])) and callable(sys.modules["openvino"].convert_model)"""
    command = [sys.executable, "-B", "-c", program, tanks]
    if strace := shutil.which("strace"):
        command = [strace, "-f", "--seccomp-bpf", "-e", "connect,sendto,sendmmsg", *command]
    ours = {k: v for k, v in os.environ.items() if not k.startswith("XDG_") and k != "CI"}
    run = subprocess.run(
        command, env=ours | {"HOME": home}, cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert "AF_INET" not in run.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["home", "openvino_telemetry.py"]


@needs_openvino
def test_the_order_of_scenes_does_not_choose_their_runtime(monkeypatch, tmp_path, tanks):
    monkeypatch.setattr(loading, "OPENVINO_FROM", 400_000)
    monkeypatch.setattr(loading.devices, "installed_gpu", lambda: None)
    scenes = [write_scene(tmp_path / "small.tif", blobs(80, 80)), tanks]
    with rsisod.Detector() as detector:
        one, other = (
            detector.detect(each).query("scene != 'small.tif'") for each in (scenes, scenes[::-1])
        )
    assert_same_objects(one.reset_index(drop=True), other.reset_index(drop=True))
