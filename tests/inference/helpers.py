"""Scenes for tests of the pipeline, and ways to watch a run."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import rasterio
from affine import Affine

from rsisod.inference import chunks, grid
from rsisod.inference.predictor import Predictor
from rsisod.inference.runtimes.interface import Runtime
from rsisod.progress import Reporter

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 5_700_000)
EXACT = {"simplify": 0, "min_area": 0, "min_score": 0}


def blobs(height, width, seed=0, size=9):
    """A red band of winding objects with holes, which cross many windows and blocks."""
    noise = np.random.default_rng(seed).normal(size=(height + size, width + size))
    total = noise.cumsum(0).cumsum(1)
    boxes = (
        total[size:, size:] - total[:-size, size:] - total[size:, :-size] + total[:-size, :-size]
    )
    return (128 + 60 * boxes / size).clip(1, 255).astype(np.uint8)


def write_scene(path, red, transform=UTM, crs="EPSG:32631", valid=None, **profile):
    """Write an RGB GeoTIFF whose other two bands are mid-grey."""
    rgb = np.stack([red, *np.full((2, *red.shape), 128, np.uint8)])
    if valid is not None:
        rgb *= valid
        profile["nodata"] = 0
    size = {"count": 3, "height": red.shape[0], "width": red.shape[1], "dtype": "uint8"}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **size, **profile) as out:
        out.write(rgb)
    return path


@contextmanager
def block_size(width, height, chunk=48):
    with (
        mock.patch.object(grid, "BLOCK_WIDTH", width),
        mock.patch.object(chunks, "CHUNK", chunk),
        mock.patch.object(Runtime, "block_height", height),
    ):
        yield


@contextmanager
def windows_seen():
    """Collect every window that ONNX Runtime is given."""
    from rsisod.inference.runtimes.onnx_runtime import OnnxRuntime

    seen, run = [], OnnxRuntime.run

    def spy(self, windows, stop=None):
        seen.extend(windows)
        return run(self, windows, stop)

    with mock.patch.object(OnnxRuntime, "run", spy):
        yield seen


class At(Reporter):
    """Calls `action` once, when the run first reports at least `share`."""

    def __init__(self, share, action):
        self.share, self.action = share, action

    def progress(self, stage, done, total):
        if self.action and done / total >= self.share:
            action, self.action = self.action, None
            action()


class Messages(Reporter, list):
    """Keeps the messages of a run."""

    def message(self, text):
        self.append(text)

    def __bool__(self):
        return True


def assert_same_objects(found, expected):
    assert len(expected) > 0
    assert found.geometry.to_wkb().tolist() == expected.geometry.to_wkb().tolist()
    assert found.drop(columns="geometry").equals(expected.drop(columns="geometry"))


def predict_box(scene, runtime, box, **settings):
    """Return one block of a model with one channel, under other settings than its own."""
    predictor = Predictor(scene, runtime, replace(runtime.info, **settings), [0])
    block = predictor.predict(predictor.plan(box))
    return replace(block, values=block.probability[0])
