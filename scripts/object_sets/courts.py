"""Tennis courts, whose upright boxes become turned rectangles."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from object_sets.coco import Instance, Picture

ASPECT = 23.77 / 10.97
SLACK = 0.94  # The source's boxes are a little loose.
MARGIN = 0.6  # In widths of a court. Farther away, other sports grounds have no label.


def tennis_courts(checkout: Path) -> Iterator[Picture]:
    """Yield the courts, with all but their surroundings marked as an area to ignore."""
    for number, file in enumerate(sorted(checkout.glob("dataset/labeled-images/*.xml"))):
        picture = checkout / "dataset" / "images" / f"{file.stem}.png"
        if not picture.exists():
            continue
        image = Image.open(picture).convert("RGB")
        grey = np.asarray(image.convert("L"), np.float32)
        courts, near = [], np.zeros(grey.shape, np.uint8)
        for box in ElementTree.parse(file).iter("bndbox"):
            corners = (int(box.findtext(key, "")) for key in ("xmin", "ymin", "xmax", "ymax"))
            courts.append(court := _rectangle(grey, *corners))
            around = court.buffer(MARGIN * (court.area / ASPECT) ** 0.5)
            cv2.fillPoly(near, [shapely.get_coordinates(around).astype(np.int32)], (1,))
        instances = [Instance("sports", court) for court in courts]
        yield Picture(f"{number:03}", image, [*instances, Instance("sports", near == 0, True)])


def _rectangle(
    grey: NDArray[np.float32], left: int, top: int, right: int, bottom: int
) -> shapely.Polygon:
    """Fit a court into a box, along the direction that the lines and the box's shape agree on."""
    inside = cv2.GaussianBlur(grey[top:bottom, left:right], (0, 0), 0.8)
    gradient = cv2.Scharr(inside, -1, 1, 0) + 1j * cv2.Scharr(inside, -1, 0, 1)
    # Four times the angle makes side lines and base lines vote for the same direction.
    square = np.angle(np.sum(gradient**4 / (abs(gradient) ** 2 + 1))) / 4
    extent = np.array([right - left, bottom - top])
    fits = []
    for angle in (square, square + np.pi / 2):
        cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
        unit = np.array([ASPECT * cos + sin, ASPECT * sin + cos])
        width = extent @ unit / (unit @ unit)
        misfit = np.linalg.norm(width * unit - extent) / np.linalg.norm(extent)
        across = np.sum((gradient * np.exp(-1j * angle)).imag ** 2) / np.sum(abs(gradient) ** 2)
        fits.append((misfit - across / 2, angle, SLACK * width))
    _, angle, width = min(fits)
    centre = ((left + right) / 2, (top + bottom) / 2)
    return shapely.Polygon(cv2.boxPoints((centre, (ASPECT * width, width), np.degrees(angle))))
