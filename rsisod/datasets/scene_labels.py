"""From a user's rasters, labels and area of interest to labelled scenes."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import shapely

from rsisod.datasets.labelled_scene import LabelledScene, Transforms
from rsisod.datasets.mask_labels import MaskLabels, find_masks
from rsisod.datasets.polygon_labels import BACKGROUND, PolygonLabels
from rsisod.errors import DatasetError
from rsisod.inputs import LayerLike, SceneLike
from rsisod.progress import Reporter
from rsisod.scene import OutsideAoiError, ReadOptions, Scene, Source, find_sources, open_scene
from rsisod.scene.aoi import read_aoi, reading_aoi_once
from rsisod.scene.layers import layer_name

_DEFAULTS = ReadOptions()


def open_labelled(
    images: Sequence[SceneLike],
    labels: LayerLike,
    options: ReadOptions = _DEFAULTS,
    reporter: Reporter | None = None,
    *,
    class_field: str | None = None,
    background: Sequence[str] = BACKGROUND,
    transforms: Transforms | None = None,
) -> list[LabelledScene]:
    """Open rasters at one ground resolution, each with its labels.

    Args:
        images: Rasters or folders of them; touching tiles become one scene.
        labels: A vector file or a GeoDataFrame, a mask raster or a folder of mask rasters.
        options: How to read the rasters. Its `aoi` marks where the labels are complete, and
            without a `resolution` the median scene's is used.
        reporter: Is told how each scene is read, and what was made of the labels.
        class_field: The attribute that holds each polygon's class. `auto` takes the one called
            `class`, if there is one. Without a field, all objects have the class `other`, and
            `reporter` is told of attributes that look like classes, unless this is `none`.
        background: The attribute values that mark a polygon as no object.
        transforms: A function that is applied to each sample.

    Raises:
        InputError: A file is unusable, the labels miss the imagery, or an image has no mask.

    Example:
        >>> tile = "sample_tiles/labelled/atlanta_houses"
        >>> (scene,) = open_labelled([f"{tile}.tif"], f"{tile}.geojson")
        >>> scene.classes, scene.res
        (('other',), (0.5, 0.5))
    """
    reporter = reporter or Reporter()
    masks = find_masks(labels)
    sources = find_sources(images, exclude=masks, crs=options.crs)
    if {mask.resolve() for mask in masks} & {file for source in sources for file in source.files}:
        raise DatasetError("--labels holds the images too: keep the masks in a folder of their own")
    if masks and class_field not in (None, "auto", "none"):
        raise DatasetError(
            "--class-field needs polygons, and --labels holds masks: polygonize them"
        )
    paths = [path for source in sources for path in _paths(source)]
    placer = (
        MaskLabels(masks, paths, options.crs)
        if masks
        else PolygonLabels(labels, options.aoi is not None, class_field, background, reporter)
    )
    datasets = []
    for scene, aoi in _open_scenes(sources, reading_aoi_once(options)):
        reporter.message(scene.describe())
        datasets.append(LabelledScene(scene, *placer.on_grid(scene, aoi), transforms))
    if isinstance(placer, MaskLabels) and class_field != "none" and placer.has_classes():
        reporter.message(
            "the masks mark objects with several values or colours, which count as one kind: "
            "to tell them apart, polygonize the masks and pass --class-field"
        )
    if not any(len(dataset.objects) for dataset in datasets):
        place = "inside the AOI" if options.aoi is not None else "on the imagery"
        raise DatasetError(
            f"{layer_name(labels, 'labels')} marks no object {place}: "
            f"check its {'values and nodata tag' if masks else 'place and its CRS'}"
        )
    return [dataset for dataset in datasets if len(dataset.ground)]


def _paths(source: Source) -> list[str]:
    return [tile.path for tile in source.tiles] or [source.path]


def _open_scenes(
    sources: Sequence[Source], options: ReadOptions
) -> list[tuple[Scene, shapely.Geometry]]:
    """Open the scenes that the AOI touches, each with the AOI in its pixels."""
    # Opened whole, a scene gets the stretch that detection on it would give.
    whole = replace(options, aoi=None)
    opened, missed = [], None
    for source in sources:
        scene = open_scene(source, whole)
        try:
            opened.append((scene, _aoi(scene, options)))
        except OutsideAoiError as error:
            missed = error
        scene.close()  # It opens again when read; a thousand scenes would use up the descriptors.
    if missed and not opened:
        raise missed
    resolutions = [scene.georef.resolution for scene, _ in opened if scene.georef.resolution]
    if options.resolution or not resolutions:
        return opened
    common = statistics.median_low(resolutions)
    for index, (scene, _) in enumerate(opened):
        if scene.georef.resolution not in (None, common):
            with open_scene(scene.source, replace(whole, resolution=common)) as scene:
                opened[index] = scene, _aoi(scene, options)
    return opened


def _aoi(scene: Scene, options: ReadOptions) -> shapely.Geometry:
    if options.aoi is None:
        return shapely.box(0, 0, scene.width, scene.height)
    return read_aoi(options.aoi, scene.georef).shape
