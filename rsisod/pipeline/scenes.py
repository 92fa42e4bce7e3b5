"""Taking a run's scenes in turn, with the small ones that follow already under way."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

from rsisod.models.metadata import ModelInfo
from rsisod.options import DetectOptions, ReadOptions
from rsisod.pipeline.blocks import Runner, TracedBlock, TracedBlocks
from rsisod.pipeline.journal import Journal, digest
from rsisod.pipeline.passes import Pass, open_for_model, pixels_of, plan_passes
from rsisod.progress import Reporter
from rsisod.scene import Scene, Source

SMALL = 2048**2  # pixels; a larger scene has the blocks to keep a machine busy by itself


@dataclass
class Job:
    """An open scene and what is to be run on it.

    Attributes:
        resumed: What `share_done` was before it was run ahead.
        finished: Its blocks, if they were run ahead.
    """

    scene: Scene
    passes: list[Pass]
    journal: Journal
    resumed: float = 0
    finished: list[TracedBlock] | None = None

    def share_done(self, runner: Runner) -> float:
        """Return the share that an interrupted run had done."""
        return self.resumed if self.finished else self.journal.share_done(self.passes, runner)

    def blocks(self, runner: Runner, progress: Callable[[float], None]) -> TracedBlocks:
        """Yield its blocks in order."""
        if self.finished is None:
            yield from self.journal.blocks(self.passes, runner, progress)
        else:
            progress(1)
            yield from self.finished


class SceneQueue(ExitStack):
    """Opens scenes in order. Once it has a runner, it also runs the next few if they are small."""

    def __init__(
        self,
        sources: Sequence[Source],
        reading: ReadOptions,
        info: ModelInfo,
        options: DetectOptions,
        folder: Path,
        settings: object,
    ) -> None:
        """Journals go into `folder`, and are resumed only under the same `settings`."""
        super().__init__()
        self._sources, self._reading, self._info = sources, reading, info
        self._options, self._folder, self._settings = options, folder, settings
        self._ahead: dict[int, Future[Job]] = {}
        self._pool: ThreadPoolExecutor | None = None
        self._stop = _Stop()

    def take(self, index: int, reporter: Reporter) -> Job:
        """Return a scene's job, or raise what opening or running it raised."""
        started = self._ahead.pop(index, None)
        return started.result() if started else self._open(index, reporter)

    def run_ahead(self, index: int, runner: Runner) -> None:
        """Start on the scenes that follow the one at `index`."""
        count = runner.scenes_at_once
        if count > 1 and self._pool is None:
            self._pool = ThreadPoolExecutor(count, thread_name_prefix="rsisod-scene")
            self.callback(self._close_rest)
        for later in range(index + 1, len(self._sources))[: 2 * count]:
            if self._pool and later not in self._ahead:
                self._ahead[later] = self._pool.submit(self._prepare, later, runner)

    def _open(self, index: int, reporter: Reporter) -> Job:
        scene = open_for_model(self._sources[index], self._reading, self._info, reporter)
        with scene:
            keep = bool(self._options.saliency)
            passes = plan_passes(scene, scene.region, self._info, self._options, keep)
            run = digest(scene.fingerprint(), self._settings)
            return Job(scene, passes, Journal(self._folder / run))

    def _prepare(self, index: int, runner: Runner) -> Job:
        job = self._open(index, self._stop)
        if pixels_of(job.passes) <= SMALL:
            job.resumed = job.share_done(runner)
            job.finished = list(job.blocks(runner, partial(self._stop.progress, "", total=1)))
        return job

    def _close_rest(self) -> None:
        assert self._pool is not None
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)


class _Stop(Event, Reporter):
    """Ends the work that reports to it, once it is set."""

    def progress(self, stage: str, done: float, total: float) -> None:
        if self.is_set():
            raise CancelledError
