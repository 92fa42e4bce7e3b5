"""The raster of `--saliency`: a tiled GeoTIFF with overviews that vectorises as `detect` did.

Its first band is the probability of any object. If there are several channels or passes, a band
follows for each channel of each pass, its pixels repeated to fill the working grid. Invalid pixels
hold NaN, which is also the nodata value. One tag holds the rest as JSON.
"""

import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window, subdivide, union

from rsisod.channels import Channel, channels_at
from rsisod.errors import InputError, OutputError, SceneError
from rsisod.options import ObjectOptions, WindowOptions
from rsisod.output.staging import staged_file, writing
from rsisod.paths import StrPath
from rsisod.scene import Block, Georeference
from rsisod.scene.block import coarsened
from rsisod.scene.gdal import CACHE_BYTES, display_name, has_mask_band, open_dataset, reading

TAG = "RSISOD_SALIENCY"
TILE = 512
BLOCK = 1024
LARGEST_WHOLE = 2**26  # pixels; of a larger grid, only the part that was searched is stored
SIDECARS = (".aux.xml", ".ovr", ".msk")
_LAYOUT = {
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "sparse_ok": True,
    "interleave": "band",
}
_READ_CACHE = 3 * CACHE_BYTES  # holds the tiles that a block and its margin share with the next
_FAILURES = (RasterioError, CPLE_BaseError)


@dataclass(frozen=True)
class RunRecord:
    """What the raster says of the run that made it.

    Attributes:
        scene: The scene's name.
        options: The user's options for making polygons.
        metadata: What its layer says of the model and the other options.
        channels: The model's channels.
        scales: The scale of each pass.
        pixel_size: The ground metres of a pixel, if they were given in place of a CRS.
        region: The column, row, width and height of the part that was searched.
        size: The width and height of the whole grid.
        stored: Like `region`, the part that the raster holds, if that is not the whole grid.
    """

    scene: str
    options: ObjectOptions = field(default_factory=ObjectOptions)
    metadata: Mapping[str, str] = field(default_factory=dict)
    channels: tuple[Channel, ...] = (Channel(),)
    scales: tuple[int, ...] = (1,)
    pixel_size: tuple[float, float] | None = None
    region: Sequence[int] | None = None
    size: Sequence[int] | None = None
    stored: Sequence[int] | None = None

    @classmethod
    def from_tag(cls, stored: dict[str, Any], name: str) -> Self:
        """Read the tag, which is empty in another program's raster."""
        options = dict(stored.get("options", {}))
        # Format 1 had one channel, whose least area in pixels stood among the options.
        only = {"min_area": options.pop("default_min_area", Channel.min_area)}
        return cls(
            stored.get("scene", name),
            ObjectOptions(**options),
            stored.get("metadata", {}),
            tuple(Channel(**channel) for channel in stored.get("channels", [only])),
            tuple(WindowOptions(scales=stored.get("scales", [1])).scales or ()),
            stored.get("pixel_size") and tuple(stored["pixel_size"]),
            stored.get("region"),
            stored.get("size"),
            stored.get("stored"),
        )

    @property
    def bands(self) -> dict[tuple[int, int], int]:
        """The number of the band that holds each pass's scale and channel."""
        keys = [(s, c) for s in self.scales for c in channels_at(self.channels, s, self.scales)]
        return {key: number for number, key in enumerate(keys, 1 if len(keys) == 1 else 2)}

    def bands_at(self, scale: int) -> list[int]:
        """Return the numbers of one pass's bands."""
        return [number for key, number in self.bands.items() if key[0] == scale]


