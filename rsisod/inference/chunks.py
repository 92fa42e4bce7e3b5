"""Reading each part of a scene once, for all the scales and all the blocks that need it."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.inference.grid import Cell, box_of, overlap_slices, spans
from rsisod.scene import Imagery, Patch
from rsisod.scene.resampling import Grid, reduced

CHUNK = 512  # a multiple of the usual tile sizes, so that no tile is decoded twice


@dataclass
class Chunks:
    """The square chunks of a scene that one block needs. Earlier blocks read those not `owned`."""

    scene: Imagery
    bands: int
    patches: dict[Cell, Future[Patch]]
    owned: list[Cell]

    def load(self) -> None:
        """Read the owned chunks, those side by side in one go, as suits files stored in rows."""
        with propagating_errors(self.patches[cell] for cell in self.owned):
            runs = groupby(enumerate(self.owned), lambda item: (item[1][0], item[1][1] - item[0]))
            for (row, _), run in runs:
                columns = [col for _, (_, col) in run]
                rows = _span(row, row, self.scene.height)
                cols = _span(columns[0], columns[-1], self.scene.width)
                rgb, valid = self.scene.read(box_of(rows, cols))
                for place, col in enumerate(columns):
                    x = slice(place * CHUNK, (place + 1) * CHUNK)
                    self.patches[row, col].set_result(Patch(rgb[:, :, x], valid[:, x]))

    def read(self, box: Window, scale: int) -> Patch:
        """Return what `Scene.read` would, but with chunks that nothing needs left invalid."""
        whole = Grid(self.scene.width, self.scene.height, self._read)
        return reduced(whole, scale).read(box)

    def validity(self, box: Window) -> NDArray[np.bool_]:
        """Return the validity alone of a box of the working grid."""
        valid = np.zeros((box.height, box.width), bool)
        for patch, target, source in self._parts(box):
            valid[target] = patch.valid[source]
        return valid

    def _read(self, box: Window) -> Patch:
        rgb = np.zeros((self.bands, box.height, box.width), np.uint8)
        for patch, target, source in self._parts(box):
            rgb[:, *target] = patch.rgb[:, *source]
        return Patch(rgb, self.validity(box))

    def _parts(self, box: Window) -> Iterator[tuple[Patch, tuple[slice, ...], tuple[slice, ...]]]:
        """Yield each chunk in a box, where it goes there, and the part of it that does."""
        rows, cols = spans(box)
        for row, col in filter(self.patches.__contains__, _chunks(rows, cols)):
            to_y, y = overlap_slices(rows, _span(row, row, rows.stop))
            to_x, x = overlap_slices(cols, _span(col, col, cols.stop))
            yield self.patches[row, col].result(), (to_y, to_x), (y, x)


class ChunkPlanner:
    """Shares out the reading among blocks, and keeps only the chunks that lie ahead."""

    def __init__(self, scene: Imagery, bands: int) -> None:
        self._scene, self._bands = scene, bands
        self._column = -1
        self._ahead: dict[Cell, Future[Patch]] = {}

    def plan(self, box: Window, windows: Iterable[tuple[range, range]]) -> Chunks:
        """Plan the block `box`, which runs windows with these rows and columns of the grid."""
        self._ahead = {
            cell: chunk
            for cell, chunk in self._ahead.items()
            if box.col_off == self._column and cell[0] >= box.row_off // CHUNK
        }
        self._column = box.col_off
        needed = {cell for rows, cols in windows for cell in _chunks(rows, cols)}
        needed.update(filter(self._in_aoi, _chunks(*spans(box))))
        owned = sorted(needed - self._ahead.keys())
        self._ahead.update((cell, Future()) for cell in owned)
        return Chunks(self._scene, self._bands, {cell: self._ahead[cell] for cell in needed}, owned)

    def _in_aoi(self, cell: Cell) -> bool:
        return self._scene.touches(Window(cell[1] * CHUNK, cell[0] * CHUNK, CHUNK, CHUNK))


@contextmanager
def propagating_errors(promised: Iterable[Future[Any]]) -> Iterator[None]:
    """Pass a failure on to the unfinished futures, for which other blocks are waiting."""
    try:
        yield
    except BaseException as error:
        for future in promised:
            if not future.done():
                future.set_exception(error)
        raise


def _chunks(rows: range, cols: range) -> Iterable[Cell]:
    down, across = (range(span[0] // CHUNK, span[-1] // CHUNK + 1) for span in (rows, cols))
    return product(down, across)


def _span(first: int, last: int, limit: int) -> range:
    return range(first * CHUNK, min((last + 1) * CHUNK, limit))
