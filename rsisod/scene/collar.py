"""Finding a black or white collar that no tag or mask declares."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.scene.block import widened
from rsisod.scene.raster import Raster, StoredValues
from rsisod.scene.survey import Survey

Mask = NDArray[np.bool_]
_SIDES = np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]

_LOSSY = 2  # How far lossy compression moves a collar's colour far from the picture,
_FRINGE = 40  # and close to it,
_FRINGE_WIDTH = 12  # which is within this many pixels.
_NEAR_BLACK = 8
_PALE = 0.12  # The share of the way from white to black within which white is still ringing.
_THICKNESS = 48  # The side of a square that a picture holds, in pixels.
_CONTEXT = 512  # Pixels around an AOI in which a collar could still sway the model.
_LONGEST_ROOF = 300  # Metres.


@dataclass(frozen=True, eq=False)
class Collar:
    """The black or white pixels within a coarse zone. Elsewhere they are lakes, snow or roofs.

    Attributes:
        white: The value of white, or None if the collar is black.
        tolerance: How far from that colour a value may lie.
        zone: True in and just around the collar. Its edges hold for all that lies beyond them.
        box: The part of the scene that the zone spans.
    """

    white: float | None
    tolerance: int
    zone: Mask
    box: Window

    @property
    def colour(self) -> str:
        """What to call it."""
        return "black" if self.white is None else "white"

    def matches(self, values: NDArray[Any]) -> Mask:
        """Mark the pixels that have the collar's colour, wherever they lie."""
        return _matches(values, self.white, self.tolerance)

    def covers(self, values: NDArray[Any], window: Window) -> Mask:
        """Mark the collar among the values of a window."""
        rows, cols = map(_cells, window.toranges(), self.box.toranges(), self.zone.shape)
        if not self.zone[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1].any():
            return np.zeros(values.shape[1:], bool)
        return self.matches(values) & self.zone[rows].take(cols, axis=1)


def find_collars(
    survey: Survey, lossy: bool, tag: float | None, given: float | None, resolution: float | None
) -> tuple[Collar, ...]:
    """Look for black or white that comes in from a corner or a long edge, around a picture.

    Args:
        survey: The scene.
        lossy: Whether compression may have blurred the collar.
        tag: The nodata value, which misses the fringe that such blur leaves.
        given: The user's nodata value. No collar of another colour is looked for.
        resolution: Ground metres a pixel, if known.
    """
    outline = _outline(survey.raster, survey.region)
    found = []
    for white in (None, *_white_in(outline, survey)):
        if given in (None, white or 0):
            tagged = lossy and tag == (white or 0)
            suspect = _matches(outline.values, white, _LOSSY * lossy) & (outline.valid | tagged)
            if suspect.any():
                found.append(_find(survey, white, lossy, suspect.sum() > 2, tagged, resolution))
    return tuple(filter(None, found))


def _white_in(outline: StoredValues, survey: Survey) -> list[float]:
    """Give the value of white, if the outline may hold it: 1.0, or the top of a bit depth."""
    if survey.raster.dtype == "uint8":
        return [255]
    top = outline.values[:, outline.valid].min(axis=0).max(initial=0)
    if not (top > 0 and math.log2(top.item() + 1).is_integer()):
        return []
    values, valid = survey.sample
    return [top.item()] if top >= values[:, valid].max(initial=0) else []


