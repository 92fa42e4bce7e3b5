"""Running blocks on this machine, with reading, inference and tracing side by side."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, TypeVar

from rasterio.windows import Window

from rsisod.inference.predictor import Plan, Predictor
from rsisod.inference.runtimes import Runtime
from rsisod.pipeline.passes import Pass
from rsisod.scene import Block
from rsisod.scene.block import widened
from rsisod.vector import Pieces

T = TypeVar("T")


class TracedBlock(NamedTuple):
    """A finished block: its pass's scale, its outlines, and its probabilities if they are kept."""

    scale: int
    layers: list[Pieces]
    block: Block | None


TracedBlocks: TypeAlias = Generator[TracedBlock, None, None]
OnFinished: TypeAlias = Callable[[TracedBlock], None]


@dataclass(frozen=True)
class Runner:
    """Something that runs a model on blocks: this machine or a cluster.

    Attributes:
        run: Yields a pass's blocks in the order given, having passed each to `OnFinished`.
        place: Where it runs, for people.
        block_height: The rows of a block.
        scenes_at_once: How many small scenes must be under way to keep it busy.
    """

    run: Callable[[Pass, Sequence[Window], OnFinished], TracedBlocks]
    place: str
    block_height: int
    scenes_at_once: int


def run_blocks(
    runtime: Runtime, threads: int, pass_: Pass, boxes: Sequence[Window], on_finished: OnFinished
) -> TracedBlocks:
    """Yield each block's result in order, with up to `threads` blocks under way at a time."""
    tracer = pass_.tracer
    predictor = Predictor(pass_.imagery, runtime, pass_.info, tracer.indices)

    def work(box: Window, plan: Plan) -> TracedBlock:
        block = predictor.predict(plan)
        kept = block.crop(box) if pass_.keep_probability else None
        traced = TracedBlock(pass_.scale, tracer(block, box), kept)
        on_finished(traced)
        return traced

    room: AbstractContextManager[int] = nullcontext(threads)
    if runtime.memory and boxes:
        largest = max(boxes, key=lambda box: box.width * box.height)
        size = predictor.block_bytes(widened(largest, tracer.margin, pass_.region))
        room = runtime.memory.reserve(size, min(threads, len(boxes)))
    with room as threads:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="rsisod-block")
        try:
            started = (
                pool.submit(work, box, predictor.plan(widened(box, tracer.margin, pass_.region)))
                for box in boxes
            )
            yield from results_in_order(started, ahead=threads)
        finally:
            predictor.cancel()
            pool.shutdown(cancel_futures=True)
            pass_.imagery.close()


def results_in_order(futures: Iterable[Future[T]], ahead: int) -> Generator[T, None, None]:
    """Yield the results of lazily started futures, keeping `ahead` more of them started."""
    pending: deque[Future[T]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
