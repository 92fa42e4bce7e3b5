"""The saliency raster: probabilities as a cloud-optimised GeoTIFF that vectorises as `detect` did.

Invalid pixels hold NaN, which is also the nodata value. One tag holds the rest as JSON.
"""

import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window, subdivide, union

from rsisod.errors import OutputError, SceneError
from rsisod.scene import Georeference
from rsisod.vector.options import VectorOptions
from rsisod.vector.output.files import StrPath, check_file, publish, staging, suffixed, writing
from rsisod.vector.tracing import Block

TAG = "RSISOD_SALIENCY"
TILE = 512
BLOCK = 1024
CACHE_BYTES = 64 * 2**20


class SaliencyWriter:
    """Takes blocks in any order. The raster appears, whole, only on a clean exit."""

    def __init__(
        self,
        path: StrPath,
        georef: Georeference,
        width: int,
        height: int,
        options: VectorOptions,
        scene_name: str,
        overwrite: bool,
    ) -> None:
        self._path = Path(path)
        if self._path.suffix.lower() not in (".tif", ".tiff"):
            raise OutputError(f"the saliency raster is a GeoTIFF: end {path} with .tif")
        check_file(path, overwrite=overwrite)
        self._overwrite = overwrite
        self._grid = {"width": width, "height": height, **georef.profile()}
        self._record = {"scene": scene_name, "options": asdict(options)}
        self._region: Window | None = None
        self._valid_pixels = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._draft = stack.enter_context(staging(self._path)) / "draft.tif"
            layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "sparse_ok": True}
            band = {"count": 1, "dtype": "float32", "nodata": np.nan}
            packing = {"compress": "zstd", "zstd_level": 1, "bigtiff": "yes"}
            with writing(self._path, RasterioError):
                _open(self._draft, "w", **self._grid, **layout, **band, **packing).close()
            self._cleanup = stack.pop_all()
        return self

    def write(self, block: Block) -> None:
        """Store one block."""
        self._region = union(self._region or block.window, block.window)
        if not block.valid.any():
            return
        values = np.where(block.valid, block.probability, np.float32(np.nan))
        self._valid_pixels += int(np.count_nonzero(~np.isnan(values)))
        # Closing the file each time keeps unwritten tiles from filling GDAL's cache.
        with writing(self._path, RasterioError), _open(self._draft, "r+") as draft:
            draft.write(values, 1, window=block.window)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._cleanup:
            if kind is None:
                with writing(self._path, RasterioError), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
                    self._finish()

    def _finish(self) -> None:
        region = self._region or Window(0, 0, self._grid["width"], self._grid["height"])
        with _open(self._draft, "r+") as draft:
            draft.update_tags(**{TAG: json.dumps(self._record)})
            draft.set_band_description(1, "saliency")
        staged = self._draft.with_name("new.tif")
        rasterio.shutil.copy(
            self._draft,
            staged,
            driver="COG",
            compress="deflate",
            level=1,
            predictor="yes",
            resampling="average",
            sparse_ok=True,
            bigtiff="if_safer",
            num_threads="all_cpus",
        )
        # GDAL does not report every write that fails while it closes a file, so read it back.
        with _open(staged) as written:
            valid = sum(np.count_nonzero(block.valid) for block in _read_blocks(written, region))
            if valid != self._valid_pixels or TAG not in written.tags():
                raise OSError("part of the raster did not reach the disk")
        check_file(self._path, overwrite=self._overwrite)
        path = self._path.resolve()
        publish(staged, path, suffixed(staged, path, [".aux.xml", ".ovr", ".msk"]))


class Saliency:
    """An open saliency raster. Made by `open_saliency`.

    Attributes:
        georef: Where its pixels lie.
        region: The whole raster.
        options: Those of the run that wrote it, or the defaults for another program's raster.
        scene_name: The scene of that run, or the raster's own name.
    """

    def __init__(self, dataset: rasterio.DatasetReader, name: str) -> None:
        if dataset.count != 1 or not dataset.dtypes[0].startswith("float"):
            raise SceneError(_not_saliency(name))
        self._dataset = dataset
        self._name = name
        self.georef = Georeference.from_dataset(dataset)
        try:
            record = json.loads(dataset.tags().get(TAG, "{}"))
            self.options = VectorOptions(**record.get("options", {}))
        except (ValueError, TypeError) as error:
            raise SceneError(f"{name} has damaged metadata: run detect again") from error
        self.region = Window(0, 0, dataset.width, dataset.height)
        self.scene_name: str = record.get("scene", name)

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks that tile `region`."""
        with _reading(self._name):
            for block in _read_blocks(self._dataset, self.region):
                if (((block.probability < 0) | (block.probability > 1)) & block.valid).any():
                    raise SceneError(_not_saliency(self._name))
                yield block


@contextmanager
def open_saliency(path: StrPath) -> Iterator[Saliency]:
    """Open a raster that `SaliencyWriter` wrote, or any one band of probabilities.

    Raises:
        SceneError: It cannot be read, or holds something else.
    """
    name = Path(path).name
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        with _reading(name):
            dataset = _open(path)
        with dataset:
            yield Saliency(dataset, name)


def _open(path: StrPath, mode: str = "r", **profile: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def _read_blocks(dataset: rasterio.DatasetReader, region: Window) -> Iterator[Block]:
    for window in subdivide(region, BLOCK, BLOCK):
        values = dataset.read(1, window=window, out_dtype="float32")
        yield Block(window, values, ~np.isnan(values) & (dataset.read_masks(1, window=window) > 0))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise SceneError(f"cannot read {name}: it is missing, cut short or not a raster") from error


def _not_saliency(name: str) -> str:
    return (
        f"{name} is not a saliency raster (one band of probabilities, 0 to 1): "
        "make one with rsisod detect --saliency"
    )
