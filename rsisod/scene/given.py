"""From whatever a call gives as its scenes to paths, real or standing for objects."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from affine import Affine
from rasterio.io import DatasetReader, DatasetReaderBase

from rsisod.errors import InputError, SceneError
from rsisod.inputs import SCENE_KINDS, SceneLike, is_path, listed_scenes, type_name
from rsisod.scene.arrays import from_array, from_image
from rsisod.scene.data_arrays import from_data_array
from rsisod.scene.gdal import display_name, on_disk
from rsisod.scene.memory import ArrayDataset, BorrowedDataset, MemoryPath
from rsisod.scene.network import is_remote
from rsisod.scene.stac import Item


def scene_paths(
    scenes: SceneLike | Iterable[SceneLike], transform: Affine | None = None
) -> list[str]:
    """Return a path for one scene, or for each of several, of any kind that a call takes.

    Args:
        scenes: Paths, URLs, open rasters, arrays, DataArrays, PIL images or STAC items.
        transform: From the pixels of one array or image to map coordinates.

    Raises:
        InputError: One is of another type or is no picture, or `transform` does not apply.
    """
    given = listed_scenes(scenes)
    if transform is not None and not isinstance(transform, Affine):
        raise InputError(
            f"transform= takes an Affine, not a {type_name(transform)}: make one with "
            "Affine(a, b, c, d, e, f), or with Affine.from_gdal(*geotransform)"
        )
    paths = [_path(scene, transform is not None) for scene in given]
    if transform is not None:
        dataset = getattr(paths[0], "content", None) if len(paths) == 1 else None
        if not isinstance(dataset, ArrayDataset):
            raise InputError(
                "transform= places one array or PIL image: leave it out for other scenes, and "
                "give several arrays as DataArrays"
            )
        return [MemoryPath.of(display_name(paths[0]), replace(dataset, transform=transform))]
    counts = Counter(paths)
    return [
        MemoryPath.of(f"{path.name} {number}", path.content)
        if isinstance(path, MemoryPath) and counts[path] > 1
        else path
        for number, path in enumerate(paths, 1)
    ]


def _is(value: object, module: str, name: str) -> bool:
    """Check a type without importing its package: whoever made the value has done that."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _path(scene: Any, with_transform: bool) -> str:
    if is_path(scene):
        return os.fspath(scene)
    if isinstance(scene, DatasetReaderBase):
        return _of_dataset(scene)
    if _is(scene, "torch", "Tensor"):
        half = scene.is_floating_point() and scene.element_size() < 4  # NumPy lacks bfloat16.
        scene = (scene.float() if half else scene).numpy(force=True)
    if _is(scene, "numpy", "ndarray") or _is(scene, "dask.array", "Array"):
        return MemoryPath.of("array", from_array(scene))
    if _is(scene, "xarray", "DataArray"):
        name = display_name(str(scene.encoding.get("source") or "array"))
        return MemoryPath.of(name, from_data_array(scene, with_transform))
    if _is(scene, "PIL.Image", "Image"):
        file = os.fsdecode(getattr(scene, "filename", ""))
        dataset = replace(from_image(scene), files=[file] if file else [])
        return MemoryPath.of(display_name(file or "image"), dataset)
    if _is(scene, "pystac", "Item"):
        fields = scene.to_dict(include_self_link=False, transform_hrefs=False)
        place = scene.get_self_href() or str(Path("item.json").absolute())
        return MemoryPath.of(scene.id.replace("/", "_"), Item(fields, place))
    if _is(scene, "xarray", "Dataset"):
        raise InputError(
            'a scene cannot be an xarray Dataset: choose a variable, or call .to_dataarray("band")'
        )
    raise InputError(f"a scene cannot be of type {type_name(scene)}: give {SCENE_KINDS}")


def _of_dataset(dataset: Any) -> str:
    """Open a plain file again by its path, which brings its overviews, threads and resuming."""
    name: str = dataset.name
    # A WarpedVRT has no file, options change what is read, and a writer may hold newer pixels.
    is_plain = isinstance(dataset, DatasetReader) and not dataset.options
    if is_plain and (on_disk(name) or is_remote(name)):
        return name
    if dataset.closed:
        raise SceneError("the raster is closed: pass it inside the `with` block that opens it")
    if dataset.mode == "w":
        raise SceneError("the raster is open only for writing: close it, and pass its path")
    file = getattr(dataset, "src_dataset", dataset).name
    shown = "raster" if file.startswith("/vsimem/") else display_name(file)
    return MemoryPath.of(shown, BorrowedDataset(dataset))
