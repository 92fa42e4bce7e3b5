"""The bands that a scene has beside its colours, such as near infrared."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from rsisod.scene.bands import Bands
from rsisod.scene.gdal import is_stack, open_dataset, reading
from rsisod.scene.patch import Patch
from rsisod.scene.raster import Raster
from rsisod.scene.rendering import Rendering
from rsisod.scene.scene import Scene
from rsisod.scene.stretch import Stretch
from rsisod.scene.survey import spread_sample

MAX_EXTRA_BANDS = 13  # with the colours, all 16 of WorldView-3
_HEADROOM = 0.1  # of a band's range, for values that its sample lacks


@dataclass(frozen=True)
class _WithExtraBands(Rendering):
    """A rendering whose patches hold further bands after red, green and blue.

    A pixel needs data in these too, since a gap in near infrared would pass for water. A band
    without a stretch is not read, and is black.
    """

    extra: dict[int, Stretch | None]

    def read(self, window: Window) -> Patch:
        rgb, valid = super().read(window)
        levels = {index: np.zeros_like(rgb[:1]) for index in self.extra}
        if used := {index: stretch for index, stretch in self.extra.items() if stretch}:
            values, has_data = _raster_of(self.raster, tuple(used)).read(window)
            # Beside valid colours, a nodata value of 0 is darkness, and any in 8 bits is a level.
            if values.dtype != np.uint8:
                dark = (values == 0).all(axis=0) & (not is_stack(self.raster.tiles[0].path))
                valid &= has_data | dark
            for (index, stretch), band in zip(used.items(), values, strict=True):
                levels[index] = stretch.apply(band[None])
        return Patch(np.concatenate([rgb, *levels.values()]) * valid, valid)


def extra_bands(scene: Scene) -> dict[int, str]:
    """Return the descriptions, by band number, of the bands that are neither colour nor mask.

    Of a hyperspectral scene, `MAX_EXTRA_BANDS` evenly spaced ones are taken.
    """
    raster = scene._rendering.raster
    taken = {*raster.bands.indexes, raster.opaque and raster.bands.alpha}
    with closing(open_dataset(scene.source.path)) as dataset, reading(scene.source.path):
        found = [
            (index, dataset.descriptions[index - 1] or "")
            for index in dataset.indexes
            if index not in taken
            and dataset.dtypes[index - 1] == raster.dtype
            and "PROBLEM" not in dataset.tags(index)  # a product's band whose file is missing
        ]
    places = np.linspace(0, len(found) - 1, min(len(found), MAX_EXTRA_BANDS))
    return dict(found[round(place)] for place in places)


def colour_count(scene: Scene) -> int:
    """Return how many of the three colours differ: 1 in grey, and 2 if green stands for blue."""
    bands = scene._rendering.raster.bands
    return 3 if bands.palette else len(set(bands.indexes))


def value_range(scene: Scene, index: int) -> tuple[float, float] | None:
    """Return the stored values that a band's levels 0 and 255 should stand for, if it has any."""
    raster = _raster_of(scene._rendering.raster, (index,))
    if raster.dtype == "uint8":
        return 0.0, 255.0
    values, valid = spread_sample(raster, raster.extent)
    if not valid.any():
        return None
    low, high = map(float, np.percentile(values[0][valid], [0.1, 99.9]))
    spare = _HEADROOM * (high - low) or 1.0
    # Where 0 means no light, keeping it keeps the ratios of bands.
    return 0.0 if 0 <= low < high / 2 else low - spare, high + spare


def with_extra_bands(scene: Scene, ranges: Sequence[tuple[float, float] | None]) -> Scene:
    """Return the scene with its extra bands in every patch, each stretched over its range."""
    if not ranges:
        return scene
    stretches = [Stretch(each) if each else None for each in ranges]
    extra = dict(zip(extra_bands(scene), stretches, strict=True))
    return replace(scene, _rendering=_WithExtraBands(**vars(scene._rendering), extra=extra))


def _raster_of(raster: Raster, indexes: tuple[int, ...]) -> Raster:
    return replace(raster, bands=Bands(indexes, "extra", alpha=raster.bands.alpha))