class ProbabilityWriter(ExitStack):
    """Takes blocks in any order. `finish` builds the raster, and a clean exit puts it in place."""

    def __init__(
        self, path: StrPath, georef: Georeference, record: RunRecord, overwrite: bool
    ) -> None:
        super().__init__()
        self._path = Path(path)
        if self._path.suffix.lower() not in (".tif", ".tiff"):
            raise OutputError(f"the saliency raster is a GeoTIFF: end {path} with .tif")
        self._grid = self._stored = Window(0, 0, georef.width, georef.height)
        if record.region and georef.transform and georef.width * georef.height > LARGEST_WHOLE:
            # Even empty tiles and their overviews take time.
            side = math.lcm(TILE, *record.scales)
            tiles = coarsened(Window(*record.region), side)
            self._stored = _on_working_grid(tiles, side, self._grid)
            georef = _moved(georef, self._stored)
            record = replace(record, stored=self._stored.flatten())
        self._record = record
        self._region: Window | None = None
        self._valid_values = 0
        grid = {"width": georef.width, "height": georef.height, **georef.profile()}
        bands = {"count": max(record.bands.values()), "dtype": "float32", "nodata": np.nan}
        packing = {"compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
        with ExitStack() as stack:
            self._staged = stack.enter_context(staged_file(self._path, overwrite, SIDECARS))
            self._draft = self._staged.with_name("draft.tif")
            with writing(self._path, *_FAILURES):
                _open(self._draft, "w", **grid, **_LAYOUT, **bands, **packing).close()
            self.push(stack.pop_all())

    def write(self, block: Block, scale: int = 1) -> None:
        """Store one block of the pass at `scale`."""
        whole = _on_working_grid(block.window, scale, self._grid)
        self._region = union(self._region or whole, whole)
        if not block.valid.any():
            return
        # Closing the file each time keeps unwritten tiles from filling GDAL's cache.
        with writing(self._path, *_FAILURES), _open(self._draft, "r+") as draft:
            for box in subdivide(whole, TILE, 2 * BLOCK):
                values = (block.enlarged(scale, box) if scale > 1 else block.crop(box)).with_nan()
                self._valid_values += int(np.count_nonzero(~np.isnan(values)))
                draft.write(values, self._record.bands_at(scale), window=_within(box, self._stored))

    def finish(self) -> None:
        """Build the raster, once every block is stored."""
        with (
            writing(self._path, *_FAILURES),
            rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_NUM_THREADS="ALL_CPUS"),
        ):
            with _open(self._draft, "r+") as draft:
                self._describe(draft)
                if draft.count > 1:
                    self._add_first_band(draft)
                levels = math.ceil(math.log2(max(draft.shape) / TILE))
                if levels > 0:
                    draft.build_overviews([2 << n for n in range(levels)], Resampling.average)
            self._convert()
            self._verify()
            self._draft.unlink()

    def _boxes(self) -> list[Window]:
        if self._region is None:
            return []
        return list(subdivide(_within(self._region, self._stored), TILE, BLOCK))

    def _describe(self, draft: Any) -> None:
        draft.update_tags(**{TAG: json.dumps(asdict(self._record))})
        for (scale, channel), number in self._record.bands.items():
            name = self._record.channels[channel].name
            draft.set_band_description(number, name + f" at scale {scale}" * (scale > 1))
        draft.set_band_description(1, "saliency" if draft.count == 1 else "any object")

    def _add_first_band(self, draft: Any) -> None:
        record = self._record
        bands = [n for (_, c), n in record.bands.items() if record.channels[c].class_name]
        for box in self._boxes():
            values = draft.read(bands, window=box)
            # The finest pass says best where the data ends.
            if valid := np.count_nonzero(~np.isnan(values[0])):
                self._valid_values += int(valid)
                draft.write(np.maximum(np.fmax.reduce(values), values[0]), 1, window=box)

    def _convert(self) -> None:
        # Before GDAL 3.11 the COG driver mixes the bands, which doubles the size and the time.
        rasterio.shutil.copy(
            self._draft,
            self._staged,
            driver="GTiff",
            copy_src_overviews=True,
            **_LAYOUT,
            compress="deflate",
            zlevel=1,
            # Several channels come in 256 steps, which repeat more than their differences do.
            predictor=3 if len(self._record.channels) == 1 else 1,
            bigtiff="if_safer",
            num_threads="all_cpus",
        )

    def _verify(self) -> None:
        # GDAL does not report every write that fails while it closes a file, so read it back.
        with _open(self._staged) as written:
            valid = sum(np.count_nonzero(~np.isnan(written.read(window=b))) for b in self._boxes())
            if valid != self._valid_values or TAG not in written.tags():
                raise OSError("part of the raster did not reach the disk")


