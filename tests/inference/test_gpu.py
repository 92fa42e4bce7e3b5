"""CUDA against the CPU. The tests of the runtime alone need no geo package."""

import numpy as np
import pytest
import torch
from PIL import Image

import rsisod
from rsisod.inference import TorchRuntime, load_runtime
from rsisod.models.metadata import ModelInfo

pytestmark = pytest.mark.gpu

INFO = ModelInfo(window=32, overlap=8)
NOISE = np.random.default_rng(0).integers(1, 255, (11, 3, 32, 32), np.uint8)


@pytest.fixture(scope="module")
def gpu():
    return load_runtime(device="cuda")


def ships(height, width):
    """Pale hulls of several sizes on a dark sea, as 3×H×W."""
    rng = np.random.default_rng(0)
    sea = rng.normal((30, 60, 80), 3, (height, width, 3))
    for row in range(60, height - 100, 250):
        for col in range(60, width - 150, 330):
            y, x, beam = row + rng.integers(40), col + rng.integers(40), rng.integers(10, 24)
            sea[y : y + beam, x : x + 4 * beam] = rng.normal(
                (220, 200, 190), 10, (beam, 4 * beam, 3)
            )
    return sea.clip(0, 255).astype(np.uint8).transpose(2, 0, 1)


def windows_for(runtime, count):
    side = runtime.info.window
    return np.stack(np.split(ships(side, side * count), count, axis=2))


def test_auto_chooses_the_gpu():
    assert torch.cuda.get_device_name() in load_runtime().description


def test_half_precision_agrees_with_the_cpu(gpu):
    windows = windows_for(gpu, 5)
    found, expected = gpu.predict(windows), load_runtime(device="cpu").predict(windows)
    assert expected.max() > 0.5
    assert np.abs(found - expected).mean() < 1e-3
    assert ((found > 0.5) != (expected > 0.5)).sum() < 0.02 * (expected > 0.5).sum()


def test_a_window_does_not_depend_on_its_batch(gpu):
    windows = windows_for(gpu, gpu.batch_size + 3)
    together = gpu.predict(windows)
    assert np.array_equal(gpu.predict(windows[::-1])[::-1], together)
    assert np.array_equal(gpu.predict(windows[4:5])[0], together[4])


class Red(torch.nn.Module):
    """Returns the red channel, and counts how often Python runs it."""

    def __init__(self, extra=lambda image: None):
        super().__init__()
        self.extra, self.calls = extra, 0

    def forward(self, image):
        self.calls += 1
        self.extra(image)
        return image[:, :1].logit()


def red_runtime(network, batch_size):
    runtime = TorchRuntime(network, INFO, "cuda")
    runtime.batch_size = batch_size
    np.testing.assert_allclose(runtime.predict(NOISE), NOISE[:, :1] / 255, atol=1e-5)
    return runtime


def test_batches_are_replayed_without_python():
    network = Red()
    runtime = red_runtime(network, 2)
    calls = network.calls
    runtime.predict(NOISE)
    assert network.calls == calls


def test_a_network_that_cannot_be_recorded_still_runs():
    network = Red(lambda image: image.sum().item())
    red_runtime(network, 2)
    assert network.calls >= 6


def test_the_batch_halves_when_memory_runs_out():
    def greedy(image):
        torch.empty(2**42 if len(image) > 4 else 1, device=image.device)

    assert red_runtime(Red(greedy), 16).batch_size == 4


def test_detection_agrees_with_the_cpu_at_any_block_size(tmp_path, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    from rsisod.inference import grid

    scene = tmp_path / "scene.png"
    Image.fromarray(ships(2300, 1100).transpose(1, 2, 0)).save(scene)

    def detect(device):
        saliency = tmp_path / "saliency.tif"
        found = rsisod.detect(scene, device=device, min_score=0, saliency=saliency, overwrite=True)
        with rasterio.open(saliency) as saved:
            return len(found), saved.read(1)

    (cpu_count, cpu), (count, found) = detect("cpu"), detect("cuda")
    assert cpu_count > 0
    assert count == pytest.approx(cpu_count, abs=1, rel=0.05)
    assert np.abs(found - cpu).mean() < 1e-3
    monkeypatch.setattr(grid, "BLOCK_WIDTH", 300)
    assert np.array_equal(detect("cuda")[1], found)


def test_all_channels_of_a_wide_scene_fit_on_a_small_card(tmp_path):
    pytest.importorskip("rasterio")
    torch.cuda.empty_cache()
    taken = torch.empty(
        max(torch.cuda.mem_get_info()[0] - 3 * 2**30, 0), dtype=torch.uint8, device="cuda"
    )
    found = rsisod.detect(ships(5000, 9000), device="cuda", classes="all", min_score=0)
    del taken
    assert len(found) > 0
