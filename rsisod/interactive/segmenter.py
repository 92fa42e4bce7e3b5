"""From a box or a point to a polygon, all in pixels of the working grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
import shapely.affinity
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.features import shapes
from rasterio.windows import Window

from rsisod.errors import InputError
from rsisod.inference.runtimes import Runtime
from rsisod.interactive.crops import Crop, Cropper
from rsisod.models.prompts import BOX_SHARE, with_mark
from rsisod.vector.polygons import largest_part, without_specks
from rsisod.vector.simplification import simplify, smooth

LEAST_BOX = 3  # pixels along its shorter side
# The sides of the crops that a point is seen in. The larger ones are for an object that the
# usual ones cut, since they take long to read.
USUAL_SIDES = (24, 36, 54, 80, 120, 180, 270, 400, 600)
LARGER_SIDES = (900, 1350, 2000, 3000, 4500)
# These are chosen on validation data, with benchmarks/outline_accuracy.py.
THRESHOLD = 0.4
LEAST_FRAMED, SURELY_FRAMED = 0.2, 0.7
OUTSIDE = "lies outside the scene"
IN_NODATA = "lies where the scene has no data"

_TRACING_ZOOM = 2  # An edge lies between the crop's pixels where the probability says so.
_SPECK = 0.02  # of an object's area: smaller holes are filled

Probability = NDArray[np.float32]


class PromptError(InputError):
    """A box or a point cannot be outlined. The message is a sentence without its subject."""


class Segment(NamedTuple):
    """An object on the working grid.

    Attributes:
        polygon: Its outline.
        score: The mean probability of its pixels.
        peak: The highest.
        truncated: Whether it reaches the edge of the scene's data.
    """

    polygon: shapely.Polygon
    score: float
    peak: float
    truncated: bool


class _View(NamedTuple):
    """What the model makes of a point in one crop."""

    crop: Crop
    outline: Probability
    framed: float  # how sure it is that the crop shows the object whole and large

    @property
    def is_cut(self) -> bool:
        """Whether the object goes on beyond the crop."""
        return bool((self.outline > 0.5).sum() > (self.outline[2:-2, 2:-2] > 0.5).sum())


def segment(runtime: Runtime, cropper: Cropper, prompt: shapely.Geometry | None) -> Segment:
    """Outline the object under a point, or in the rectangle round any other geometry.

    Raises:
        PromptError: It is off the scene, in nodata or too small, or a point is on no object.
    """
    points = shapely.get_coordinates(prompt)
    if not len(points):
        raise PromptError("has no geometry")
    if not np.isfinite(points).all():
        raise PromptError(OUTSIDE)
    parts = shapely.get_parts(prompt)
    if len(parts) > 1 and shapely.get_num_geometries(_joined(parts)) > 1:
        raise PromptError("has parts that lie apart: split it into single parts")
    shown = shapely.multipoints(points).convex_hull & cropper.bounds
    if shown.is_empty or (len(points) > 1 and cropper.bounds.touches(shown)):
        raise PromptError(OUTSIDE)
    col, row = shapely.get_coordinates(shown.centroid)[0].astype(int).tolist()
    if not cropper.scene.touches(Window(col, row, 1, 1)):
        raise PromptError("lies outside the area of interest")
    if len(points) == 1:
        return _under_point(runtime, cropper, *points[0])
    box = _rectangle_round(shown)
    if min(math.hypot(*side) for side in box.column_vectors[:2]) < LEAST_BOX:
        raise PromptError(
            f"covers under {LEAST_BOX} pixels of the scene across: draw it larger, or use a point"
        )
    return _in_box(runtime, cropper, box)


def _joined(parts: NDArray[np.object_]) -> shapely.Geometry:
    """Join parts across the gaps of a few pixels that an earlier outline may have."""
    return shapely.union_all(shapely.buffer(shapely.convex_hull(parts), LEAST_BOX))


def _rectangle_round(geometry: shapely.Geometry) -> Affine:
    """Map the unit square onto a geometry's upright box, or onto a turned one that fits better."""
    turned = shapely.oriented_envelope(geometry)
    if 0 < turned.area < 0.95 * geometry.envelope.area:
        origin, across, _, down = shapely.get_coordinates(turned)[:4]
        return Affine(*np.column_stack([across - origin, down - origin, origin]).ravel())
    return _upright(*geometry.bounds)


def _upright(left: float, top: float, right: float, bottom: float) -> Affine:
    return Affine(right - left, 0, left, 0, bottom - top, top)


def _in_box(runtime: Runtime, cropper: Cropper, box: Affine) -> Segment:
    size, margin = runtime.info.window, (1 / BOX_SHARE - 1) / 2
    crop = cropper.crop(box @ _upright(-margin, -margin, 1 + margin, 1 + margin), size)
    edge = math.ceil(size * (1 - BOX_SHARE) / 2)
    if crop.valid[edge:-edge, edge:-edge].mean() < 0.05:
        raise PromptError(IN_NODATA)
    # The mean over a crop and the same turned by half has a steadier edge than either.
    upright, turned = _predict(runtime, [crop.rgb, crop.rgb[::-1, ::-1]])[:, 0]
    return _trace((upright + turned[::-1, ::-1]) / 2, crop, cropper)


