"""`rsisod.plot`: objects on their scene, as a map."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from rsisod.channels import OTHER
from rsisod.errors import InputError, needs_extra
from rsisod.inputs import LayerLike, SceneLike
from rsisod.options import ReadOptions, documented
from rsisod.output.preview import HALO, reduced_picture
from rsisod.output.style import class_colours
from rsisod.scene import Georeference, Scene, open_scene, read_layer
from rsisod.scene.aoi import for_grid
from rsisod.scene.crs import transform_points
from rsisod.scene.georeference import near_meridian
from rsisod.scene.layers import class_names_of
from rsisod.scene.opening import only_source
from rsisod.scene.vector_files import not_finite

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes

Shapes = NDArray[np.object_]

FIGURE_INCHES = 9
LINE_WIDTH = 1.2  # points
BAR_SHARE = 0.25  # of the map's width, at most


@documented(ReadOptions)
def plot(
    objects: LayerLike | None,
    scene: SceneLike | None = None,
    *,
    ax: "Axes | None" = None,
    legend: bool = True,
    scale_bar: bool = True,
    transform: Affine | None = None,
    aoi: LayerLike | None = None,
    bbox: Sequence[float] | None = None,
    resolution: float | None = None,
    pixel_size: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | None = None,
    crs: str | None = None,
) -> "Axes":
    """Draw outlines by class on a scene, which is shown as a model sees it.

    Args:
        objects: What `detect` returned, or any other geometry. None draws the scene alone.
        scene: One scene or mosaic, of any size. None draws the objects alone.
        ax: The matplotlib axes to draw on; by default those of a new figure.
        legend: Whether to list the classes and their counts.
        scale_bar: Whether to show a ground distance.
        transform: From the pixels of an array or a PIL image to map coordinates.

    Returns:
        The axes, in the scene's map coordinates. Those of a scene with GCPs or RPCs are in pixels.

    Raises:
        InputError: The objects, the scene or an option cannot be used, or matplotlib is missing.

    Example:
        >>> tile = "sample_tiles/labelled/atlanta_houses"
        >>> ax = rsisod.plot(f"{tile}.geojson", f"{tile}.tif")
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['other (43)']
    """
    options = ReadOptions.pick(locals())
    with needs_extra("plot", "rsisod.plot"):
        from matplotlib import pyplot
    layer = read_layer([] if objects is None else objects, "objects")
    layer = layer[shapely.get_num_coordinates(layer.geometry.to_numpy()) > 0]
    if scene is None:
        shapes, picture = layer.geometry.to_numpy(), None
        view = _view_around(layer, pixel_size)
    else:
        with open_scene(only_source(scene, options.crs, transform), options) as opened:
            shapes = _on_scene(layer, opened)
            picture, view = _picture(opened)
    if ax is None:
        tall = min(max(view.height / view.width, 0.4), 1)
        ax = pyplot.subplots(figsize=(FIGURE_INCHES, FIGURE_INCHES * tall), layout="constrained")[1]
    metres = _draw_ground(ax, view, picture)
    counted = _draw_outlines(ax, shapes, class_names_of(layer))
    if legend and counted:
        _add_legend(ax, counted)
    if scale_bar and (metres or view.is_picture):
        _add_scale_bar(ax, metres)
    return ax


def _view_around(layer: "GeoDataFrame", pixel_size: float | None) -> Georeference:
    """Lay a grid over objects that have no scene."""
    if not len(layer):
        raise InputError("there is nothing to plot: give a scene, or some objects")
    left, bottom, right, top = layer.total_bounds
    step = (max(right - left, top - bottom) or 1) / 100
    size = (math.ceil(side / step) + 10 for side in (right - left, top - bottom))
    if layer.crs:
        return Georeference(
            layer.crs, Affine(step, 0, left - 5 * step, 0, -step, top + 5 * step), *size
        )
    # Rows count downwards from 0, and all other coordinates upwards.
    down = "area_px" in layer.columns and bottom >= 0
    start, rise = (bottom, step) if down else (top, -step)
    view = Georeference(None, Affine(step, 0, left - 5 * step, 0, rise, start - 5 * rise), *size)
    return replace(view, stated_size=(pixel_size * step,) * 2) if pixel_size else view


def _on_scene(layer: "GeoDataFrame", scene: Scene) -> Shapes:
    """Return a layer's geometries in the coordinates of the axes."""
    georef = scene.georef
    shapes, crs = for_grid(layer, georef)
    if crs and georef.crs and georef.on_earth:
        project = partial(transform_points, source=crs, target=georef.crs, strict=False)
        shapes = shapely.transform(shapes, project)
        shapes[not_finite(shapes)] = None  # too far away to have a place in the scene's CRS
    elif crs and len(shapes):
        raise InputError(
            f"{scene.name} has no CRS on the Earth, so the objects cannot be placed on it: give "
            "it crs=, and an array transform= too"
        )
    if georef.transform is None:
        shapes = shapely.transform(shapes, georef.to_pixel)
    elif georef.crs and georef.crs.is_geographic:  # It may run on past 180°.
        centre = (georef.transform @ (georef.width / 2, georef.height / 2))[0]
        shapes = shapely.transform(
            shapes, lambda xy: np.column_stack([near_meridian(xy[:, 0], centre), xy[:, 1]])
        )
    return shapes


