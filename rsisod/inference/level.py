"""A scene at one scale: cutting its windows out, and blending their maps back together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.inference.grid import Axis, blend_weights, box_of, overlap_slices, spans
from rsisod.inference.runtimes.base import Map, Runtime
from rsisod.scene import Patch, Scene, fill_invalid

Cell: TypeAlias = tuple[int, int]
"""A window's row and column among a level's windows."""


class Level:
    """The windows of the working grid downsampled by `scale`. Boxes are on the working grid."""

    def __init__(self, scene: Scene, runtime: Runtime, scale: int, overlap: int) -> None:
        self.scale = scale
        self._scene = scene
        self._runtime = runtime
        self._window = window = runtime.info.window
        self._rows = Axis(-(-scene.height // scale), window, overlap)
        self._cols = Axis(-(-scene.width // scale), window, overlap)
        self._weights = cache(lambda leads: runtime.to_device(blend_weights(window, leads)))

    def cells(self, box: Window) -> list[Cell]:
        """List the windows that a box's result depends on, but for those outside the AOI."""
        rows, cols = map(self._support, spans(box))
        return [
            (row, col)
            for row in self._rows.covering(rows)
            for col in self._cols.covering(cols)
            if self._scene.touches(box_of(*map(self._reach, self.spans((row, col)))))
        ]

    def spans(self, cell: Cell) -> tuple[range, range]:
        """Return a window's rows and columns at this scale."""
        return self._rows.span(cell[0]), self._cols.span(cell[1])

    def read(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, Patch]]:
        """Cut out windows, with one read for each stretch of neighbouring columns."""
        columns = sorted({col for _, col in cells})
        stretch_of = {col: col - position for position, col in enumerate(columns)}
        by_column = sorted(cells, key=lambda cell: cell[1])
        for _, group in groupby(by_column, lambda cell: stretch_of[cell[1]]):
            found = {cell: self.spans(cell) for cell in group}
            rows, cols = (
                range(min(span.start for span in side), max(span.stop for span in side))
                for side in zip(*found.values(), strict=True)
            )
            rgb, valid = self._scene.read(box_of(rows, cols), self.scale)
            for cell, (cell_rows, cell_cols) in found.items():
                y, x = overlap_slices(rows, cell_rows)[0], overlap_slices(cols, cell_cols)[0]
                yield cell, Patch(rgb[:, y, x], valid[y, x])

    def model_input(self, patch: Patch) -> NDArray[np.uint8]:
        """Fill a window's invalid pixels, and mirror it outwards if the scene is too small."""
        rgb = fill_invalid(patch)
        if rgb.shape[1:] == (self._window, self._window):
            return rgb
        spare = [self._window - side for side in rgb.shape[1:]]
        return np.pad(rgb, [(0, 0), *((n - n // 2, n // 2) for n in spare)], "symmetric")

    def blend(self, box: Window, maps: Mapping[Cell, Map]) -> Map:
        """Return a box's probabilities on the working grid, from the maps of its windows."""
        box_rows, box_cols = spans(box)
        rows, cols = self._support(box_rows), self._support(box_cols)
        runtime = self._runtime
        blended = runtime.zeros(len(rows), len(cols))
        for row, cells in groupby(sorted(maps), lambda cell: cell[0]):
            to_y, y, weight_y = self._place(self._rows, row, rows)
            strip = runtime.zeros(y.stop - y.start, len(cols))
            for cell in cells:
                to_x, x, weight_x = self._place(self._cols, cell[1], cols)
                runtime.lerp(strip[:, to_x], maps[cell][y, x], weight_x)
            runtime.lerp(blended[to_y], strip, weight_y[:, None])
        if self.scale == 1:
            return blended
        wide = self._upsample(blended, 1, cols, box_cols)
        return self._upsample(wide, 0, rows, box_rows)

    def _place(self, axis: Axis, index: int, span: range) -> tuple[slice, slice, Map]:
        """Return where a window goes in `span`, the part of it that does, and its weights."""
        start = axis.starts[index]
        target, source = overlap_slices(span, range(start, start + self._window))
        return target, source, self._weights(axis.leads(index))[source]

    def _upsample(self, coarse: Map, dim: int, support: range, span: range) -> Map:
        """Interpolate linearly along a dimension, from the pixels `support` to `span`."""

        def at(index: int | slice) -> tuple[int | slice, ...]:
            return (slice(None), index) if dim else (index,)

        # Beyond the grid's outermost centres, the edge's value holds.
        if support.start < 0:
            coarse[at(0)] = coarse[at(1)]
        if support.stop > (self._cols if dim else self._rows).size:
            coarse[at(-1)] = coarse[at(-2)]
        scale = self.scale
        before = coarse[at(slice(-1))]
        step = coarse[at(slice(1, None))] - before
        shape = list(step.shape)
        shape[dim] *= scale
        fine = self._runtime.zeros(*shape)
        for phase in range(scale):
            fraction = (scale // 2 + phase + 0.5) / scale - 0.5
            fine[at(slice(phase, None, scale))] = before + step * fraction
        skip = span.start - (support.start * scale + scale // 2)
        return fine[at(slice(skip, skip + len(span)))]

    def _support(self, span: range) -> range:
        """Return this level's pixels whose centres enclose the working pixels `span`."""
        if self.scale == 1:
            return span
        first, last = ((pixel - self.scale // 2) // self.scale for pixel in (span[0], span[-1]))
        return range(first, last + 2)

    def _reach(self, span: range) -> range:
        """Return the working pixels that this level's pixels `span` have a say in."""
        margin = self.scale // 2
        return range(span.start * self.scale - margin, span.stop * self.scale + margin)