def _under_point(runtime: Runtime, cropper: Cropper, x: float, y: float) -> Segment:
    """Find the crop that frames the object best, then outline the box that it shows."""
    whole = 2 * max(cropper.scene.width, cropper.scene.height)
    views = _views(runtime, cropper, x, y, [s for s in USUAL_SIDES if s <= max(2 * whole, 24)])
    for side in LARGER_SIDES:
        if side > 2 * whole or not views[-1].is_cut or max(v.framed for v in views) > SURELY_FRAMED:
            break
        views += _views(runtime, cropper, x, y, [side])
    # Of two that are as sure, the closer view is less likely to take a group for an object.
    index = int(np.argmax([view.framed * 0.96**step for step, view in enumerate(views)]))
    best = views[index]
    if best.framed < LEAST_FRAMED:
        raise PromptError("is on nothing that stands out: draw a box round the object")
    outline = _mean_outline(views[max(index - 2, 0) : index + 2], best.crop)
    rough = _trace(outline, best.crop, cropper, shapely.Point(x, y))
    found = _in_box(runtime, cropper, _upright(*rough.polygon.bounds))
    return found._replace(score=found.score * best.framed)


def _mean_outline(views: Sequence[_View], onto: Crop) -> Probability:
    """Average the views on the pixels of one crop, each as far as it reaches and is sure."""
    total = np.zeros((2, *onto.valid.shape), np.float32)
    for view in views:
        placed = (~view.crop.to_grid @ onto.to_grid)[:6]
        warp = onto.valid.shape, Image.Transform.AFFINE, placed, Image.Resampling.BILINEAR
        for layer, values in zip(total, (view.outline, np.ones_like(view.outline)), strict=True):
            layer += view.framed * np.asarray(Image.fromarray(values).transform(*warp))
    return np.asarray(total[0] / total[1])


def _views(
    runtime: Runtime, cropper: Cropper, x: float, y: float, sides: Sequence[int]
) -> list[_View]:
    size = runtime.info.window
    frames = [_upright(x - s / 2, y - s / 2, x + s / 2, y + s / 2) for s in sides]
    crops = [cropper.crop(frame, size) for frame in frames]
    middle = (slice(size // 2 - 3, size // 2 + 3),) * 2
    if not crops[0].valid[middle].any():
        raise PromptError(IN_NODATA)
    maps = _predict(runtime, [with_mark(crop.rgb) for crop in crops])
    views = []
    for crop, (outline, framed) in zip(crops, maps, strict=True):
        sureness = outline[middle].max() * (framed * outline).sum() / max(outline.sum(), 1)
        views.append(_View(crop, outline, float(sureness)))
    return views


def _predict(runtime: Runtime, images: Sequence[NDArray[np.uint8]]) -> Probability:
    return runtime.predict(np.stack(images).transpose(0, 3, 1, 2))


def _trace(
    probability: Probability, crop: Crop, cropper: Cropper, near: shapely.Point | None = None
) -> Segment:
    """Return the largest piece of a map, or the one nearest to a point."""
    side = len(probability) * _TRACING_ZOOM
    fine = np.asarray(Image.fromarray(probability).resize((side, side), Image.Resampling.BILINEAR))
    valid = crop.valid.repeat(_TRACING_ZOOM, axis=0).repeat(_TRACING_ZOOM, axis=1)
    # Someone has said that an object is here, so a faint one is outlined too, with a low score.
    mask = valid & (fine > min(THRESHOLD, fine[valid].max(initial=0) / 2))
    pieces = [shapely.geometry.shape(piece) for piece, _ in shapes(mask.view(np.uint8), mask)]
    if not pieces:
        raise PromptError("holds nothing that stands out: draw the box closely round one object")
    to_grid = crop.to_grid @ Affine.scale(1 / _TRACING_ZOOM)
    centre = near and shapely.Point(~to_grid @ (near.x, near.y))
    piece = min(pieces, key=lambda piece: (centre.distance(piece) if centre else 0, -piece.area))
    piece = without_specks(piece, _SPECK * piece.area)
    traced = simplify(smooth(np.array([piece])), 0.5 * _TRACING_ZOOM)[0]
    placed = shapely.affinity.affine_transform(traced, to_grid.to_shapely())
    polygon = largest_part(largest_part(placed) & cropper.bounds)
    if polygon.is_empty:
        raise PromptError(OUTSIDE)
    return Segment(
        polygon, float(fine[mask].mean()), float(fine[mask].max()), _touches(mask, valid)
    )


def _touches(mask: NDArray[np.bool_], valid: NDArray[np.bool_]) -> bool:
    """Tell whether a mask has a pixel beside an invalid one."""
    void = np.pad(~valid, 1)
    return bool(
        (mask & (void[:-2, 1:-1] | void[2:, 1:-1] | void[1:-1, :-2] | void[1:-1, 2:])).any()
    )
