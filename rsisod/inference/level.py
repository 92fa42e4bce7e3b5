"""A scene at one scale: cutting its windows out, and blending their maps back together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.inference.chunks import Chunks
from rsisod.inference.fusion import mix_doubled
from rsisod.inference.grid import Axis, Cell, blend_weights, box_of, overlap_slices, spans
from rsisod.inference.runtimes.interface import Map, Runtime
from rsisod.options import MAX_OVERLAP
from rsisod.scene import Imagery, Patch, fill_invalid


class Level:
    """The windows of the working grid downsampled by `scale`. Boxes are on the working grid."""

    def __init__(self, scene: Imagery, runtime: Runtime, scale: int, overlap: int) -> None:
        self.scale = scale
        self._scene = scene
        self._runtime = runtime
        # A model that crops its output is given the margin too, and the windows are what is left.
        window, fit = runtime.info.window - 2 * runtime.margin, runtime.info.fits_windows
        overlap = min(overlap, int(window * MAX_OVERLAP))
        self._rows = Axis(-(-scene.height // scale), window, overlap, fit)
        self._cols = Axis(-(-scene.width // scale), window, overlap, fit)
        self._weights = cache(lambda side, leads: runtime.to_device(blend_weights(side, leads)))

    def cells(self, box: Window) -> list[Cell]:
        """List the windows that a box's result depends on, but for those outside the AOI."""
        rows, cols = (
            {index: self._reach(axis.span(index)) for index in axis.covering(self._support(span))}
            for axis, span in zip((self._rows, self._cols), spans(box), strict=True)
        )
        touches = self._scene.touches
        return [(row, col) for row in rows for col in cols if touches(box_of(rows[row], cols[col]))]

    def most_windows(self, box: Window) -> int:
        """Return how many windows a box of this size can depend on, wherever it lies."""
        sides = (self._rows, box.height), (self._cols, box.width)
        return math.prod(
            min(math.ceil((side / self.scale + axis.window) / axis.step), len(axis.starts))
            for axis, side in sides
        )

    def footprint(self, cell: Cell) -> tuple[range, range]:
        """Return the rows and columns of the working grid that a window is made from."""
        rows, cols = self._input(self._rows, cell[0]), self._input(self._cols, cell[1])
        scale = self.scale
        return (
            range(rows.start * scale, min(rows.stop * scale, self._scene.height)),
            range(cols.start * scale, min(cols.stop * scale, self._scene.width)),
        )

    def cut(
        self, cells: Sequence[Cell], chunks: Chunks
    ) -> Iterator[tuple[Cell, NDArray[np.uint8]]]:
        """Yield the model's input for each of the windows that holds any data."""
        if not cells:
            return
        rows, cols = (
            range(self._input(axis, min(indices)).start, self._input(axis, max(indices)).stop)
            for axis, indices in zip(
                (self._rows, self._cols), zip(*cells, strict=True), strict=True
            )
        )
        rgb, valid = chunks.read(box_of(rows, cols), self.scale)
        for row, col in cells:
            y, _ = overlap_slices(rows, self._input(self._rows, row))
            x, _ = overlap_slices(cols, self._input(self._cols, col))
            if valid[y, x].any():
                pixels = fill_invalid(Patch(rgb[:, y, x], valid[y, x]))
                # Beyond the scene's edge lie its mirror images.
                spare = [(0, 0), self._beyond(self._rows, row), self._beyond(self._cols, col)]
                yield (row, col), np.pad(pixels, spare, "symmetric") if np.any(spare) else pixels

    def _input(self, axis: Axis, index: int) -> range:
        """Return the pixels on the grid that the model is given for a window."""
        span, margin = axis.span(index), self._runtime.margin
        return range(max(span.start - margin, 0), min(span.stop + margin, axis.size))

    def _beyond(self, axis: Axis, index: int) -> tuple[int, int]:
        """Return how far the model's input reaches off each end of the grid."""
        given = self._input(axis, index)
        before = given.start - (axis.starts[index] - self._runtime.margin)
        return before, axis.window + 2 * self._runtime.margin - before - len(given)

    def blend(self, box: Window, maps: Mapping[Cell, Map], channels: int) -> Map:
        """Return this level's probabilities round a box, from the maps of its windows."""
        rows, cols = map(self._support, spans(box))
        runtime = self._runtime
        blended = runtime.blank(channels, len(rows), len(cols))
        places = {col: self._place(self._cols, col, cols) for col in self._cols.covering(cols)}
        for row, group in groupby(sorted(maps), lambda cell: cell[0]):
            cells = list(group)
            for to_y, y, weight_y in self._place(self._rows, row, rows):
                strip = blended[:, to_y]
                if weight_y is not None:
                    strip = runtime.blank(*strip.shape)
                for cell in cells:
                    for to_x, x, weight_x in places[cell[1]]:
                        if weight_x is None:
                            strip[:, :, to_x] = maps[cell][:, y, x]
                        else:
                            runtime.lerp(strip[:, :, to_x], maps[cell][:, y, x], weight_x)
                if weight_y is not None:
                    runtime.lerp(blended[:, to_y], strip, weight_y[:, None])
        return blended

    def enlarge(self, box: Window, blended: Map) -> Map:
        """Return the box on the working grid, from any channels of what `blend` gave for it."""
        blended = self._runtime.as_floats(blended)
        if self.scale == 1:
            return blended
        rows, cols = spans(box)
        wide = self._upsample(blended, 2, self._support(cols), cols)
        return self._upsample(wide, 1, self._support(rows), rows)

    def mix_into(self, box: Window, target: Map, blended: Map, share: float) -> None:
        """Move one channel of a box by `share` towards that channel of what `blend` gave."""
        if target.dtype != np.uint8 or self.scale != 2:
            self._runtime.lerp(target, self.enlarge(box, blended[None])[0], share)
            return
        supports = [self._support(span) for span in spans(box)]
        for dim, support in enumerate(supports, 1):
            self._hold_edges(blended[None], dim, support)
        top, left = (a.start - (2 * b.start + 1) for a, b in zip(spans(box), supports, strict=True))
        mix_doubled(target, blended, share, top, left)

    def _hold_edges(self, coarse: Map, dim: int, support: range) -> None:
        """Let the edge's value hold beyond the grid's outermost centres."""
        if support.start < 0:
            coarse[_at(dim, 0)] = coarse[_at(dim, 1)]
        if support.stop > (self._cols if dim == 2 else self._rows).size:
            coarse[_at(dim, -1)] = coarse[_at(dim, -2)]

    def _place(self, axis: Axis, index: int, span: range) -> list[tuple[slice, slice, Map | None]]:
        """Return where each part of a window goes in `span`, that part, and its weights.

        The part that no earlier window reaches has no weights, since it is only copied.
        """
        start, leads = axis.starts[index], axis.leads(index)
        shared = axis.window - min(leads, default=axis.window)
        parts = []
        for first, last in (0, shared), (shared, axis.window):
            target, inside = overlap_slices(span, range(start + first, start + last))
            if target.start < target.stop:
                source = slice(first + inside.start, first + inside.stop)
                weights = self._weights(axis.window, leads)[source] if last == shared else None
                parts.append((target, source, weights))
        return parts

    def _upsample(self, coarse: Map, dim: int, support: range, span: range) -> Map:
        """Interpolate linearly along a dimension, from the pixels `support` to `span`."""
        self._hold_edges(coarse, dim, support)
        scale = self.scale
        before = coarse[_at(dim, slice(-1))]
        step = coarse[_at(dim, slice(1, None))] - before
        shape = list(step.shape)
        shape[dim] *= scale
        fine = self._runtime.zeros(*shape)
        for phase in range(scale):
            fraction = (scale // 2 + phase + 0.5) / scale - 0.5
            part = step * fraction
            part += before
            fine[_at(dim, slice(phase, None, scale))] = part
        skip = span.start - (support.start * scale + scale // 2)
        return fine[_at(dim, slice(skip, skip + len(span)))]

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


def _at(dim: int, index: int | slice) -> tuple[int | slice, ...]:
    return (*[slice(None)] * dim, index)
