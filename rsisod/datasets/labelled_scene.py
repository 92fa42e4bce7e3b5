"""A scene with its labels, as a torchgeo data set."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import pandas as pd
import shapely
import torch
from affine import Affine
from geopandas import GeoDataFrame
from matplotlib import pyplot as plt
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from rasterio.features import rasterize
from rasterio.windows import Window
from torchgeo.datasets import GeoDataset
from torchgeo.datasets.utils import GeoSlice

from rsisod.datasets.polygon_labels import Shapes
from rsisod.scene import Georeference, Scene
from rsisod.scene.crs import transform_points
from rsisod.scene.georeference import Points
from rsisod.scene.shapes import polygon_parts

Transforms = Callable[[dict[str, Any]], dict[str, Any]]

_ROUNDING = 1e-4  # Map coordinates are this close, in pixels, to the pixel edges that they mean.


class LabelledPatch(NamedTuple):
    """Pixels of a scene with their labels.

    Attributes:
        rgb: 3×H×W, as `Scene.read` gives it.
        has_data: H×W, False off the scene and in nodata.
        instances: H×W, one more than the index in `LabelledScene.objects`, or 0 for background.
        valid: H×W, True where the scene has data and the labels are complete.
    """

    rgb: NDArray[np.uint8]
    has_data: NDArray[np.bool_]
    instances: NDArray[np.int32]
    valid: NDArray[np.bool_]


class LabelledScene(GeoDataset):
    """A scene and its labels, queried in map coordinates. `open_labelled` makes these.

    A sample holds:

    - `image`: 3×H×W in 0..1, with the bands and the stretch that detection uses.
    - `mask`: H×W, 0 for background and else one more than the class's index in `classes`.
    - `instances`: H×W, 0 for background and else a number that tells touching objects apart.
    - `valid`: H×W, False off the scene, in nodata and wherever the labels are not complete.
    - `transform`: the nine numbers of the sample's affine transform.

    A query along the pixel edges of a north-up scene gives the very pixels that detection sees.
    Any other is resampled. `read` gives those pixels for every scene, a rotated one too.

    Args:
        scene: The imagery.
        objects: The polygons of each class, in pixels of the scene's working grid.
        ground: The area inside which they are complete, in the same pixels.
        transforms: A function that is applied to each sample.

    Attributes:
        classes: The names of the classes.
        objects: The polygons that lie on `ground`, cut to it.
        object_classes: The index in `classes` of each of them.
        ground: The polygons of that area.

    Example:
        >>> from rsisod.datasets import open_labelled
        >>> tile = "sample_tiles/labelled/atlanta_houses"
        >>> (scene,) = open_labelled([f"{tile}.tif"], f"{tile}.geojson")
        >>> x, y, _ = scene.bounds
        >>> sample = scene[x.start : x.start + 100, y.start : y.start + 50]  # metres
        >>> sample["image"].shape
        torch.Size([3, 100, 200])
        >>> from rasterio.windows import Window
        >>> scene.read(Window(col_off=512, row_off=0, width=256, height=128)).rgb.shape
        (3, 128, 256)
    """

    def __init__(
        self,
        scene: Scene,
        objects: Mapping[str, Shapes],
        ground: shapely.Geometry,
        transforms: Transforms | None = None,
    ) -> None:
        self.scene, self.transforms = scene, transforms
        ground = shapely.intersection(ground, shapely.box(0, 0, scene.width, scene.height))
        self.ground = polygon_parts(np.array([ground]))
        shapely.prepare(ground)
        groups = [_clip(shapes, ground) for shapes in objects.values()]
        self.classes = tuple(objects)
        self.objects = np.concatenate(groups)
        self.object_classes = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        self._trees = shapely.STRtree(self.objects), shapely.STRtree(self.ground)

        self.paths, self._res = scene.source.files, _map_resolution(scene.georef)
        boxes = _map_boxes(self.ground, scene.georef)
        always = pd.IntervalIndex.from_tuples(
            [(pd.Timestamp.min, pd.Timestamp.max)], closed="both", name="datetime"
        )
        self.index = GeoDataFrame(
            index=always.repeat(len(boxes)), geometry=boxes, crs=scene.georef.crs
        )

    def __getitem__(self, query: GeoSlice) -> dict[str, Any]:
        """Return the sample at `[xmin:xmax:xres, ymin:ymax:yres]`, in the units of `crs`.

        Raises:
            IndexError: The query misses the labelled part of the scene.
        """
        x, y, _ = self._disambiguate_slice(query)
        width, height = (round((axis.stop - axis.start) / axis.step) for axis in (x, y))
        box = shapely.box(x.start, y.start, x.stop, y.stop)
        if min(width, height) < 1 or not self.index.envelope.intersects(box).any():
            raise IndexError(f"query: {query} not found in index with bounds: {self.bounds}")
        georef = self.scene.georef
        if georef.crs is None and georef.transform is not None and georef.transform.e > 0:
            # A plain picture's y counts its rows, so its top is at the least y.
            transform = Affine(x.step, 0, x.start, 0, y.step, y.start)
        else:
            transform = Affine(x.step, 0, x.start, 0, -y.step, y.stop)
        patch = self._read_on(transform, width, height)
        sample = {
            "image": torch.from_numpy(patch.rgb) / 255,
            "mask": torch.from_numpy(self.class_numbers(patch.instances)).long(),
            "instances": torch.from_numpy(patch.instances).long(),
            "valid": torch.from_numpy(patch.valid),
            "transform": torch.tensor(tuple(transform), dtype=torch.float64),
        }
        return sample if self.transforms is None else self.transforms(sample)

    def read(self, window: Window, scale: int = 1) -> LabelledPatch:
        """Read a window of the working grid, or of that grid made `scale` times coarser.

        The window may reach off the grid.
        """
        (top, bottom), (left, right) = window.toranges()
        rows = max(top, 0), min(bottom, math.ceil(self.scene.height / scale))
        cols = max(left, 0), min(right, math.ceil(self.scene.width / scale))
        size = window.height, window.width
        rgb, has_data = np.zeros((3, *size), np.uint8), np.zeros(size, bool)
        if rows[0] < rows[1] and cols[0] < cols[1]:
            y, x = slice(rows[0] - top, rows[1] - top), slice(cols[0] - left, cols[1] - left)
            rgb[:, y, x], has_data[y, x] = self.scene.read(Window.from_slices(rows, cols), scale)
        instances, ground = (_burn(tree, window, scale) for tree in self._trees)
        valid = has_data & (ground > 0)
        return LabelledPatch(rgb, has_data, instances * valid, valid)

    def class_numbers(self, instances: NDArray[np.int32]) -> NDArray[np.int32]:
        """Turn a patch's `instances` into 0 for background, and 1 for the first class and so on."""
        return np.append(0, self.object_classes + 1).astype(np.int32)[instances]

    def by_class(self) -> dict[str, Shapes]:
        """Return the objects of each class."""
        return {name: self.objects[self.object_classes == n] for n, name in enumerate(self.classes)}

    def clip(self, area: shapely.Geometry, scene: Scene | None = None) -> Self:
        """Return the data set that is labelled only inside `area`, in pixels of the working grid.

        `scene` replaces the imagery, and must have the same grid.
        """
        ground = shapely.intersection(shapely.multipolygons(self.ground), area)
        return type(self)(scene or self.scene, self.by_class(), ground, self.transforms)

    def plot(
        self, sample: dict[str, Any], show_titles: bool = True, suptitle: str | None = None
    ) -> Figure:
        """Draw a sample's image, its mask and its `prediction`, if it has one, side by side.

        Pixels that are not valid are grey in the masks.
        """
        panels = [key for key in ("image", "mask", "prediction") if key in sample]
        figure, axes = plt.subplots(1, len(panels), figsize=(4 * len(panels), 4), squeeze=False)
        count = len(self.classes)
        colours = ["black", *plt.colormaps["tab10"](np.arange(count) % 10)]
        palette = ListedColormap(colours).with_extremes(bad="grey")
        for axis, key in zip(axes[0], panels, strict=True):
            values = sample[key].detach().cpu().numpy()
            if key == "image":
                axis.imshow(values[:3].transpose(1, 2, 0).clip(0, 1))
            else:
                shown = np.where(sample["valid"].cpu().numpy(), values.squeeze(), np.nan)
                axis.imshow(shown, palette, vmin=-0.5, vmax=count + 0.5, interpolation="none")
            axis.set_axis_off()
            if show_titles:
                axis.set_title(key.capitalize())
        if suptitle is not None:
            figure.suptitle(suptitle)
        return figure

    def _read_on(self, transform: Affine, width: int, height: int) -> LabelledPatch:
        """Read onto a grid in `crs`, which an intersection may have made another data set's."""
        georef = self.scene.georef
        if georef.transform is not None and self.crs == georef.crs:
            to_pixels = ~georef.transform @ transform
            scale = max(round(to_pixels.a), 1)
            left, top = round(to_pixels.c / scale), round(to_pixels.f / scale)
            aligned = Affine.scale(scale) @ Affine.translation(left, top)
            corners = np.array([[0, width, 0], [0, 0, height]])
            if np.allclose(to_pixels @ corners, aligned @ corners, rtol=0, atol=_ROUNDING):
                return self.read(Window(left, top, width, height), scale)
        middle = np.add([[1, 0], [0, 0], [0, 1]], (width / 2, height / 2))
        steps = np.diff(self._to_pixels(transform, middle), axis=0)
        # Reading at a coarser scale averages the pixels that the new grid would skip.
        scale = max(int(np.nan_to_num(np.hypot(*steps.T).min(), posinf=1) + _ROUNDING), 1)
        centres = np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5
        places = self._to_pixels(transform, centres).reshape(centres.shape)
        return self._resample(places / scale, scale)

    def _to_pixels(self, transform: Affine, points: Points) -> Points:
        """Turn points on a grid in `crs` into N×2 coordinates on the working grid."""
        georef, points = self.scene.georef, Georeference(self.crs, transform).to_map(points)
        if georef.crs and self.crs != georef.crs:
            points = transform_points(points, self.crs, georef.crs, strict=False)
        return georef.to_pixel(points)

    def _resample(self, places: Points, scale: int) -> LabelledPatch:
        """Read at H×W×2 places on the grid at `scale`: pixels bilinearly, labels by nearest."""
        beyond = np.divide((self.scene.width, self.scene.height), scale) + 2
        places = np.clip(np.nan_to_num(places, nan=-2), -2, beyond)
        low = np.floor(places.min(axis=(0, 1))).astype(int) - 1
        high = np.ceil(places.max(axis=(0, 1))).astype(int) + 1
        patch = self.read(Window(*low.tolist(), *(high - low).tolist()), scale)
        places = places - low
        cols, rows = places.astype(int).transpose(2, 0, 1)
        has_data, instances, valid = (part[rows, cols] for part in patch[1:])
        bands = np.dstack([*patch.rgb, patch.has_data]).astype(np.float32)
        sums = cv2.remap(bands, (places - 0.5).astype(np.float32), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        # Dividing by the share of data keeps nodata from darkening its neighbours.
        rgb = sums[..., :3].transpose(2, 0, 1) / np.maximum(sums[..., 3], 1e-6) * has_data
        return LabelledPatch(np.rint(rgb).astype(np.uint8, order="C"), has_data, instances, valid)


def _clip(objects: Shapes, ground: shapely.Geometry) -> Shapes:
    inside, cut = shapely.covers(ground, objects), shapely.intersects(ground, objects)
    pieces = polygon_parts(shapely.intersection(objects[cut & ~inside], ground))
    return np.concatenate([objects[inside], pieces])


def _burn(tree: shapely.STRtree, window: Window, scale: int) -> NDArray[np.int32]:
    """Number the pixels by the polygon that holds their centre, from 1; of two, the smaller."""
    left, top, width, height = window.flatten()
    near = tree.query(shapely.box(*np.multiply([left, top, left + width, top + height], scale)))
    numbers = np.zeros((height, width), np.int32)
    if len(near):
        near = near[np.lexsort((near, -shapely.area(tree.geometries[near])))]
        transform = Affine.scale(scale) @ Affine.translation(left, top)
        rasterize(
            zip(tree.geometries[near], near + 1, strict=True), out=numbers, transform=transform
        )
    return numbers


def _map_resolution(georef: Georeference) -> tuple[float, float]:
    """Return the size in map units of a north-up pixel that is as large as the grid's own."""
    if georef.transform is not None:
        steps = np.array(georef.transform.column_vectors[:2])
    else:
        centre = np.array([georef.width, georef.height]) / 2
        steps = georef.to_map(centre + np.eye(2)) - georef.to_map(centre)
    x, y = np.hypot(*steps).tolist()
    return x, y


def _map_boxes(ground: Shapes, georef: Georeference) -> Shapes:
    """Return a box on the map for each separate part of the ground.

    torchgeo's samplers step from a box's corner, so the boxes follow pixel edges.
    """
    parts = shapely.get_parts(shapely.union_all(shapely.envelope(ground)))
    bounds = shapely.bounds(parts)
    low, high = np.floor(bounds[:, :2] + _ROUNDING), np.ceil(bounds[:, 2:] - _ROUNDING)
    boxes = shapely.box(*low.T, *high.T)
    outlines = shapely.segmentize(boxes, max(georef.width, georef.height) / 32)
    return np.asarray(shapely.envelope(shapely.transform(outlines, georef.to_map)))
