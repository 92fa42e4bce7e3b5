"""Opening a scene: its working grid, its area of interest and the rules for its pixels."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from affine import Affine
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.inputs import SceneLike
from rsisod.options import ReadOptions
from rsisod.progress import Reporter
from rsisod.scene.aoi import read_aoi
from rsisod.scene.gdal import MAX_PIXELS, check_complete, display_name, open_dataset, reading
from rsisod.scene.georeference import Georeference
from rsisod.scene.given import scene_paths
from rsisod.scene.raster import Tile
from rsisod.scene.rendering import choose_rendering, use_overview
from rsisod.scene.resampling import stored_window
from rsisod.scene.scene import Scene
from rsisod.scene.sources import Source, find_sources

_TOLERANCE = 0.02  # A difference in pixel size that is not worth the blur of resampling.
_MAX_STRETCH = 4  # How far the long side of an oblong pixel is divided to make it square.
_DEFAULTS = ReadOptions()

Adapt = Callable[[float | None, str], ReadOptions]


def open_scene(
    source: Source | SceneLike,
    options: ReadOptions = _DEFAULTS,
    reporter: Reporter | None = None,
    adapt: Adapt | None = None,
) -> Scene:
    """Open a raster file, a URL, a folder, an object in memory, or a result of `find_sources`.

    Args:
        source: The scene.
        options: How to read it.
        reporter: Hears how it is going, if it takes long.
        adapt: Gives the options to go on with, from the scene's resolution and type of values.

    Raises:
        SceneError: It cannot be read, or how to read it is ambiguous.
        OutsideAoiError: The area of interest does not touch it.
        InputError: The area of interest cannot be read.
    """
    if not isinstance(source, Source):
        source = only_source(source, options.crs)
    if source.problem:
        raise SceneError(source.problem)
    with closing(open_dataset(source.path)) as dataset, reading(source.path):
        try:
            return _open(source, dataset, options, reporter or Reporter(), adapt)
        except SceneError as error:
            if str(error).startswith(display_name(source.path)):
                raise
            raise type(error)(f"{source.name}: {error}") from None


def only_source(scene: SceneLike, crs: str | None, transform: Affine | None = None) -> Source:
    """Return the one scene or mosaic that was given. `transform` places an array."""
    paths = scene_paths(scene, transform)
    found = find_sources(paths, crs=crs)
    if len(found) != 1:
        name = display_name(paths[0]) if len(paths) == 1 else "the list"
        raise SceneError(f"{name} holds {len(found)} separate scenes: name one of them")
    return found[0]


def _open(
    source: Source,
    dataset: DatasetReader,
    options: ReadOptions,
    reporter: Reporter,
    adapt: Adapt | None,
) -> Scene:
    tiles = source.tiles or (Tile(source.path, 0, 0, dataset.width, dataset.height),)
    native = _around(tiles, Georeference.from_dataset(dataset, options.crs))
    if options.pixel_size:
        if native.on_earth:
            raise SceneError("its CRS gives the size of its pixels: leave --pixel-size out")
        native = replace(native, stated_size=(options.pixel_size,) * 2)
    if adapt:
        options = adapt(_working_grid(native, None).resolution, dataset.dtypes[0])
    georef = _working_grid(native.flipped() if native.mirrored else native, options.resolution)
    region = Window(0, 0, native.width, native.height)
    aoi = read_aoi(options.aoi, georef) if options.aoi is not None else None
    if aoi:
        region = stored_window(aoi.box, (georef.width, georef.height), region, native.mirrored)
    else:
        check_complete(dataset, source.path)
    rendering = choose_rendering(dataset, tiles, options, region, native.resolution, reporter)
    shrink = min(native.width / georef.width, native.height / georef.height)
    return Scene(source, georef, native, use_overview(rendering, dataset, shrink), aoi)


def _around(tiles: tuple[Tile, ...], first: Georeference) -> Georeference:
    """Widen the first tile's georeference to the box around all tiles."""
    if len(tiles) == 1:
        return first
    return Georeference(
        first.crs,
        first.transform @ Affine.translation(-tiles[0].col, -tiles[0].row),
        max(tile.col + tile.width for tile in tiles),
        max(tile.row + tile.height for tile in tiles),
    )


def _working_grid(native: Georeference, resolution: float | None) -> Georeference:
    """Choose a grid with square pixels, of the size asked for or else of the finer side."""
    sides = native.pixel_size
    if sides is None:
        if resolution is not None:
            raise SceneError(
                "it has no CRS, so --resolution has no meaning: give one with --crs, or "
                "give --pixel-size"
            )
        return native
    target = resolution or max(min(sides), max(sides) / _MAX_STRETCH)
    if all(abs(side / target - 1) <= _TOLERANCE for side in sides):
        return native
    width, height = native.width * sides[0] / target, native.height * sides[1] / target
    if width * height > MAX_PIXELS:
        raise SceneError(
            f"at {target:g} m it has more than the limit of 10^12 pixels: use a larger --resolution"
        )
    return native.resized(max(round(width), 1), max(round(height), 1))
