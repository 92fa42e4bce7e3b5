"""Mask rasters as labels: each is traced into polygons on its scene's working grid."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import ColorInterp
from rasterio.features import shapes
from rasterio.io import DatasetReader

from rsisod.channels import OTHER
from rsisod.datasets.layout import MASK_ENDINGS
from rsisod.datasets.pictures import SUFFIXES, foreground, read_mask
from rsisod.datasets.polygon_labels import Shapes
from rsisod.errors import DatasetError
from rsisod.inputs import LayerLike, is_path
from rsisod.paths import local_path
from rsisod.scene import Georeference, Scene
from rsisod.scene.aoi import to_grid
from rsisod.scene.gdal import display_name, open_dataset, reading
from rsisod.scene.raster import Tile

MAX_MASK_PIXELS = 20_000**2
_SUFFIXES = {*SUFFIXES, ".img", ".jp2", ".vrt"}


def find_masks(labels: LayerLike) -> list[Path]:
    """Return the mask rasters that `labels` names; none if it is a vector layer."""
    if not is_path(labels):
        return []
    path = Path(labels)
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    return [local_path(file, "a mask") for file in files if file.suffix.lower() in _SUFFIXES]


@dataclass
class MaskRaster:
    """One mask file, and the CRS that replaces its own, if any.

    Attributes:
        values: The values or colours that mark its objects, once `polygons` has read it.
    """

    path: Path
    crs: str | None = None
    values: set[tuple[float, ...]] = field(default_factory=set)

    @cached_property
    def georef(self) -> Georeference:
        """The file's own grid."""
        with closing(open_dataset(str(self.path))) as dataset:
            if dataset.width * dataset.height > MAX_MASK_PIXELS:
                raise DatasetError(
                    f"{self.path} has more than {MAX_MASK_PIXELS:,} pixels: cut it into parts, "
                    "or give the labels as polygons"
                )
            return Georeference.from_dataset(dataset, self.crs)

    @cached_property
    def polygons(self) -> tuple[Shapes, Shapes]:
        """The objects and the ground that the file labels, in its own pixels."""
        with closing(open_dataset(str(self.path))) as dataset, reading(str(self.path)):
            objects, known = self._read(dataset)
            self.values = _common_values(dataset.read(dataset.indexes[:3])[:, objects])
        return _trace(objects), _trace(known)

    def _read(self, dataset: DatasetReader) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        everywhere = np.ones(dataset.shape, bool)
        if dataset.count > 1 or dataset.colorinterp[0] == ColorInterp.palette:
            return read_mask(self.path), everywhere
        values = dataset.read(1)
        known = (dataset.read_masks(1) > 0) & np.isfinite(values)
        objects = foreground(np.where(known, values, 0), self.path)
        # GIS tools often write the background as nodata; then nothing else is background.
        return objects, known if (known & ~objects).any() else everywhere

    def on_grid(self, scene: Scene, tile: Tile) -> tuple[Shapes, Shapes]:
        """Place the polygons by their coordinates, or failing a CRS, on the pixels of `tile`."""
        own = self.georef
        if own.crs and scene.georef.crs:
            longest = max(own.width, own.height) / 32
            objects, known = (
                to_grid(
                    shapely.transform(shapely.segmentize(p, longest), own.to_map),
                    own.crs,
                    scene.georef,
                )
                for p in self.polygons
            )
            return objects, known
        if (own.width, own.height) != (tile.width, tile.height):
            raise DatasetError(
                f"{self.path} is {own.width}×{own.height} pixels and its image is "
                f"{tile.width}×{tile.height}: give them one size, or both a CRS"
            )
        corner = np.array([tile.col, tile.row])
        objects, known = (
            shapely.transform(p, lambda xy: scene.from_native(xy + corner)) for p in self.polygons
        )
        return objects, known


class MaskLabels:
    """Mask rasters, which belong to the images of their name or else to those that they cover."""

    def __init__(self, files: Sequence[Path], images: Sequence[str], crs: str | None) -> None:
        # A mask made from an image inherits its wrong tag, so `crs` corrects that one too.
        wrong = set(map(_tag, images)) - {None} if crs else set()
        masks = {
            file.stem: MaskRaster(file, crs if wrong and _tag(str(file)) in wrong else None)
            for file in files
        }
        image_names = [display_name(image) for image in images]
        self._named = {
            name: mask
            for name in image_names
            for ending in MASK_ENDINGS
            if (mask := masks.get(Path(name).stem + ending))
        }
        if len(files) == len(image_names) == 1:
            self._named = {image_names[0]: masks[files[0].stem]}
        taken = {mask.path for mask in self._named.values()}
        self._others = [m for m in masks.values() if m.georef.crs and m.path not in taken]

    def has_classes(self) -> bool:
        """Tell whether the masks placed so far mark their objects in more than one way."""
        masks = *self._named.values(), *self._others
        return len({value for mask in masks for value in mask.values}) > 1

    def on_grid(
        self, scene: Scene, aoi: shapely.Geometry
    ) -> tuple[dict[str, Shapes], shapely.Geometry]:
        """Return a scene's objects and labelled ground; each of its files in `aoi` needs a mask."""
        tiles = scene.source.tiles or [
            Tile(scene.source.path, 0, 0, scene.native.width, scene.native.height)
        ]
        placed = [mask.on_grid(scene, tiles[0]) for mask in self._others if scene.georef.crs]
        for tile in tiles:
            if mask := self._named.get(display_name(tile.path)):
                placed.append(mask.on_grid(scene, tile))
        nothing = np.empty(0, object)
        objects, known = (np.concatenate([nothing, *(p[part] for p in placed)]) for part in (0, 1))
        ground = shapely.union_all(known)
        for tile in tiles:
            corners = np.array([tile.col, tile.row, tile.col + tile.width, tile.row + tile.height])
            # The inset keeps a neighbour's mask, which only touches it, from counting.
            box = shapely.transform(shapely.box(*corners), scene.from_native).buffer(-1)
            if aoi.intersects(box) and not ground.intersects(box):
                raise DatasetError(
                    f"{display_name(tile.path)} has no mask: add one of its name, or one with a "
                    "CRS that covers it"
                )
        return {OTHER: objects}, shapely.intersection(ground, aoi)


def _tag(path: str) -> CRS | None:
    with closing(open_dataset(path)) as dataset:
        return dataset.crs or dataset.gcps[1]


def _common_values(pixels: NDArray[Any]) -> set[tuple[float, ...]]:
    """Return the values of C×N pixels, less the rare ones of soft edges and compression."""
    sample = pixels[:, :: pixels.shape[1] // 100_000 + 1]
    values, counts = np.unique(sample, axis=1, return_counts=True)
    return set(map(tuple, values.T[counts > 0.02 * counts.sum()].tolist()))


def _trace(mask: NDArray[np.bool_]) -> Shapes:
    outlines = [shapely.geometry.shape(shape) for shape, _ in shapes(mask.view(np.uint8), mask)]
    return np.array(outlines, object)
