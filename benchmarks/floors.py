"""The least that a feature could cost: the bare network, or a library's plain call."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import geopandas
import numpy as np
import rasterio
import rasterio.shutil
from processes import timed

from rsisod.inference.runtimes.array_runtime import ArrayRuntime
from rsisod.inference.runtimes.openvino_runtime import OpenVinoRuntime
from rsisod.inference.runtimes.streams import StreamRuntime

SAMPLED = 24  # windows of one shape, whose time stands for all of them


@contextmanager
def recording_windows() -> Iterator[Callable[[], float]]:
    """Yield a function that times the windows run in this block again, alone and on all cores."""
    seen: Counter[tuple[Any, ...]] = Counter()

    def spy(run: Callable[..., Any], runtime: Any, windows: Any, stop: Any = None) -> Any:
        seen.update((run, runtime, window.shape) for window in windows)
        return run(runtime, windows, stop)

    def replay() -> float:
        total = 0.0
        for (run, runtime, shape), count in seen.items():
            windows = [np.random.default_rng(0).integers(0, 256, shape, np.uint8)] * SAMPLED
            total += timed(partial(run, runtime, windows)) * count / SAMPLED
        return total

    with ExitStack() as stack:
        for kind in ArrayRuntime, OpenVinoRuntime:
            stack.enter_context(
                mock.patch.object(kind, "run", autospec=True, side_effect=partial(spy, kind.run))
            )
        stack.enter_context(mock.patch.object(StreamRuntime, "close"))
        yield replay
    for runtime in {key[1] for key in seen}:
        runtime.close()


def plain_read(path: object) -> float:
    """Time GDAL reading every pixel once, on all cores."""

    def read() -> None:
        with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(path) as raster:
            for window in rasterio.windows.subdivide(
                rasterio.windows.Window(0, 0, *raster.shape[::-1]), 1024, 4096
            ):
                raster.read(window=window)

    return timed(read)


def plain_write(raster: Path, copy: Path) -> float:
    """Time GDAL copying a raster and its overviews."""
    options = {"compress": "deflate", "zlevel": 1, "tiled": True, "num_threads": "all_cpus"}
    return timed(partial(rasterio.shutil.copy, raster, copy, copy_src_overviews=True, **options))


def geopandas_write(objects: geopandas.GeoDataFrame, path: Path) -> float:
    """Time GeoPandas writing the same objects in the format that `path` ends in."""

    def write() -> None:
        frame = objects.to_crs(4326) if path.suffix in (".geojson", ".kml", ".csv") else objects
        own = {".parquet": frame.to_parquet, ".csv": frame.to_csv}
        own.get(path.suffix, partial(frame.to_file, use_arrow=True))(path)

    return timed(write)


def training_rates(run: Path) -> tuple[float, float]:
    """Return a run's samples a second, and those of a plain loop over one batch in memory."""
    import torch

    from rsisod.models.file import load_trained
    from rsisod.training.allocator import keeping_freed_memory
    from rsisod.training.config import read_settings
    from rsisod.training.precision import has_fast_bfloat16

    network, info = load_trained(run)
    config, steps = read_settings(run / "config.yaml"), 8
    size, side = config["batch_size"], config["layers"]["crop"]
    images = torch.rand(size, 3, side, side).to(memory_format=torch.channels_last)
    network.train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5)

    def step() -> None:
        with torch.autocast("cpu", enabled=config["bfloat16"] and has_fast_bfloat16("cpu")):
            logits = network(images)
        torch.nn.functional.softplus(logits.float()).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    with keeping_freed_memory():
        step()
        seconds = sum(timed(step) for _ in range(steps))
    done = info.provenance
    return done["samples"] / done["minutes"] / 60, steps * size / seconds
