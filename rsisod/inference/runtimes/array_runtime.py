"""Models that take and return arrays on the host, whoever made them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsisod.errors import ModelError
from rsisod.inference.runtimes.interface import Map
from rsisod.inference.runtimes.output import (
    CONTRACT,
    Output,
    UnreadableError,
    channels_of,
    interpret,
    trial_window,
)
from rsisod.inference.runtimes.streams import StreamRuntime
from rsisod.models.deepness import Hints
from rsisod.models.metadata import INPUTS, RGB, Input, ModelInfo

FREE_WINDOW = 512  # for a model that states no size


class ArrayRuntime(StreamRuntime):
    """Gives a model its input as it wants it, and turns what comes back into probabilities.

    A subclass calls `_describe`, makes the model ready for `_call`, and then calls `_start`.

    Attributes:
        output: How the model's output is read.
    """

    _name: str
    _batch = 1

    @abstractmethod
    def _call(self, images: NDArray[np.float32], index: int | None) -> list[NDArray[Any]]:
        """Return the model's output of that `index`, or all of them, for N×C×H×W input."""

    def _describe(
        self, stored: ModelInfo | None, hints: Hints, window: int | None, model_input: str | None
    ) -> None:
        """Set `info`, but for the channels of a model that does not declare them."""
        if stored and model_input:
            raise ModelError(f"{self._name} declares its input: leave --model-input out")
        self._declared, self._hints = stored is not None, hints
        self._input_source = "as --model-input says" if model_input else "as its file says"
        if not (model_input or hints.input):
            self._input_source = "see --model-input"
        if stored is None:
            own = hints.window or FREE_WINDOW
            takes = INPUTS[model_input] if model_input else hints.input or Input()
            overlap = int(own * hints.overlap)
            stored = ModelInfo(
                input=takes, window=own, overlap=overlap, resolution=hints.resolution
            )
        self.info = stored.with_window(window)

    def _start(self, streams: int, output: Output | None = None) -> None:
        """Start the threads. Without a known `output`, first try the model on a window."""
        self.output = output or self._try()
        self.margin = self.output.margin
        self._start_streams(streams)

    def _try(self) -> Output:
        info, hints = self.info, self._hints
        names = [channel.name for channel in info.channels] if self._declared else hints.class_names
        raw = self._outputs([trial_window(info.input.count, info.window)] * self._batch, None)
        with self._naming_the_model():
            output = interpret(raw, self._batch, info.window, names, self._declared)
        if not self._declared:
            self.info = replace(info, channels=channels_of(output, names, hints.threshold))
            self.reading = (
                f"The model is given {info.input.describe()} ({self._input_source}), and its "
                f"output is read as {output.describe(len(raw))}"
            )
        return output

    def run(self, windows: Sequence[NDArray[np.uint8]], stop: Event | None = None) -> list[Map]:
        starts = range(0, len(windows), self._batch)
        batches = self._each(lambda at: self._infer(windows[at : at + self._batch]), starts, stop)
        return [map_ for batch in batches for map_ in batch]

    def _infer(self, windows: Sequence[NDArray[np.uint8]]) -> Map:
        (raw,) = self._outputs(windows, self.output.index)
        with self._naming_the_model():
            maps = self.output.decode(raw, windows[0].shape[1:])[: len(windows)]
        # Always a copy: maps that live long would fragment ONNX Runtime's arena.
        if self.certain == 1:
            return maps.clip(0, 1)
        maps *= self.certain
        return np.rint(maps, out=maps).clip(0, 255, out=maps).astype(np.uint8)

    def _outputs(
        self, windows: Sequence[NDArray[np.uint8]], index: int | None
    ) -> list[NDArray[Any]]:
        images = np.empty((self._batch, *windows[0].shape), np.float32)
        images[len(windows) :] = 0
        for image, window in zip(images, windows, strict=False):
            np.divide(window, np.float32(255), out=image)
        try:
            return self._call(_as_declared(images, self.info.input), index)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            side, reason = images.shape[-1], " ".join(str(error).split())[:300]
            raise ModelError(
                f"{self._name} fails on a window of {side}×{side} pixels: "
                f"try another --window ({reason})"
            ) from error

    @contextmanager
    def _naming_the_model(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            raise ModelError(f"{self._name} {error}") from None

    def _unfit(self, fault: str) -> ModelError:
        return ModelError(f"{self._name} {fault}: {CONTRACT}")


def _as_declared(images: NDArray[np.float32], takes: Input) -> NDArray[np.float32]:
    """Turn N×C×H×W levels in 0..1 into the order and the values that a model takes."""
    if takes.bands != RGB:
        images[:, :3] = images[:, [RGB.index(band) for band in takes.bands]]
    if takes.range != (0, 1):
        images *= takes.range[1] - takes.range[0]
        images += takes.range[0]
    if takes.is_standardised:
        images[:, :3] -= np.reshape(takes.mean, (3, 1, 1))
        images[:, :3] /= np.reshape(takes.std, (3, 1, 1))
    return images
