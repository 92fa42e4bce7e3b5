"""Running the same blocks on Dask workers, which need the scene's files but not the model's."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

import dask
import distributed
from rasterio.windows import Window

from rsisod._version import __version__
from rsisod.errors import InputError, RsisodError
from rsisod.inference.runtimes import Runtime, open_runtime
from rsisod.inference.runtimes.openvino_runtime import accelerated
from rsisod.models.locate import ModelFiles
from rsisod.options import ModelOptions
from rsisod.pipeline.blocks import (
    OnFinished,
    Runner,
    TracedBlock,
    TracedBlocks,
    results_in_order,
    run_blocks,
)
from rsisod.pipeline.passes import Pass

CONNECT_SECONDS = 10
MOST_SCENES = 64  # small ones under way at a time, each with a thread on this machine
BLOCKS_A_TASK = 16  # windows between two tasks run twice, so a task takes many blocks in a row
BLOCKS_A_TASK_WITH_PROBABILITY = 4  # each then sends 20 MB home, or 40 MB with many channels

_loading = Lock()
_loaded: dict[tuple[str, bool], Runtime] = {}  # a worker's latest model


@dataclass(frozen=True)
class PackedModel:
    """A model on its way to the workers: its files' contents by name, and how to run it."""

    key: str
    names: tuple[str | None, str | None]
    contents: dict[str, bytes]
    options: ModelOptions

    def unpack(self, large: bool) -> Runtime:
        """Load the model on a worker, once for all of its threads and tasks."""
        with _loading:
            if (self.key, large) not in _loaded:
                for stale in [key for key in _loaded if key[0] != self.key]:
                    del _loaded[stale]
                _loaded[self.key, large] = self._load(large)
            return _loaded[self.key, large]

    def _load(self, large: bool) -> Runtime:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in self.contents.items():
                Path(folder, name).write_bytes(content)
            files = ModelFiles(*(Path(folder, name) if name else None for name in self.names))
            cores, given = distributed.get_worker().state.nthreads, self.options
            runtime = open_runtime(files, given.device, given.window, cores, given.model_input)
            return accelerated(runtime) if large else runtime


@contextmanager
def open_cluster(
    files: ModelFiles, options: ModelOptions, block_height: int
) -> Iterator[Callable[[bool], Runner]]:
    """Connect to a scheduler and give it the model. Yield the runner of a small or a large job."""
    try:
        client: Any = distributed.Client(  # type: ignore[no-untyped-call]
            options.scheduler, timeout=CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            "no Dask scheduler answers at the --scheduler address: start one with "
            "`dask scheduler`, and pass the address that it prints"
        ) from error
    with client:
        workers = client.nthreads()
        place = (
            f"{len(workers)} Dask worker(s) with {sum(workers.values())} thread(s)"
            if workers
            else "Dask, once a worker joins the scheduler"
        )
        model, scenes = _send(client, files, options), min(2 * sum(workers.values()), MOST_SCENES)
        yield lambda large: Runner(
            partial(_run_on_workers, client, model, large), place, block_height, scenes
        )


def _send(client: Any, files: ModelFiles, options: ModelOptions) -> Any:
    names = (files.onnx.name if files.onnx else None, files.torch.name if files.torch else None)
    contents = {path.name: path.read_bytes() for path in files.paths()}
    packed = partial(PackedModel, uuid4().hex, names, contents, options)
    return _send_once(client, packed, "model")


def _send_once(client: Any, make: Callable[[], object], name: str) -> Any:
    """Send data as a task: unlike scattered data, that outlives the workers that hold it."""
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10 GB"}):
        return client.submit(make, key=f"rsisod-{name}-{uuid4().hex}")


def _run_on_workers(
    client: Any,
    model: Any,
    large: bool,
    pass_: Pass,
    boxes: Sequence[Window],
    on_finished: OnFinished,
) -> TracedBlocks:
    threads = max(sum(client.nthreads().values()), 1)
    most = BLOCKS_A_TASK_WITH_PROBABILITY if pass_.keep_probability else BLOCKS_A_TASK
    size = min(max(len(boxes) // (2 * threads), 1), most)
    # As bytes, so that the scheduler does not open the scene and each task has its own.
    task = partial(_run_task, __version__, large)
    pickled = _send_once(client, partial(bytes, pickle.dumps(pass_)), "scene")
    started = (
        # Earlier blocks go first, also after a lost worker, since results are taken in order.
        client.submit(
            task, pickled, model, boxes[first : first + size], pure=False, priority=-first
        )
        for first in range(0, len(boxes), size)
    )
    ahead = 2 * threads if pass_.keep_probability else max(4 * threads, 64)
    try:
        for traced in chain.from_iterable(results_in_order(started, ahead)):
            on_finished(traced)
            yield traced
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise RsisodError(
            "the cluster gave up, as its scheduler stopped or one task killed several workers: "
            "check their logs and memory, then run the same command to go on"
        ) from error


def _run_task(
    version: str, large: bool, pickled: bytes, model: PackedModel, boxes: Sequence[Window]
) -> list[TracedBlock]:
    if version != __version__:
        raise RsisodError(f"a worker has rsisod {__version__}, not {version}: install the same")
    pass_: Pass = pickle.loads(pickled)
    try:
        # One block at a time: the worker's other threads overlap it with tasks of their own.
        return list(run_blocks(model.unpack(large), 1, pass_, boxes, on_finished=lambda _: None))
    except RsisodError as error:
        raise type(error)(f"on a Dask worker, {error}") from None
