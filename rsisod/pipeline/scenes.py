"""Taking a run's scenes in turn, with the small ones that follow already under way."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

from rsisod.models.metadata import ModelInfo
from rsisod.options import DetectOptions, ReadOptions
from rsisod.pipeline.blocks import Runner, TracedBlock, TracedBlocks
from rsisod.pipeline.journal import Journal, digest
from rsisod.pipeline.loading import LoadedModel
from rsisod.pipeline.opening import open_for_model
from rsisod.pipeline.passes import Pass, plan_passes, workload
from rsisod.progress import Reporter
from rsisod.scene import Scene, Source

RUN_AHEAD_UP_TO = 2048**2  # pixels; a larger scene has the blocks to keep a machine busy by itself
STOP_SECONDS = 3  # A cluster without workers would keep a scene waiting for ever.


@dataclass
class Job:
    """An open scene and what is to be run on it.

    Attributes:
        resumed: The share that an interrupted run had done.
        finished: Its blocks, if they were run ahead.
    """

    scene: Scene
    passes: list[Pass]
    runner: Runner
    journal: Journal
    resumed: float
    finished: list[TracedBlock] | None = None

    @property
    def scales(self) -> list[int]:
        """The scale of each pass."""
        return [each.scale for each in self.passes]

    def blocks(self, progress: Callable[[float], None]) -> TracedBlocks:
        """Yield its blocks in order."""
        if self.finished is None:
            yield from self.journal.blocks(self.passes, self.runner, progress)
        else:
            progress(1)
            yield from self.finished


class _Stop(Event, Reporter):
    """Ends the work that reports to it, once it is set."""

    def progress(self, stage: str, done: float, total: float) -> None:
        if self.is_set():
            raise CancelledError


@dataclass
class SceneQueue:
    """Opens scenes in order, and runs the next few meanwhile if they are small.

    Attributes:
        folder: Where their journals go.
        metadata: What describes the run. A journal is resumed only under the same.
    """

    sources: Sequence[Source]
    model: LoadedModel
    info: ModelInfo
    reading: ReadOptions
    options: DetectOptions
    folder: Path
    metadata: dict[str, str]
    _ahead: dict[int, Future[Job]] = field(default_factory=dict)
    _pool: ThreadPoolExecutor | None = None
    _stop: _Stop = field(default_factory=_Stop)

    def take(self, index: int, reporter: Reporter) -> Job:
        """Return a scene's job, or raise what opening or running it raised."""
        if index not in self._ahead:
            job = self._open(index, reporter)
        else:
            wait([self._ahead[index]])  # It stays listed until then, for `close`.
            job = self._ahead.pop(index).result()
        if (count := job.runner.scenes_at_once) > 1:
            self._pool = self._pool or ThreadPoolExecutor(count, thread_name_prefix="rsisod-scene")
            for later in range(index + 1, len(self.sources))[: 2 * count]:
                if later not in self._ahead:
                    self._ahead[later] = self._pool.submit(self._run_ahead, later)
        return job

    def close(self) -> None:
        """Stop the scenes that are under way."""
        if self._pool:
            self._stop.set()
            started = [future for future in self._ahead.values() if not future.cancel()]
            self._pool.shutdown(wait=not wait(started, STOP_SECONDS).not_done)

    def _open(self, index: int, reporter: Reporter) -> Job:
        with open_for_model(self.sources[index], self.reading, self.info, reporter) as scene:
            saliency = self.options.saliency
            passes = plan_passes(scene, scene.region, self.info, self.options, bool(saliency))
            # Each scene stands for them all, so that their order decides nothing.
            pixels = len(self.sources) * workload(passes)
            device = self.model.options.device, self.model.is_large(pixels)
            run = digest(scene.fingerprint(), self.metadata, device, saliency)
            runner, journal = self.model.runner(pixels), Journal(self.folder / run)
            return Job(scene, passes, runner, journal, journal.share_done(passes, runner))

    def _run_ahead(self, index: int) -> Job:
        job = self._open(index, self._stop)
        if workload(job.passes) <= RUN_AHEAD_UP_TO:
            job.finished = list(job.blocks(partial(self._stop.progress, "", total=1)))
        return job
