"""The user's examples and counter-examples: reading them, placing them, and their scale."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from rasterio.windows import Window

from rsisod.channels import usable_name
from rsisod.errors import InputError
from rsisod.inputs import LayerLike
from rsisod.options import MAX_SCALE
from rsisod.scene import Scene, layer_name, read_layer
from rsisod.scene.aoi import for_grid, to_grid
from rsisod.scene.layers import class_names_of
from rsisod.scene.shapes import polygon_parts

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MIN_EXAMPLES = 2
MIN_PIXELS = 9
MAX_CLASSES = 16
UNLIKE = -1  # the label of a counter-example
UNNAMED = "object"
SIZES = (14, 96)  # pixels across at which the network sees objects well
MAX_ZOOM = 4


class Example(NamedTuple):
    """A polygon in pixel coordinates, and the number of its class or else `UNLIKE`."""

    shape: shapely.Polygon
    label: int

    @property
    def wanted(self) -> bool:
        """Whether it is an example and no counter-example."""
        return self.label != UNLIKE

    def coarsened(self, scale: int) -> "Example":
        """Return it on the grid that is `scale` times coarser."""
        return self._replace(shape=shapely.transform(self.shape, lambda xy: xy / scale))


class Examples:
    """The layers of `--like` and `--unlike`.

    Attributes:
        name: What messages call the examples.
        box: The box round them, as a layer.
        classes: The values of their `class` column.
    """

    def __init__(self, like: LayerLike, unlike: LayerLike | None) -> None:
        self.name = layer_name(like, "like")
        layer, self._others = _polygons(like, "like")
        self._count = len(polygon_parts(layer.geometry.to_numpy()))
        if self._count < MIN_EXAMPLES:
            raise InputError(
                f"{self.name} has {self._count} polygon(s), too few to learn from: draw at least "
                f"{MIN_EXAMPLES}, and better 5"
            )
        self.box = layer[:1].set_geometry([shapely.box(*layer.total_bounds)], crs=layer.crs)
        names = [usable_name(text) or UNNAMED for text in class_names_of(layer, UNNAMED)]
        self.classes = sorted(set(names))
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"{self.name} has {len(self.classes)} values in its class column, over the limit "
                f"of {MAX_CLASSES}: merge some, or rename the column"
            )
        self._layers = {n: layer[np.equal(names, name)] for n, name in enumerate(self.classes)}
        if unlike is not None:
            self._layers[UNLIKE] = _polygons(unlike, "unlike")[0]
        self._placed = self._large = self._usable = 0

    def on(self, scene: Scene) -> list[Example]:
        """Return those that a scene shows well enough to learn from."""
        grid = shapely.box(0, 0, scene.width, scene.height)
        placed = [
            Example(shape, label)
            for label, layer in self._layers.items()
            for shape in polygon_parts(to_grid(*for_grid(layer, scene.georef), scene.georef) & grid)
        ]
        large = [example for example in placed if example.shape.area >= MIN_PIXELS]
        usable = [example for example in large if _has_data(example.shape, scene)]
        self._placed += sum(example.wanted for example in placed)
        self._large += sum(example.wanted for example in large)
        self._usable += sum(example.wanted for example in usable)
        return usable

    def passed_over(self) -> str | None:
        """Say which examples no scene could use, if any.

        Raises:
            InputError: Too few are left.
        """
        counts = {
            "drawn as a point or a line": self._others,
            "off the scene": self._count - self._placed,
            f"smaller than {MIN_PIXELS} pixels": self._placed - self._large,
            "in nodata": self._large - self._usable,
        }
        causes = ", ".join(f"{count} {cause}" for cause, count in counts.items() if count > 0)
        if self._usable < MIN_EXAMPLES:
            remedy = "draw more on the imagery" if self._placed else "check their place and CRS"
            raise InputError(
                f"{self.name} has {self._usable} usable example(s) ({causes}), and learning needs "
                f"{MIN_EXAMPLES}: {remedy}"
            )
        return f"Examples passed over: {causes}" if causes else None


def choose_scale(examples: Sequence[Example]) -> tuple[int, int]:
    """Return the factors by which to reduce and to enlarge a scene; one of the two is 1."""
    shapes = [example.shape for example in examples if example.wanted]
    areas = shapely.area(shapes)
    # A river or a road is as large as it is wide.
    size = float(np.median(np.minimum(np.sqrt(areas), 8 * areas / shapely.length(shapes))))
    scale, zoom = (2 ** max(math.ceil(math.log2(x)), 0) for x in (size / SIZES[1], SIZES[0] / size))
    return min(scale, MAX_SCALE), min(zoom, MAX_ZOOM)


def _polygons(layer: LayerLike, keyword: str) -> tuple["GeoDataFrame", int]:
    """Return a layer's polygons, and the number of its points and lines."""
    frame = read_layer(layer, keyword)
    dimensions = shapely.get_dimensions(frame.geometry.to_numpy())
    if (dimensions >= 0).any() and not (dimensions == 2).any():
        raise InputError(
            f"{layer_name(layer, keyword)} has no polygons: draw the objects' outlines, or make "
            "polygons of points with rsisod outline"
        )
    return frame[dimensions == 2], int(np.isin(dimensions, (0, 1)).sum())


def _has_data(shape: shapely.Polygon, scene: Scene) -> bool:
    inner = shape.point_on_surface()
    return bool(scene.read(Window(int(inner.x), int(inner.y), 1, 1)).valid.all())
