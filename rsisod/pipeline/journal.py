"""Finished blocks on disk, so that an interrupted run can go on."""

import hashlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from rsisod._version import __version__
from rsisod.output.staging import writing
from rsisod.pipeline.blocks import Runner, TracedBlock, TracedBlocks
from rsisod.pipeline.passes import Pass
from rsisod.scene import Block
from rsisod.vector import Pieces

_Plan = tuple[Pass, list[Window], set[Window]]  # its blocks, and those that are recorded
_ARRAYS = ("tallies", "corners", "border", "ends")


class Journal:
    """The finished blocks of one scene under one set of options, a file each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def share_done(self, passes: Sequence[Pass], runner: Runner) -> float:
        """Return the share of the work that is recorded."""
        if not self._folder.exists():
            return 0.0
        done, total = _areas(self._plan(passes, runner))
        return done / total

    def blocks(
        self, passes: Sequence[Pass], runner: Runner, progress: Callable[[float], None]
    ) -> TracedBlocks:
        """Yield a scene's blocks in a fixed order, running only those that are not recorded.

        Args:
            passes: The scene's passes.
            runner: Runs the model.
            progress: Takes the share of the work that is finished.
        """
        plans = self._plan(passes, runner)
        done, total = _areas(plans)
        progress(done / total)
        for pass_, boxes, recorded in plans:
            missing = [box for box in boxes if box not in recorded]
            with closing(runner.run(pass_, missing, self._save)) as fresh:
                for box in boxes:
                    if box not in recorded:
                        traced = next(fresh)
                        done += _area(box)
                        progress(done / total)
                        yield traced
                    elif loaded := self._load(pass_, box):
                        yield loaded
                    else:
                        yield from runner.run(pass_, [box], self._save)

    def _plan(self, passes: Sequence[Pass], runner: Runner) -> list[_Plan]:
        plans = []
        for pass_ in passes:
            boxes = pass_.boxes(runner.block_height)
            plans.append((pass_, boxes, {b for b in boxes if self._path(pass_.scale, b).exists()}))
        return plans

    def _save(self, traced: TracedBlock) -> None:
        # Not staged: the archive's checksums tell a file that was cut short, which is run again.
        path = self._path(traced.scale, traced.layers[0].window)
        arrays = {
            f"{name}{layer}": getattr(pieces, name)
            for layer, pieces in enumerate(traced.layers)
            for name in _ARRAYS
        }
        with writing(path):
            self._folder.mkdir(parents=True, exist_ok=True)
            if traced.block:
                np.savez(path, **arrays, values=traced.block.values, valid=traced.block.valid)
            else:
                np.savez_compressed(path, **arrays)

    def _load(self, pass_: Pass, box: Window) -> TracedBlock | None:
        """Return a recorded block, or None if it is damaged."""
        try:
            with self._path(pass_.scale, box).open("rb") as file, np.load(file) as arrays:
                layers = [
                    Pieces(box, *(arrays[f"{name}{layer}"] for name in _ARRAYS))
                    for layer in range(len(pass_.tracer.layers))
                ]
                kept = pass_.keep_probability
                block = Block(box, arrays["values"], arrays["valid"]) if kept else None
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, OSError):
            return None
        return TracedBlock(pass_.scale, layers, block)

    def _path(self, scale: int, box: Window) -> Path:
        return self._folder / f"{scale}_{box.col_off}_{box.row_off}_{box.width}x{box.height}.npz"


def digest(*parts: object) -> str:
    """Return a short name that changes with any of `parts`, or with rsisod's version."""
    return hashlib.sha256(ascii((__version__, *parts)).encode()).hexdigest()[:16]


@contextmanager
def resume_folder(out: Path | None, layer: str) -> Iterator[Path]:
    """Yield the folder for a run's journals, beside its output. It stays only if the run fails.

    Without an output there is nothing to resume, and the folder is temporary.
    """
    if out is None:
        with tempfile.TemporaryDirectory(prefix="rsisod-") as name:
            yield Path(name)
        return
    folder = out.with_name(f".rsisod-resume-{digest(out.name, layer)}")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def _areas(plans: list[_Plan]) -> tuple[int, int]:
    """Return the pixels that are recorded, and all that there are, or 1."""
    done = sum(_area(box) for *_, recorded in plans for box in recorded)
    return done, max(sum(_area(box) for _, boxes, _ in plans for box in boxes), 1)


def _area(box: Window) -> int:
    return int(box.width * box.height)