def _find(
    survey: Survey,
    white: float | None,
    lossy: bool,
    all_round: bool,
    tagged: bool,
    resolution: float | None,
) -> Collar | None:
    tolerance = _LOSSY * lossy
    textured, share = _look_at(survey.sample, white, tolerance)
    if not textured and share < 0.3:  # Shapes drawn on a plain background.
        return None
    values, valid = survey.thumbnail
    step = survey.box.width / valid.shape[1]
    empty = _matches(values, white, tolerance) | ~valid
    collar = _flood(_seeds(empty), empty)
    if step > 1 and all_round:  # A thin collar slips between the thumbnail's pixels.
        collar[[0, -1]] = collar[:, [0, -1]] = True
    if not collar.any() or not _is_footprint(~collar, textured, step):
        return None
    fringe = _grow(collar, math.ceil(_FRINGE_WIDTH / step) + 1)
    eight_bit = survey.raster.dtype == "uint8"
    if white is not None:
        roof = _LONGEST_ROOF / resolution / step if resolution else min(collar.shape) / 2
        if not tagged and (_is_roof(collar, empty, roof) or _is_snow(survey, collar, white)):
            return None
    elif eight_bit and _fades(values, _grow(fringe, 2) & ~fringe):
        return None  # Dark water that a stretch has clipped.
    if eight_bit and not lossy:  # It may have been lossy before it was saved like this.
        lossy = _fades(values if white is None else 255 - values, _grow(collar, 1) & ~collar)
    if lossy:
        return Collar(white, _FRINGE, fringe, survey.box)
    return Collar(white, tolerance, _grow(collar, 2) if step > 1 else collar, survey.box)


def _cells(span: tuple[int, int], box: tuple[int, int], cells: int) -> NDArray[np.intp]:
    places = (np.arange(*span) - box[0] + 0.5) * (cells / (box[1] - box[0]))
    return np.asarray(places.clip(0, cells - 1), np.intp)


def _matches(values: NDArray[Any], white: float | None, tolerance: float) -> Mask:
    if white is not None:
        return np.asarray(values.min(axis=0) >= white - tolerance)
    top = values.max(axis=0)
    if values.dtype.kind == "u":
        return np.asarray(top <= tolerance)
    return np.asarray((top == 0) | (top.astype(np.float64) <= -9999))


def _is_roof(collar: Mask, white: Mask, longest: float) -> bool:
    """Tell whether white holds too few corners, and too little of any side, to be a collar."""
    overexposed = (white & ~_grow(collar, _FRINGE_WIDTH)).mean() > 0.002
    if collar[[0, 0, -1, -1], [0, -1, 0, -1]].sum() >= 2 + overexposed:
        return False
    runs = (np.bincount(_runs(collar[side]))[1:] for side in _SIDES)
    return not any((lengths >= longest).any() for lengths in runs) and not any(
        collar[side].all() for side in _SIDES
    )


def _is_snow(survey: Survey, collar: Mask, white: float) -> bool:
    """Tell whether white is ragged or fades into the picture, as snow, salt and cloud do."""
    closed = ~_grow(~_grow(collar, 1), 1)
    edge = np.argwhere(_grow(closed, 1) & ~closed)
    if not len(edge):
        return True
    depth = np.ptp(edge, axis=0).sum() + 1
    thumbnail, box = survey.thumbnail, survey.box
    pale = _flood(collar, collar | _matches(thumbnail.values, white, _PALE * white))
    if np.count_nonzero(_grow(pale & closed, 1) & ~pale) > 6 * depth:
        return True
    places = (edge[:: math.ceil(len(edge) / 16)] + 0.5) / collar.shape * (box.height, box.width)
    reach = _THICKNESS // 2 + math.ceil(box.width / collar.shape[1])
    sharp = []
    for row, col in places.astype(int).tolist():
        point = Window(box.col_off + col, box.row_off + row, 1, 1)
        values, valid = survey.raster.read(widened(point, reach, survey.raster.extent))
        darkness = 1 - values.min(axis=0) / white
        light, dark = valid & (darkness <= _PALE), valid & (darkness > _PALE)
        if light.any() and dark.any():
            inner, outer = light & _grow(dark, 2), dark & _grow(light, 2)
            rise = np.median(darkness[outer]) - np.median(darkness[inner]) if inner.any() else 0
            sharp.append(rise >= max(_PALE, 0.5 * np.median(darkness[dark])))
    return 2 * sum(sharp) <= len(sharp)


