"""A picture of the scene with the objects' outlines."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from PIL.PngImagePlugin import PngInfo
from rasterio.windows import Window, subdivide

from rsisod.channels import OTHER
from rsisod.errors import OutputError
from rsisod.output.staging import staged_file, writing
from rsisod.output.style import class_colours
from rsisod.paths import StrPath
from rsisod.scene import Scene
from rsisod.scene.block import coarsened, slices_of
from rsisod.vector.objects import Objects

LONGEST_SIDE = 2048
# The rows and columns of the scene to read at a time: a shape that suits tiles and strips alike.
READ_SHAPE = (512, 8192)
HALO = (20, 20, 20)
LEGEND_ROW = 1 / 50  # of the picture's longer side


class Preview(ExitStack):
    """Draws objects as they are finished, on a picture of at most 2,048 pixels a side.

    `finish` builds the file, and a clean exit puts it in place.
    """

    def __init__(
        self, path: StrPath, scene: Scene, classes: Sequence[str], overwrite: bool
    ) -> None:
        super().__init__()
        self._path = Path(path)
        if self._path.suffix.lower() != ".png":
            raise OutputError(f"the preview is a PNG picture: end {path} with .png")
        self._scene = scene
        self._colours = class_colours(classes)
        self._counts: Counter[str] = Counter()
        self._view, self._scale = _view_of(scene)
        self._lines = Image.new("L", (self._view.width, self._view.height))
        self._staged = self.enter_context(staged_file(self._path, overwrite, [".aux.xml"]))

    def add(self, objects: Objects) -> None:
        """Draw objects that are in the scene's CRS."""
        if not len(objects):
            return
        self._counts.update(objects.columns["class"])
        rings, owner = shapely.get_rings(objects.geometry, return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        numbers = {name: number for number, name in enumerate(self._colours, 1)}
        pixels = self._scene.georef.to_pixel(points) / self._scale
        pixels -= (self._view.col_off, self._view.row_off)
        pixels = np.clip(np.round(pixels), 0, np.subtract(self._lines.size, 1))
        draw = ImageDraw.Draw(self._lines)
        lines = np.split(pixels, np.flatnonzero(np.diff(ring)) + 1)
        for line, name in zip(lines, objects.columns["class"][owner], strict=True):
            draw.line(line.ravel().tolist(), fill=numbers[name], width=2)
            # An object smaller than a pixel of the picture has no line to draw.
            draw.point(line[0].tolist(), fill=numbers[name])

    def finish(self) -> None:
        """Read the scene, which must still be open, and write the picture."""
        picture = Image.fromarray(reduced_picture(self._scene)[0][..., :3])
        drawn = self._lines.point(lambda number: 255 * (number > 0))
        picture.paste(HALO, mask=drawn.filter(ImageFilter.BoxBlur(1)))
        self._lines.putpalette([0, 0, 0, *chain.from_iterable(self._colours.values())])
        picture.paste(self._lines.convert("RGB"), mask=drawn)
        if self._counts and list(self._colours) != [OTHER]:
            picture = self._with_legend(picture)
        # The mark keeps a later run over this folder from taking the picture for a scene.
        mark = PngInfo()
        mark.add_text("RSISOD_PREVIEW", self._scene.name)
        with writing(self._path):
            picture.save(self._staged, compress_level=3, pnginfo=mark)

    def _with_legend(self, picture: Image.Image) -> Image.Image:
        """Add a strip below the picture, so that the legend hides no ground."""
        size = max(round(max(picture.size) * LEGEND_ROW), 12)
        font, gap = ImageFont.load_default(size), size // 2
        entries, x, y = [], gap, picture.height + gap
        for name in filter(self._counts.get, self._colours):
            text = f"{name} ({self._counts[name]:,})"
            width = 2 * size + gap + round(font.getlength(text))
            if x > gap and x + width > picture.width:
                x, y = gap, y + size + gap
            entries.append((x, y, text, self._colours[name]))
            x += width
        framed = Image.new("RGB", (picture.width, y + size + gap), HALO)
        framed.paste(picture)
        draw = ImageDraw.Draw(framed)
        for x, y, text, colour in entries:
            draw.rectangle((x, y, x + size, y + size), outline=colour, width=max(size // 6, 2))
            draw.text((x + size + gap, y + size // 2), text, "white", font, anchor="lm")
        return framed


def _view_of(scene: Scene) -> tuple[Window, int]:
    scale = math.ceil(max(scene.region.width, scene.region.height) / LONGEST_SIDE)
    scale += scale % 2 * (scale > 3)  # An even factor can be read from overviews.
    return coarsened(scene.region, scale), scale


def reduced_picture(scene: Scene) -> tuple[NDArray[np.uint8], Window, int]:
    """Read a scene's region, at most 2,048 pixels a side.

    Returns:
        H×W×4 pixels that are transparent where there is no data, their window on the grid that is
        coarser than the scene's by some factor, and that factor.
    """
    view, scale = _view_of(scene)
    picture = np.zeros((4, view.height, view.width), np.uint8)
    shape = (max(1, side // scale) for side in READ_SHAPE)
    with scene.coarsened(scale) as coarse:
        for window in subdivide(view, *shape):
            if scene.touches(Window(*(scale * value for value in window.flatten()))):
                rgb, valid = coarse.read(window)
                picture[:, *slices_of(window, view)] = *rgb[:3], valid * np.uint8(255)
    return picture.transpose(1, 2, 0), view, scale
