"""The GPU path's logic, on the CPU. test_gpu.py runs it on a GPU."""

from concurrent.futures import ThreadPoolExecutor, wait
from threading import Barrier, get_ident

import numpy as np
import pytest
import torch
from rasterio.windows import Window
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from rsisod.errors import ModelError, RsisodError
from rsisod.inference import TorchRuntime, load_runtime
from rsisod.inference.predictor import Predictor
from rsisod.inference.runtimes.memory import MemoryBudget
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.options import ObjectOptions
from rsisod.pipeline.blocks import run_blocks
from rsisod.pipeline.passes import plan_passes
from rsisod.scene import open_scene
from tests.inference.helpers import blobs, predict_box, write_scene

INFO = ModelInfo(window=32, overlap=8)
PIXELS = np.random.default_rng(0).integers(1, 255, (11, 3, 32, 32), np.uint8)


class Context(torch.nn.Module):
    """The twin of `context_model`, on a device that holds only so many windows."""

    def __init__(self, capacity=1000):
        super().__init__()
        self.capacity, self.batches = capacity, []

    def forward(self, image):
        if len(image) > self.capacity:
            raise torch.OutOfMemoryError("CUDA out of memory")
        assert image.is_contiguous(memory_format=torch.channels_last)
        self.batches.append(len(image))
        red = image[:, :1]
        return ((red + red.mean((2, 3), keepdim=True)) / 2).logit()


@pytest.mark.parametrize("fusion", ["mean", "max", "gate"])
def test_blending_in_torch_equals_blending_in_numpy(tmp_path, context, fusion):
    valid = blobs(130, 150, seed=1, size=60) > 100
    with open_scene(write_scene(tmp_path / "scene.tif", blobs(130, 150), valid=valid)) as scene:
        found, expected = (
            predict_box(scene, runtime, scene.region, scales=(1, 2, 3), fusion=fusion, overlap=8)
            for runtime in (TorchRuntime(Context(), INFO, "cpu"), load_runtime(context, "cpu"))
        )
    np.testing.assert_allclose(found.probability, expected.probability, atol=1e-5)


def test_the_batch_halves_until_it_fits(context):
    network = Context(capacity=5)
    runtime = TorchRuntime(network, INFO, "cpu")
    runtime.batch_size = 16
    found = runtime.predict(PIXELS)
    assert (runtime.batch_size, network.batches) == (4, [4, 4, 3])
    np.testing.assert_allclose(found, load_runtime(context, "cpu").predict(PIXELS), atol=1e-5)


def test_no_room_for_one_window():
    with pytest.raises(RsisodError, match="too little memory for one window"):
        TorchRuntime(Context(capacity=0), INFO, "cpu").predict(PIXELS)


def test_nan_is_an_error_and_not_an_empty_result():
    network = torch.nn.Conv2d(3, 1, 1)
    torch.nn.init.constant_(network.bias, float("nan"))
    with pytest.raises(ModelError, match="NaN"):
        TorchRuntime(network, INFO, "cpu").predict(PIXELS)


class Peak(TorchDispatchMode):
    """Follows the bytes of the tensors that are made within it and still alive."""

    def __init__(self):
        super().__init__()
        self.alive, self.bytes = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_floating_point():
            storage = result.untyped_storage()
            self.alive[storage.data_ptr()] = StorageWeakRef(storage), storage.nbytes()
            self.alive = {key: item for key, item in self.alive.items() if not item[0].expired()}
            self.bytes = max(self.bytes, sum(size for _, size in self.alive.values()))
        return result


@pytest.mark.parametrize(
    ("scales", "fusion"), [((1,), "objects"), ((1, 2), "context"), ((1, 2, 4), "gate")]
)
def test_a_blocks_memory_is_foreseen(tmp_path, scales, fusion):
    channels = tuple(Channel(name, "object", context=0.3) for name in "abc")
    info = ModelInfo(window=32, overlap=4, channels=channels, scales=scales, fusion=fusion)
    runtime, box = TorchRuntime(torch.nn.Identity(), info, "cpu"), Window(50, 50, 200, 56)
    runtime.batch_size = 1
    with open_scene(write_scene(tmp_path / "scene.tif", blobs(300, 400))) as scene, Peak() as peak:
        predictor = Predictor(scene, runtime, info, range(3))
        predictor.predict(predictor.plan(box))
    assert peak.bytes <= predictor.block_bytes(box) <= 2 * peak.bytes


@pytest.mark.parametrize(("room", "most"), [(0.5, 1), (2.5, 2), (100, 4)])
def test_only_as_many_blocks_as_fit_are_under_way(tmp_path, monkeypatch, room, most):
    runtime, threads = TorchRuntime(Context(), INFO, "cpu"), set()
    runtime.memory = MemoryBudget(int(room * 1000))
    monkeypatch.setattr(Predictor, "block_bytes", lambda *_: 1000)
    together = Barrier(most, timeout=30)

    def finished(_):
        threads.add(get_ident())
        together.wait()

    with open_scene(write_scene(tmp_path / "scene.tif", blobs(128, 64))) as scene:
        (only,) = plan_passes(scene, scene.region, INFO, ObjectOptions(), False)
        assert len([*run_blocks(runtime, 4, only, only.boxes(16), finished)]) == 8
    assert len(threads) == most
    with runtime.memory.reserve(1000, 4) as again:
        assert again == most


def test_a_run_waits_for_memory_that_another_thread_holds():
    budget = MemoryBudget(1500)

    def other():
        with budget.reserve(1000, 2) as count:
            return count

    with ThreadPoolExecutor(1) as pool:
        with budget.reserve(1000, 1):
            waiting = pool.submit(other)
            assert not wait([waiting], timeout=0.1).done
            assert other() == 1  # a thread never waits for itself
        assert waiting.result() == 1


def test_running_out_while_blending_names_the_remedy(tmp_path, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(TorchRuntime, "zeros", full)
    scene = open_scene(write_scene(tmp_path / "scene.tif", blobs(64, 64)))
    with scene, pytest.raises(RsisodError, match=r"too little memory left to blend.*--device cpu"):
        predict_box(scene, TorchRuntime(Context(), INFO, "cpu"), scene.region)
