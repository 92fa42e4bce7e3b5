"""Probabilities block by block, with the windows on a block's edge shared by the next block."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Event
from typing import TypeAlias

import numpy as np
from rasterio.windows import Window

from rsisod.inference.chunks import ChunkPlanner, Chunks, propagating_errors
from rsisod.inference.fusion import fuse
from rsisod.inference.grid import Cell
from rsisod.inference.level import Level
from rsisod.inference.runtimes.interface import Map, Runtime
from rsisod.models.metadata import ModelInfo
from rsisod.scene import Block, Imagery

Key: TypeAlias = tuple[int, Cell]
"""A window's scale, and its place among the windows of that scale."""


@dataclass
class Plan:
    """What one block needs.

    Attributes:
        box: The block.
        maps: The result of each of its windows; None for one that holds no data.
        owned: The windows that it must run itself. Earlier blocks run the others.
        chunks: What it reads.
    """

    box: Window
    maps: dict[Key, Future[Map | None]]
    owned: list[Key]
    chunks: Chunks


class Predictor:
    """Predicts the blocks of one scene.

    Call `plan` for each block in turn from one thread, then `predict` on the plans from any
    threads, starting them in the same order. Only the latest plan's windows are kept for the next,
    so memory depends on the size of a block and not on that of the scene.
    """

    def __init__(
        self, scene: Imagery, runtime: Runtime, info: ModelInfo, channels: Sequence[int]
    ) -> None:
        """Predict the `channels` of the model, fusing the scales of `info` pixel by pixel.

        Where the model merges objects, `scene` is the grid of one pass, and the one scale is 1.
        """
        self._scene = scene
        self._runtime = runtime
        self._info = info
        # The channels that each scale is needed for.
        self._channels = {scale: list(channels) for scale in info.scales}
        if info.fusion == "objects" and (wide := [c for c in channels if info.channels[c].context]):
            self._channels[2] = wide
        self._levels = {
            scale: Level(scene, runtime, scale, info.overlap) for scale in self._channels
        }
        self._chunks = ChunkPlanner(scene, info.input.count)
        self._latest: dict[Key, Future[Map | None]] = {}
        self._stop = Event()

    def plan(self, box: Window) -> Plan:
        """Share out a block's windows between it and the block planned before it."""
        keys = [(scale, cell) for scale, level in self._levels.items() for cell in level.cells(box)]
        owned = [key for key in keys if key not in self._latest]
        self._latest = {key: self._latest.get(key) or Future() for key in keys}
        footprints = (self._levels[scale].footprint(cell) for scale, cell in owned)
        return Plan(box, dict(self._latest), owned, self._chunks.plan(box, footprints))

    def predict(self, plan: Plan) -> Block:
        """Run a block's own windows, wait for the shared ones, then blend and fuse."""
        with self._runtime.blending():
            return self._predict(plan)

    def block_bytes(self, box: Window) -> int:
        """Return the most that a block of this size takes where its maps are kept as floats."""
        info, pixels = self._info, box.width * box.height
        windows = sum(level.most_windows(box) for level in self._levels.values())
        own = max(map(len, self._channels.values()))
        # Fusing takes an enlarged copy of each scale, and a few more.
        copies = 1.5 if len(info.scales) == 1 == info.scales[0] else len(info.scales) + 4
        return 4 * int(windows * len(info.channels) * info.window**2 + copies * own * pixels)

    def _predict(self, plan: Plan) -> Block:
        with propagating_errors(plan.maps[key] for key in plan.owned):
            plan.chunks.load()
            self._run_owned(plan)
        valid = plan.chunks.validity(plan.box) & self._scene.inside(plan.box)
        plan.chunks.patches.clear()
        if not valid.any():
            count = max(map(len, self._channels.values()))
            return Block(plan.box, np.zeros((count, *valid.shape), np.uint8), valid)
        blended = [
            level.blend(plan.box, _maps(plan, scale), len(self._channels[scale]))
            for scale, level in self._levels.items()
        ]
        plan.maps.clear()
        values = self._runtime.to_host(self._fuse(plan.box, blended))
        if values.dtype != np.uint8 and len(self._runtime.info.channels) > 1:
            # In steps of 1/255, many channels take little memory and compress to a small file.
            values *= 255 / self._runtime.certain
            values = np.rint(values, out=values).astype(np.uint8)
        if not valid.all():
            values *= valid
        return Block(plan.box, values, valid)

    def cancel(self) -> None:
        """Make the calls of `predict` that are under way give up soon."""
        self._stop.set()

    def _fuse(self, box: Window, blended: list[Map]) -> Map:
        if self._info.fusion != "objects":
            levels = zip(self._levels.values(), blended, strict=True)
            return fuse([level.enlarge(box, map_) for level, map_ in levels], self._info.fusion)
        own = blended[0]
        for row, channel in enumerate(self._channels.get(2, ())):
            target, share = (
                own[self._channels[1].index(channel)],
                self._info.channels[channel].context,
            )
            self._levels[2].mix_into(box, target, blended[1][row], share)
        return own

    def _run_owned(self, plan: Plan) -> None:
        maps: dict[Key, Map] = {}
        for scale, level in self._levels.items():  # Each has windows of one size.
            inputs = dict(level.cut([c for s, c in plan.owned if s == scale], plan.chunks))
            results, wanted = (
                self._runtime.run([*inputs.values()], self._stop),
                self._channels[scale],
            )
            for cell, map_ in zip(inputs, results, strict=True):
                maps[scale, cell] = map_[wanted] if len(wanted) < len(map_) else map_
        for key in plan.owned:
            plan.maps[key].set_result(maps.get(key))


def _maps(plan: Plan, scale: int) -> dict[Cell, Map]:
    found = {cell: future.result() for (s, cell), future in plan.maps.items() if s == scale}
    return {cell: map_ for cell, map_ in found.items() if map_ is not None}