def _outline(raster: Raster, region: Window) -> StoredValues:
    """Read pixels that a collar must cross to get near the region."""
    extent = raster.extent
    if region == extent:
        cols, rows = (np.linspace(0, size - 1, 5, dtype=int) for size in extent.flatten()[2:])
        places = [(i, j) for j in range(5) for i in range(5) if {i, j} & {0, 4}]
        windows = [Window(int(cols[i]), int(rows[j]), 1, 1) for i, j in places]
    else:
        left, top, width, height = widened(region, _CONTEXT, extent).flatten()
        windows = [Window(left, row, width, 1) for row in (top, top + height - 1)]
        windows += [Window(col, top, 1, height) for col in (left, left + width - 1)]
    parts = [raster.read(window) for window in windows]
    values = np.hstack([part.values.reshape(len(part.values), -1) for part in parts])
    return StoredValues(values, np.hstack([part.valid.ravel() for part in parts]))


def _look_at(pixels: StoredValues, white: float | None, tolerance: int) -> tuple[bool, float]:
    """Tell whether what lacks the colour has the texture of a photograph, and its share."""
    lit = pixels.valid & ~_matches(pixels.values, white, tolerance)
    changes = (pixels.values[:, :, 1:] != pixels.values[:, :, :-1]).any(axis=0)
    pairs = lit[:, 1:] & lit[:, :-1]
    return bool(pairs.any() and changes[pairs].mean() > 0.2), float(lit.mean())


def _runs(mask: Mask) -> NDArray[np.intp]:
    """Number the runs of True along the last axis from 1, and give 0 to the rest."""
    starts = mask.copy()
    starts[..., 1:] &= ~mask[..., :-1]
    return np.where(mask, np.cumsum(starts).reshape(mask.shape), 0)


def _seeds(empty: Mask) -> Mask:
    """Mark the runs along the border that hold a corner or three tenths of a side."""
    seeds = np.zeros_like(empty)
    for side in _SIDES:
        runs = _runs(empty[side])
        share = np.bincount(runs)[runs] / len(runs)
        cornered = (runs == runs[0]) | (runs == runs[-1])
        seeds[side] |= empty[side] & (share >= np.where(cornered, 0.02, 0.3))
    return seeds


def _flood(seeds: Mask, allowed: Mask) -> Mask:
    """Spread seeds through allowed pixels, along whole rows and columns at a time."""
    directions = _runs(allowed), _runs(allowed.T).T
    while True:
        before = seeds.sum()
        for runs in directions:
            seeds = np.bincount(runs[seeds], minlength=runs.max() + 1)[runs] > 0
        if seeds.sum() == before:
            return seeds


def _grow(mask: Mask, steps: int) -> Mask:
    for _ in range(steps):
        padded = np.pad(mask, 1)
        rows = padded[:-2] | padded[1:-1] | padded[2:]
        mask = rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
    return mask


def _is_footprint(inside: Mask, textured: bool, step: float) -> bool:
    """Tell the outline of a picture from things scattered on a plain background."""
    if textured:  # Some part of a picture is thick, unlike ships on a black sea.
        radius = min(_THICKNESS / 2 / step, min(inside.shape) / 8)
        return not _grow(~inside, int(radius)).all()
    if inside.mean() < 0.45:
        return False
    rows = np.flatnonzero(inside.any(axis=1))
    first, end = inside.argmax(axis=1)[rows], inside.shape[1] - inside[rows, ::-1].argmax(axis=1)
    corners = [np.column_stack([cols, rows + dy]) for cols in (first, end) for dy in (0, 1)]
    return bool(inside.sum() >= 0.95 * shapely.multipoints(np.vstack(corners)).convex_hull.area)


def _fades(values: NDArray[Any], ring: Mask) -> bool:
    """Tell whether a ring of pixels is mostly all but black."""
    return bool(ring.any() and np.median(values[:, ring].max(axis=0)) <= _NEAR_BLACK)
