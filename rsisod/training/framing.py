"""Ways to cut a square window from a labelled picture.

A saliency network that has only seen whole pictures finds something in every window. So it is
also shown what sliding windows meet: other scales, cut objects, empty ground and mixed ground.
"""

from typing import cast

import cv2
import numpy as np

from rsisod.training.config import Augmentation
from rsisod.training.samples import Pixels

Picture = tuple[Pixels, Pixels]  # An H×W×3 image and its H×W label.


def frame(picture: Picture, size: int, settings: Augmentation, rng: np.random.Generator) -> Picture:
    """Return the whole picture, a window on it or its empty ground, `size` pixels square."""
    angle = rng.uniform(-45, 45) if rng.random() < settings.rotate else 0.0
    kind = rng.random()
    if kind < settings.empty:
        picture = _empty_part(picture, rng)
    sides = np.array(picture[1].shape[::-1])
    if kind < settings.empty + settings.windows:
        scale = np.exp(rng.uniform(*np.log(settings.window_scales)))
        return _view(picture, rng.random(2), np.maximum(sides / scale, 1), angle, size)
    shown = rng.uniform(1 - settings.crop, 1 + settings.pad)
    centre = 0.5 + rng.uniform(-0.5, 0.5, 2) * abs(1 - shown)
    return _view(picture, centre, np.full(2, size / shown), angle, size)


def splice(first: Picture, second: Picture, rng: np.random.Generator) -> Picture:
    """Join two windows along a straight line, as where two kinds of ground or two images meet."""
    size = len(first[1])
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    axis = np.linspace(-0.5, 0.5, size, dtype=np.float32)
    side = np.add.outer(axis * np.sin(angle), axis * np.cos(angle)) > rng.uniform(-0.25, 0.25)
    return np.where(side[..., None], first[0], second[0]), np.where(side, first[1], second[1])


def _view(
    picture: Picture, centre: np.ndarray, sides: np.ndarray, angle: float, size: int
) -> Picture:
    """Resize the picture to `sides`, mirror it outwards, and cut a window about `centre` (0..1)."""
    width, height = (int(side) for side in sides.round())
    shrinks = width * height < picture[1].size
    interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    # A whole-pixel shift keeps an unrotated window as sharp as the picture.
    shift = np.round(size / 2 - centre * (width, height))
    matrix = np.asarray(cv2.getRotationMatrix2D((size / 2, size / 2), angle, 1), np.float64)
    matrix[:, 2] += matrix[:, :2] @ shift
    image, mask = (
        cv2.warpAffine(
            cv2.resize(part, (width, height), interpolation=interpolation),
            matrix,
            (size, size),
            flags=cv2.INTER_LINEAR if angle else cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REFLECT,
        )
        for part in picture
    )
    return cast(Picture, (image, mask))


def _empty_part(picture: Picture, rng: np.random.Generator) -> Picture:
    """Return a large part that holds no object, or the picture if none turns up."""
    image, mask = picture
    if rng.random() < 0.05:
        # Open sea and filled nodata are flatter than any labelled picture.
        return np.full_like(image, rng.integers(256, size=3)), np.zeros_like(mask)
    for share in np.linspace(0.8, 0.4, 12):
        height, width = (max(round(side * share), 1) for side in mask.shape)
        row, col = rng.integers(mask.shape[0] - height + 1), rng.integers(mask.shape[1] - width + 1)
        box = np.s_[row : row + height, col : col + width]
        if not mask[box].any():
            return image[box], mask[box]
    return picture
