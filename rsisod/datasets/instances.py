"""The single objects of a COCO folder, each with a mask that can be drawn at any scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rsisod.datasets.coco import CocoImage, CocoObject, run_mask
from rsisod.datasets.labelled_image import Bytes

_SUPERSAMPLING = 3
_FRACTION_BITS = 4
_PIXEL_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


@dataclass(frozen=True, slots=True)
class Instance:
    """One object that its picture shows whole.

    Attributes:
        name: Its class.
        picture: The picture that shows it.
        points: K×2 of x and y, whose convex hull is the object's.
        polygons: Its outlines, if it was annotated with those.
        mask: Or its pixels within its bounds, 255 inside.
    """

    name: str
    picture: CocoImage
    points: NDArray[np.float32]
    polygons: tuple[NDArray[np.float32], ...] = ()
    mask: Bytes | None = None

    @property
    def length(self) -> float:
        """The longer side of its box."""
        return float(np.ptp(self.points, axis=0).max())

    def draw(self, matrix: NDArray[Any], size: int) -> Bytes:
        """Return the share of each pixel that it covers, from 0 to 255, in a square.

        Args:
            matrix: 2×3, from the picture's x and y to the square's.
            size: The square's side.
        """
        if self.mask is not None:
            placed = np.column_stack([matrix[:, :2], matrix @ (*self.points.min(axis=0), 1)])
            return warp_affine(self.mask, placed, size, cv2.BORDER_CONSTANT)
        fine = np.zeros((size * _SUPERSAMPLING,) * 2, np.uint8)
        for polygon in self.polygons:
            points = (polygon @ matrix[:, :2].T + matrix[:, 2]) * _SUPERSAMPLING - 0.5
            fixed = (points * 2**_FRACTION_BITS).round().astype(np.int32)
            cv2.fillPoly(fine, [fixed], 255, shift=_FRACTION_BITS)
        return np.asarray(cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def warp_affine(pixels: Bytes, matrix: NDArray[Any], size: int, border: int) -> Bytes:
    """Warp bilinearly by a matrix between corners of pixels; OpenCV's are between their centres."""
    centred = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5])
    return np.asarray(cv2.warpAffine(pixels, centred, (size, size), borderMode=border), np.uint8)


def whole_instances(picture: CocoImage, least: float) -> list[Instance]:
    """Return the objects of at least `least` pixels in length that the picture's edge does not cut.

    Each connected part of a mask is an object. One within the box of another of its class, as a
    pitch inside a running track is, belongs to that one and is left out.
    """
    found = [
        instance
        for item in picture.objects
        if item.has_outline and not item.crowd and item.length >= least
        for instance in _parts(item, picture, least)
    ]
    if not found:
        return []
    lows = np.array([instance.points.min(axis=0) for instance in found])
    highs = np.array([instance.points.max(axis=0) for instance in found])
    names = np.array([instance.name for instance in found])
    within = ((lows[:, None] > lows) & (highs[:, None] < highs)).all(axis=2)
    nested = (within & (names[:, None] == names)).any(axis=1)
    whole = (lows > 1).all(axis=1) & (highs < np.subtract(picture.size, 1)).all(axis=1)
    thick = (highs - lows >= 2).all(axis=1)
    return [found[index] for index in np.flatnonzero(whole & thick & ~nested)]


def _parts(item: CocoObject, picture: CocoImage, least: float) -> Iterator[Instance]:
    if item.runs is None:
        yield Instance(item.name, picture, np.concatenate(item.polygons), item.polygons)
        return
    pixels = run_mask(item.runs, picture.size).astype(np.uint8, order="C")
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(pixels)
    for label in range(1, count):
        left, top, width, height, _ = boxes[label]
        if max(width, height) >= least:
            mask = (labels[top : top + height, left : left + width] == label) * np.uint8(255)
            hull = cv2.convexHull(cv2.findNonZero(mask)) + boxes[label, :2]
            points = (hull + _PIXEL_CORNERS).reshape(-1, 2).astype(np.float32)
            yield Instance(item.name, picture, points, mask=mask)
