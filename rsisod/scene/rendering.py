"""From stored values to RGB and validity, by rules that are decided once for a scene."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsisod.errors import SceneError
from rsisod.options import ReadOptions
from rsisod.progress import Reporter
from rsisod.scene.bands import choose_bands
from rsisod.scene.collar import Collar, find_collars
from rsisod.scene.gdal import has_mask_band, open_dataset
from rsisod.scene.patch import Patch
from rsisod.scene.raster import Raster, StoredValues, Tile
from rsisod.scene.stretch import Stretch, fit_stretch
from rsisod.scene.survey import Survey, alpha_threshold, spread_sample, untagged_fill


@dataclass(frozen=True)
class Rendering:
    """A scene as 8-bit RGB on the grid of its files.

    Attributes:
        raster: The stored values.
        collars: The untagged collars.
        stretch: The tone curve, or None for 8-bit values as they are.
        validity: What marks pixels as invalid, in words.
    """

    raster: Raster
    collars: tuple[Collar, ...]
    stretch: Stretch | None
    validity: tuple[str, ...]

    def read(self, window: Window) -> Patch:
        """Read a window of the files' grid."""
        values, valid = self.raster.read(window)
        for collar in self.collars:
            valid &= ~collar.covers(values, window)
        rgb = self.stretch.apply(values) if self.stretch else values
        if not valid.all():
            rgb *= valid
        return Patch(rgb if len(rgb) == 3 else np.repeat(rgb, 3, axis=0), valid)


def choose_rendering(
    dataset: DatasetReader,
    tiles: tuple[Tile, ...],
    options: ReadOptions,
    region: Window,
    resolution: float | None,
    reporter: Reporter,
) -> Rendering:
    """Decide how to read a scene.

    Args:
        dataset: The first tile, which speaks for the bands of all.
        tiles: The scene's files.
        options: The user's overrides.
        region: The part of the files' grid that will be processed.
        resolution: Ground metres a pixel of that grid, if known.
        reporter: Hears how it is going, if it takes long.
    """
    bands = choose_bands(dataset, tuple(options.bands) if options.bands else None)
    first = bands.indexes[0]
    dtype = "uint8" if bands.palette else dataset.dtypes[first - 1]
    nodata = dataset.nodatavals[first - 1] if options.nodata is None else options.nodata
    with closing(Raster(tiles, bands, dtype, options.nodata)) as raster:
        if bands.alpha:
            opaque = alpha_threshold(
                Survey(raster, region, reporter), dataset.dtypes[bands.alpha - 1]
            )
            raster = replace(raster, opaque=opaque)
        masked = has_mask_band(dataset, first)
        survey = Survey(raster, region, reporter)
        lossy = dtype == "uint8" and not masked and not raster.opaque and _is_lossy(dataset)
        collars = find_collars(survey, lossy, nodata, options.nodata, resolution)
        stretch = Stretch(tuple(options.value_range)) if options.value_range else None
        if dtype != "uint8":
            pixels = spread_sample(raster, region) if stretch else survey.sample
            if options.nodata is None:
                raster = replace(raster, fill=untagged_fill(pixels))
            stretch = stretch or _fit(dataset, raster, collars, pixels, resolution)
    marks = {
        f"{nodata or 0:g}": nodata is not None and not np.isnan(nodata),
        "NaN": dtype.startswith("float"),
        f"untagged {raster.fill or 0:g}": raster.fill is not None,
        "mask band": masked,
        f"alpha band {bands.alpha}": raster.opaque is not None,
        **{f"untagged {collar.colour} collar": True for collar in collars},
    }
    return Rendering(raster, collars, stretch, tuple(mark for mark, used in marks.items() if used))


def _is_lossy(dataset: DatasetReader) -> bool:
    sources = dataset.files[1:] if dataset.driver == "VRT" else []
    if source := next(
        (file for file in sources if Path(file).suffix not in (".ovr", ".msk")), None
    ):
        with suppress(SceneError), closing(open_dataset(source)) as inner:
            return inner.driver != "VRT" and _is_lossy(inner)
    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    codec = f"{dataset.driver} {structure.get('COMPRESSION')}".upper()
    lossless = structure.get("COMPRESSION_REVERSIBILITY") == "LOSSLESS"
    return not lossless and any(name in codec for name in ("JPEG", "JP2", "WEBP", "JXL", "ECW"))


def _fit(
    dataset: DatasetReader,
    raster: Raster,
    collars: tuple[Collar, ...],
    pixels: StoredValues,
    resolution: float | None,
) -> Stretch:
    """Fit the tone curve to the picture in a sample."""
    values, valid = pixels
    if raster.fill is not None:
        valid &= (values != raster.fill).any(axis=0)
    for collar in collars:
        valid &= ~collar.matches(values)
    scales = [abs(dataset.scales[index - 1]) or 1.0 for index in raster.bands.indexes]
    offsets = [dataset.offsets[index - 1] for index in raster.bands.indexes]
    return fit_stretch(StoredValues(values, valid), scales, offsets, resolution)


def use_overview(rendering: Rendering, dataset: DatasetReader, shrink: float) -> Rendering:
    """Read from an overview that is still twice as fine as the working grid, if there is one.

    The averaging that is left hides how the overview was made.
    """
    raster = rendering.raster
    factors = dataset.overviews(raster.bands.indexes[0])
    usable = [(factor, level) for level, factor in enumerate(factors) if factor * 2 <= shrink]
    # Averaging has mixed an untagged collar into the picture of an overview.
    if not usable or len(raster.tiles) > 1 or rendering.collars:
        return rendering
    path, level = raster.tiles[0].path, max(usable)[1]
    with closing(open_dataset(path, level)) as overview:
        tile = Tile(path, 0, 0, overview.width, overview.height)
    return replace(rendering, raster=replace(raster, tiles=(tile,), overview=level))