class ProbabilityRaster:
    """An open raster of probabilities. Made by `open_probabilities`.

    Attributes:
        georef: Where its pixels lie.
        region: The part that was searched.
        record: The run that wrote it; for another program's raster, its name and the defaults.
    """

    def __init__(self, dataset: rasterio.DatasetReader, path: str) -> None:
        self._dataset = dataset
        self._path = path
        self._name = name = display_name(path)
        try:
            self.record = RunRecord.from_tag(json.loads(dataset.tags().get(TAG, "{}")), name)
            count = max(self.record.bands.values())
        except (InputError, ValueError, TypeError, AttributeError) as error:
            raise SceneError(f"{name} has damaged metadata: run detect again") from error
        if TAG in dataset.tags() and dataset.count != count:
            raise SceneError(
                f"{name} has {dataset.count} of the {count} bands that detect wrote: "
                "give the whole raster"
            )
        if dataset.count != count or not dataset.dtypes[0].startswith("float"):
            raise SceneError(_not_probabilities(name))
        self.georef = replace(
            Georeference.from_dataset(dataset), stated_size=self.record.pixel_size
        )
        self.region = self._grid = self._stored = Window(0, 0, dataset.width, dataset.height)
        record = self.record
        stored = Window(*record.stored or (0, 0, *(record.size or (0, 0))))
        # Another program may have cut the raster since.
        if record.size and (stored.width, stored.height) == (dataset.width, dataset.height):
            self._grid, self._stored = Window(0, 0, *record.size), stored
            self.region = Window(*record.region or stored.flatten())
            if stored != self._grid:
                self.georef = _moved(self.georef, _within(self._grid, stored))

    def read(self, box: Window, scale: int) -> Block:
        """Read a box of the pass at `scale`, on that pass's grid."""
        window = _within(_on_working_grid(box, scale, self._grid), self._stored)
        bands = self.record.bands_at(scale)
        with reading(self._path):
            values = self._dataset.read(bands, window=window, out_dtype="float32")
            values = values[:, ::scale, ::scale]
            valid = ~np.isnan(values[0])
            if has_mask_band(self._dataset, 1) or not math.isnan(self._dataset.nodata or 0):
                valid &= self._dataset.read_masks(bands[0], window=window)[::scale, ::scale] > 0
        if (((values < 0) | (values > 1)) & valid).any():
            raise SceneError(_not_probabilities(self._name))
        return Block(box, values, valid)


@contextmanager
def open_probabilities(path: StrPath) -> Iterator[ProbabilityRaster]:
    """Open a raster that `ProbabilityWriter` wrote, or any one band of probabilities.

    Raises:
        SceneError: It cannot be read, or holds something else.
    """
    path = os.fspath(path)
    with (
        rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"),
        closing(open_dataset(path)) as dataset,
        rasterio.Env(GDAL_CACHEMAX=_READ_CACHE),
    ):
        with reading(path):
            raster = ProbabilityRaster(dataset, path)
        yield raster


def _open(path: StrPath, mode: str = "r", **profile: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def _on_working_grid(box: Window, scale: int, grid: Window) -> Window:
    return Window(*(scale * number for number in box.flatten())).intersection(grid)


def _within(box: Window, part: Window) -> Window:
    """Return a box of the grid as a box of one part of it."""
    return Window(box.col_off - part.col_off, box.row_off - part.row_off, box.width, box.height)


def _moved(georef: Georeference, box: Window) -> Georeference:
    transform = georef.transform @ Affine.translation(box.col_off, box.row_off)
    return replace(georef, transform=transform, width=box.width, height=box.height)


def _not_probabilities(name: str) -> str:
    return (
        f"{name} is not a saliency raster (one band of probabilities, 0 to 1): "
        "make one with rsisod detect --saliency"
    )
