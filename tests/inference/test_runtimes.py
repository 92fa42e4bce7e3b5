import os
import sys
import warnings
from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest
from onnx import TensorProto, helper

import rsisod
from rsisod.errors import InputError, ModelError
from rsisod.inference import devices, load_runtime
from rsisod.inference.runtimes import onnx_runtime, open_runtime
from rsisod.models.locate import ModelFiles
from rsisod.pipeline import loading
from tests.inference.helpers import Messages, blobs, write_scene
from tests.onnx_models import FIRST, red_model, save_model

RED = helper.make_node("Gather", ["image", "first"], ["red"], axis=1)
SHAPE = ["batch", 3, 32, 32]


def windows(count, side=32):
    return np.random.default_rng(0).integers(0, 256, (count, 3, side, side), np.uint8)


def then(operator, *inputs, **attributes):
    return [RED, helper.make_node(operator, ["red", *inputs], ["saliency"], **attributes)]


@pytest.mark.parametrize("batch", ["batch", 1, 4])
def test_a_plain_onnx_file_runs_at_its_own_size_and_one_scale(tmp_path, batch):
    runtime = load_runtime(red_model(tmp_path / "model.onnx", 32, batch=batch), "cpu")
    info = runtime.info
    assert (info.window, info.overlap, info.scales, info.classes) == (32, 8, (1,), ("other",))
    assert np.array_equal(runtime.predict(windows(5)), windows(5)[:, :1] / np.float32(255))


@pytest.mark.parametrize(("cores", "side"), [(1, 32), (8, 32), (8, 1024)])
def test_any_number_of_cores_gives_the_same_maps(red, cores, side):
    runtime = open_runtime(ModelFiles(red, None), "cpu", side, cores)
    pixels = windows(3, side)
    assert np.array_equal(runtime.predict(pixels), pixels[:, :1] / np.float32(255))


def test_a_run_can_be_stopped(red):
    stop = Event()
    stop.set()
    with pytest.raises(CancelledError):
        load_runtime(red, "cpu").run(list(windows(3)), stop)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        (then("Identity"), {"shape": ["batch", 4, 32, 32]}, "input of shape batch×4×32×32"),
        (then("Identity"), {"shape": [1, 3, 32, 48]}, "windows are square"),
        (then("GlobalAveragePool"), {"out_shape": [1, 1, 1, 1]}, "turns 32×32 pixels into 1×1×1×1"),
        (then("Div", "red"), {}, "gives NaN"),
        (then("Cast", to=TensorProto.FLOAT), {"dtype": TensorProto.INT32}, "type tensor.int32"),
    ],
)
def test_a_model_of_the_wrong_kind_is_named(tmp_path, nodes, options, message):
    path = save_model(tmp_path / "model.onnx", nodes, FIRST, **{"shape": SHAPE, **options})
    with pytest.raises(ModelError, match=message):
        load_runtime(path, "cpu").predict(windows(1))


def test_a_fixed_window_cannot_be_changed(tmp_path):
    with pytest.raises(ModelError, match="only takes 64 px"):
        load_runtime(red_model(tmp_path / "model.onnx", 64), "cpu", window=32)


class TestDevices:
    @pytest.mark.parametrize("device", ["cuda", "mps"])
    def test_asking_for_an_absent_gpu_is_an_error(self, monkeypatch, red, device):
        monkeypatch.setattr(devices, "installed_gpu", lambda: None)
        with pytest.raises(InputError, match=f"--device {device} finds no such GPU"):
            load_runtime(red, device)

    def test_auto_says_why_it_passed_over_a_gpu(self, monkeypatch, tmp_path):
        monkeypatch.setattr(devices, "installed_gpu", lambda: "cuda")
        monkeypatch.setattr(devices, "find_spec", lambda name: None)
        red_model(tmp_path / "model.onnx")
        (tmp_path / "model.safetensors").touch()
        assert (
            "not on the GPU, because a GPU needs the [train]" in load_runtime(tmp_path).description
        )
        with pytest.raises(InputError, match=r"--device cuda cannot be used.*\[train\]"):
            load_runtime(tmp_path, "cuda")

    def test_auto_falls_back_when_the_gpu_fails(self, monkeypatch, tmp_path):
        def fail(*_):
            raise RuntimeError("no kernel image\nmore detail")

        monkeypatch.setattr(devices, "installed_gpu", lambda: "cuda")
        monkeypatch.setattr(devices, "torch_obstacle", lambda gpu: None)
        monkeypatch.setattr("rsisod.inference.runtimes._open_torch", fail)
        red_model(tmp_path / "model.onnx")
        (tmp_path / "model.safetensors").touch()
        assert load_runtime(tmp_path).description.endswith("trial there failed: no kernel image")

    def test_auto_looks_for_a_gpu_only_when_a_scene_is_large(self, monkeypatch, tmp_path, red):
        looked = []
        monkeypatch.setattr(devices, "installed_gpu", lambda: looked.append(1) or "cuda")
        monkeypatch.setattr(devices, "allowed_cores", lambda: 2)
        monkeypatch.setattr(loading, "GPU_START", red.stat().st_size * 100**2 / 2)
        small = write_scene(tmp_path / "small.tif", blobs(99, 99))
        with rsisod.Detector(red, window=64) as detector:
            detector.detect(small, reporter=(heard := Messages()))
            assert (heard[0], looked) == ("Running on the CPU (ONNX Runtime, 2 cores)", [])
            detector.detect(write_scene(tmp_path / "large.tif", blobs(100, 100)), reporter=heard)
        assert any("not on the GPU, because an .onnx file needs" in line for line in heard)

    def test_cuda_libraries_are_loaded_first_and_quietly(self, monkeypatch, capsys, red):
        monkeypatch.setattr(devices, "installed_gpu", lambda: "cuda")
        monkeypatch.setattr(onnx_runtime, "cuda_obstacle", lambda: None)
        monkeypatch.setattr(onnx_runtime.onnxruntime, "preload_dlls", lambda: print("no cuDNN"))
        monkeypatch.setattr(onnx_runtime, "CUDA", onnx_runtime.CPU)
        with warnings.catch_warnings(action="ignore"):  # of the provider that is named twice
            assert load_runtime(red, "cuda").description == "CUDA (ONNX Runtime)"
        assert capsys.readouterr() == ("", "no cuDNN\n")

    def test_safetensors_without_torch_names_the_extra(self, monkeypatch, tmp_path):
        monkeypatch.setitem(sys.modules, "rsisod.inference.runtimes.torch_runtime", None)
        (tmp_path / "model.safetensors").touch()
        with pytest.raises(InputError, match=r"needs the \[train\] extra"):
            load_runtime(tmp_path / "model.safetensors", "cpu")


class TestCores:
    @pytest.mark.parametrize(
        ("membership", "files", "quotas"),
        [
            ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
            ("0::/", {"cpu.max": "50000 100000"}, [1]),
            ("4:cpu:/pod", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, [4]),
            ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
        ],
    )
    def test_container_quota(self, tmp_path, membership, files, quotas):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        assert list(devices.cgroup_quotas(tmp_path, tmp_path / "membership")) == quotas

    @pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
    def test_affinity(self):
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(before)})
        try:
            assert devices.allowed_cores() == 1
        finally:
            os.sched_setaffinity(0, before)
