"""Choosing crops so that a few objects are not lost in much background."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries
from rasterio.windows import Window
from torchgeo.datasets import GeoDataset
from torchgeo.samplers import GeoSampler

from rsisod.datasets.labelled_scene import LabelledScene
from rsisod.errors import DatasetError
from rsisod.scene.aoi import to_grid
from rsisod.scene.crs import transform_points
from rsisod.scene.georeference import Points

_TRIES = 100
_OPEN_SCENES = 32  # A folder of chips has more files than a process may hold open.


class BalancedSampler(GeoSampler):
    """Yields square crops, a fixed share of them on an object and the rest anywhere on the ground.

    Args:
        dataset: A labelled scene, or an intersection, union or split that holds one. With a list
            of scenes there is no one map, so only `draw` can be used.
        size: The side of a crop in pixels of `dataset`.
        length: The number of crops in one pass.
        objects: The share of the crops that are placed on an object.
        seed: The seed of the crops.
        roi: The area in which to place them, in the CRS of `dataset`.

    Raises:
        DatasetError: There is no labelled ground to crop.

    Example:
        >>> from torch.utils.data import DataLoader
        >>> from rsisod.datasets import open_labelled
        >>> tile = "sample_tiles/labelled/atlanta_houses"
        >>> (scene,) = open_labelled([f"{tile}.tif"], f"{tile}.geojson")
        >>> sampler = BalancedSampler(scene, size=192, length=800)
        >>> next(iter(DataLoader(scene, batch_size=8, sampler=sampler)))["mask"].shape
        torch.Size([8, 192, 192])
        >>> scene, window = sampler.draw(np.random.default_rng(0))
        >>> scene.read(window).valid.shape
        (192, 192)
    """

    # GeoSampler has an __init__ in torchgeo 0.8 and none in 0.10, so this one stands alone.
    def __init__(
        self,
        dataset: GeoDataset | Sequence[LabelledScene],
        size: int,
        length: int,
        objects: float = 0.5,
        seed: int = 0,
        roi: shapely.Polygon | None = None,
    ) -> None:
        self.size, self.length, self.objects = size, length, objects
        self._has_map = isinstance(dataset, GeoDataset)
        if isinstance(dataset, GeoDataset):
            self.index = dataset.index if roi is None else dataset.index.clip(roi)
            self.res, self._origin = dataset.res, dataset.index.total_bounds[:2]
            self.roi = roi or shapely.box(*self.index.total_bounds)
            time = dataset.bounds[2]
            self.toi = pd.Interval(time.start, time.stop)
            area = self.index.geometry
            dataset = [_within(scene, area) for scene in _labelled_scenes(dataset)]
        if not any(len(scene.ground) for scene in dataset):
            raise DatasetError("there is no labelled ground to crop: check the data set and roi")
        self._points = RandomPoints(dataset)
        self._rng = np.random.default_rng(seed)

    def __iter__(self) -> Iterator[tuple[slice, slice, slice]]:
        """Yield `[xmin:xmax, ymin:ymax, tmin:tmax]`, in map coordinates."""
        if not self._has_map:
            raise DatasetError("a list of scenes has no one map: join them with |, or use draw")
        res = np.array(self.res)
        bounds = (self.index.total_bounds.reshape(2, 2) - self._origin) / res
        for _ in range(self.length):
            scene, pixel = self._point(self._rng, self.objects)
            georef = scene.scene.georef
            point = georef.to_map(pixel)[0]
            if georef.crs and georef.crs != self.index.crs:
                point = transform_points(np.array([point]), georef.crs, self.index.crs)[0]
            corner = _corner((point - self._origin) / res, self.size, bounds, self._rng)
            low, high = (self._origin + res * (corner + side) for side in (0, self.size))
            yield (
                slice(low[0], high[0]),
                slice(low[1], high[1]),
                slice(self.toi.left, self.toi.right),
            )

    def __len__(self) -> int:
        return self.length

    def draw(
        self,
        rng: np.random.Generator,
        size: int | None = None,
        scale: int = 1,
        objects: float | None = None,
    ) -> tuple[LabelledScene, Window]:
        """Return one crop as a scene and a window for its `read`, chosen by `rng` alone.

        `size` and `objects` replace the sampler's own, and the window is on the grid at `scale`.
        """
        size = size or self.size
        scene, point = self._point(rng, self.objects if objects is None else objects)
        bounds = shapely.total_bounds(scene.ground).reshape(2, 2)
        left, top = _corner(point / scale, size, bounds / scale, rng).astype(int).tolist()
        return scene, Window(left, top, size, size)

    def _point(self, rng: np.random.Generator, objects: float) -> tuple[LabelledScene, Points]:
        on_object = rng.random() < objects
        place = self._points.draw(rng, on_object) or self._points.draw(rng, not on_object)
        if place is None:  # Nearly all nodata: an empty crop has no weight in the loss.
            scene = next(scene for scene in self._points.scenes if len(scene.ground))
            return scene, _point_in(scene.ground[0], rng)
        return place


class RandomPoints:
    """Random points with valid pixels on the labelled ground of several scenes."""

    def __init__(self, scenes: Sequence[LabelledScene]) -> None:
        self.scenes = scenes
        self._open: list[LabelledScene] = []
        self._pools = {}
        for on_object in True, False:
            groups = [scene.objects if on_object else scene.ground for scene in scenes]
            shapes = np.concatenate(groups)
            owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
            # By the root of its area, a large object crowds out no small one.
            weights = shapely.area(shapes) ** (0.5 if on_object else 1)
            self._pools[on_object] = shapes, owners, np.cumsum(weights)

    def draw(
        self, rng: np.random.Generator, on_object: bool
    ) -> tuple[LabelledScene, Points] | None:
        """Return a scene and a (col, row) in it, or None if only nodata turns up."""
        shapes, owners, totals = self._pools[on_object]
        for _ in range(_TRIES if len(shapes) else 0):
            chosen = np.searchsorted(totals, rng.random() * totals[-1])
            labelled, point = self.scenes[owners[chosen]], _point_in(shapes[chosen], rng)
            self._use(labelled)
            if labelled.scene.read(Window(int(point[0]), int(point[1]), 1, 1)).valid.all():
                return labelled, point
        return None

    def close(self) -> None:
        """Close the scenes' files; they open again when read."""
        while self._open:
            self._open.pop().scene.close()

    def _use(self, labelled: LabelledScene) -> None:
        if labelled not in self._open:
            if len(self._open) == _OPEN_SCENES:
                self.close()
            self._open.append(labelled)


