"""Running windows side by side on the host."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event
from typing import TypeVar

import numpy as np

from rsisod.inference.runtimes.interface import MOST_THREADS, Map, Runtime

T = TypeVar("T")


class StreamRuntime(Runtime):
    """Runs windows side by side on the host, each on a thread of its own."""

    def _start_streams(self, streams: int) -> None:
        # Many channels wait to be blended as bytes, in a quarter of the memory.
        self.certain = 255 if len(self.info.channels) > 1 else 1
        self.scenes_at_once = min(streams + 1, MOST_THREADS)
        self._streams = ThreadPoolExecutor(streams, thread_name_prefix="rsisod-model")

    def _each(self, infer: Callable[[int], T], starts: range, stop: Event | None) -> list[T]:
        def unless_stopped(start: int) -> T:
            if stop and stop.is_set():
                raise CancelledError
            return infer(start)

        return list(self._streams.map(unless_stopped, starts))

    def blank(self, *shape: int) -> Map:
        return np.zeros(shape, np.float32 if self.certain == 1 else np.uint8)

    def close(self) -> None:
        self._streams.shutdown()
