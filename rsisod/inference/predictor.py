"""Probabilities block by block, with the windows on a block's edge shared by the next block."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.inference.fusion import fuse
from rsisod.inference.grid import overlap_slices, spans
from rsisod.inference.level import Cell, Level
from rsisod.inference.runtimes.base import Map, Runtime
from rsisod.models.info import Fusion, ModelInfo
from rsisod.scene import Scene
from rsisod.vector import Block


class Seen(NamedTuple):
    """One window's validity, and its probabilities unless the model had no reason to see it."""

    valid: NDArray[np.bool_]
    map: Map | None


@dataclass
class Plan:
    """A block's windows by scale: all that it needs, and those that it must run itself."""

    box: Window
    needed: dict[int, dict[Cell, Future[Seen]]]
    owned: dict[int, list[Cell]]


class Predictor:
    """Predicts the blocks of one scene.

    Call `plan` for each block in turn from one thread, then `predict` on the plans from any
    threads, starting them in the same order. Only the latest plan's windows are kept for the next,
    so memory depends on the size of a block and not on that of the scene.
    """

    def __init__(self, scene: Scene, runtime: Runtime, settings: ModelInfo) -> None:
        self._scene = scene
        self._runtime = runtime
        self._settings = settings
        # Scale 1 is always read, since it tells which pixels are valid.
        self._levels = {
            scale: Level(scene, runtime, scale, settings.overlap) for scale in {1, *settings.scales}
        }
        self._latest: dict[int, dict[Cell, Future[Seen]]] = {scale: {} for scale in self._levels}
        self._stop = Event()

    def plan(self, box: Window) -> Plan:
        """Share out a block's windows between it and the block planned before it."""
        plan = Plan(box, {}, {})
        for scale, level in self._levels.items():
            cells, shared = level.cells(box), self._latest[scale]
            plan.needed[scale] = {cell: shared.get(cell) or Future() for cell in cells}
            plan.owned[scale] = [cell for cell in cells if cell not in shared]
        self._latest = dict(plan.needed)
        return plan

    def predict(self, plan: Plan) -> Block:
        """Run a block's own windows, wait for the shared ones, then blend and fuse."""
        try:
            self._run_owned(plan)
        except BaseException as error:
            for scale, cells in plan.owned.items():
                for cell in cells:  # later blocks are waiting for these
                    plan.needed[scale][cell].set_exception(error)
            raise
        valid = self._validity(plan)
        if not valid.any():
            return Block(plan.box, np.zeros(valid.shape, np.float32), valid)
        maps = [self._blend(plan, scale) for scale in sorted(self._settings.scales)]
        plan.needed.clear()
        probability = self._runtime.to_host(fuse(maps, self._settings.fusion))
        if not valid.all():
            probability *= valid
        return Block(plan.box, probability, valid)

    def cancel(self) -> None:
        """Make the calls of `predict` that are under way give up soon."""
        self._stop.set()

    def _run_owned(self, plan: Plan) -> None:
        valid, inputs = {}, {}
        for scale, level in self._levels.items():
            for cell, patch in level.read(plan.owned[scale]):
                valid[scale, cell] = patch.valid
                if scale in self._settings.scales and patch.valid.any():
                    inputs[scale, cell] = level.model_input(patch)
        maps = dict(zip(inputs, self._runtime.run([*inputs.values()], self._stop), strict=True))
        for (scale, cell), mask in valid.items():
            plan.needed[scale][cell].set_result(Seen(mask, maps.get((scale, cell))))

    def _validity(self, plan: Plan) -> NDArray[np.bool_]:
        rows, cols = spans(plan.box)
        valid = np.zeros((len(rows), len(cols)), bool)
        for cell, future in plan.needed[1].items():
            cell_rows, cell_cols = self._levels[1].spans(cell)
            (to_y, y), (to_x, x) = overlap_slices(rows, cell_rows), overlap_slices(cols, cell_cols)
            valid[to_y, to_x] = future.result().valid[y, x]
        valid &= self._scene.inside(plan.box)
        return valid

    def _blend(self, plan: Plan, scale: int) -> Map:
        maps = {cell: future.result().map for cell, future in plan.needed[scale].items()}
        seen = {cell: map_ for cell, map_ in maps.items() if map_ is not None}
        return self._levels[scale].blend(plan.box, seen)


def predict_region(
    scene: Scene,
    runtime: Runtime,
    window: Window,
    *,
    scales: Sequence[int],
    fusion: Fusion,
    overlap: int,
) -> Block:
    """Return the probabilities that detection gives one box of the working grid."""
    settings = replace(runtime.info, scales=tuple(scales), fusion=fusion, overlap=overlap)
    predictor = Predictor(scene, runtime, settings)
    return predictor.predict(predictor.plan(window))