def _picture(scene: Scene) -> tuple[NDArray[np.uint8], Georeference]:
    """Return the scene's region as H×W×4 pixels, and their place on the axes."""
    picture, view, scale = reduced_picture(scene)
    to_grid = Affine.scale(scale) @ Affine.translation(view.col_off, view.row_off)
    georef, sides = scene.georef, scene.georef.pixel_size
    placed = Georeference(
        None if georef.transform is None else georef.crs,
        (georef.transform or Affine.identity()) @ to_grid,
        view.width,
        view.height,
        stated_size=sides and (sides[0] * scale, sides[1] * scale),
    )
    return picture, placed


def _draw_ground(ax: "Axes", view: Georeference, picture: NDArray[np.uint8] | None) -> float | None:
    """Frame the view, true to shape. Return the ground metres of a unit along x, if known."""
    from matplotlib.transforms import Affine2D

    grid = view.transform
    assert grid is not None
    if picture is not None:
        to_map = Affine2D(np.reshape(grid[:9], (3, 3))) + ax.transData
        ax.imshow(picture, extent=(0, view.width, view.height, 0), transform=to_map)
    corners = view.to_map(np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (view.width, view.height))
    (left, bottom), (right, top) = corners.min(axis=0), corners.max(axis=0)
    rows_down = view.crs is None and grid.e > 0
    ax.set(xlim=(left, right), ylim=(top, bottom) if rows_down else (bottom, top))
    ax.set(xticks=[], yticks=[])
    if view.pixel_size is None:
        ax.set_aspect(1)
        return None
    # A degree of longitude is shorter than one of latitude, and Mercator's metre is no metre.
    inverse = ~grid @ Affine.translation(grid.c, grid.f)
    across, up = (math.hypot(*np.multiply(inverse @ unit, view.pixel_size)) for unit in np.eye(2))
    ax.set_aspect(up / across)
    return across


def _draw_outlines(ax: "Axes", shapes: Shapes, classes: NDArray[np.str_]) -> dict[str, Any]:
    """Draw each class in its colour. Return the colours by their labels in the legend."""
    from matplotlib.collections import LineCollection
    from matplotlib.patheffects import withStroke

    halo = [withStroke(linewidth=2 * LINE_WIDTH, foreground=np.divide(HALO, 255), alpha=0.7)]
    labels = {}
    for name, levels in class_colours(sorted(set(classes.tolist()))).items():
        colour = tuple(level / 255 for level in levels)
        parts = shapely.get_parts(shapely.get_parts(shapes[classes == name]))
        kinds = shapely.get_dimensions(parts)
        lines = np.concatenate([shapely.get_rings(parts[kinds == 2]), parts[kinds == 1]])
        points, line = shapely.get_coordinates(lines, return_index=True)
        paths = np.split(points, np.flatnonzero(np.diff(line)) + 1)
        style: dict[str, Any] = {"color": colour, "linewidth": LINE_WIDTH, "path_effects": halo}
        ax.add_collection(LineCollection(paths, label=name, **style), autolim=False)
        if (kinds == 0).any():
            xs, ys = shapely.get_coordinates(parts[kinds == 0]).T
            ax.scatter(xs, ys, s=12, **style)
        labels[f"{name} ({np.count_nonzero(classes == name):,})"] = colour
    return labels


def _add_legend(ax: "Axes", colours: dict[str, Any]) -> None:
    from matplotlib.patches import Patch

    handles = [Patch(facecolor=colour, edgecolor="0.1") for colour in colours.values()]
    # Beside the map, so that it hides no object.
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    box = ax.legend(handles, [OTHER] * len(handles), frameon=False, **place)
    # Set afterwards, since a legend drops a label that starts with _, and reads $ as mathematics.
    for text, label in zip(box.get_texts(), colours, strict=True):
        text.set(text=label, parse_math=False)


def _add_scale_bar(ax: "Axes", metres: float | None) -> None:
    """Add a bar of 1, 2 or 5 times a power of ten. `metres` are those of a unit along x."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    most = BAR_SHARE * abs(np.ptp(ax.get_xlim())) * (metres or 1)
    power = 10 ** math.floor(math.log10(most))
    length = power * max(digit for digit in (1, 2, 5) if digit * power <= most)
    label = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
    bar = AnchoredSizeBar(
        ax.transData,
        length / (metres or 1),
        label if metres else f"{length:,g} px",
        "lower left",
        pad=0.4,
        borderpad=0.6,
        sep=4,
    )
    bar.size_bar.get_children()[0].set_linewidth(3)
    bar.patch.set(alpha=0.85, linewidth=0)
    ax.add_artist(bar)