def _labelled_scenes(dataset: GeoDataset) -> list[LabelledScene]:
    """Find the labelled scenes among the members of intersections and unions."""
    if isinstance(dataset, LabelledScene):
        return [dataset]
    return [scene for part in getattr(dataset, "datasets", ()) for scene in _labelled_scenes(part)]


def _within(labelled: LabelledScene, area: GeoSeries) -> LabelledScene:
    placed = to_grid(area.to_numpy(), area.crs, labelled.scene.georef)
    return labelled.clip(shapely.union_all(placed))


def _corner(point: Points, size: int, bounds: Points, rng: np.random.Generator) -> Points:
    """Return the whole-pixel corner of a square that holds `point` at a random place."""
    corner = point - size * rng.uniform(0.05, 0.95, 2)
    # Move inside the bounds, or around them if they are the smaller.
    low, high = bounds[0], bounds[1] - size
    return np.asarray(np.rint(np.clip(corner, np.minimum(low, high), np.maximum(low, high))))


def _point_in(shape: shapely.Polygon, rng: np.random.Generator) -> Points:
    low, high = np.reshape(shape.bounds, (2, 2))
    for count in 16, 1024:  # A river fills little of its box.
        points = rng.uniform(low, high, (count, 2))
        if (inside := shapely.contains_xy(shape, points)).any():
            return np.asarray(points[inside.argmax()])
    return np.array(shape.point_on_surface().coords[0])
