"""An open scene on its working grid."""

import hashlib
import math
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.paths import file_mark
from rsisod.scene.aoi import Aoi
from rsisod.scene.block import coarsened
from rsisod.scene.gdal import open_dataset, reading
from rsisod.scene.georeference import Georeference, Points
from rsisod.scene.memory import MemoryPath
from rsisod.scene.network import is_remote
from rsisod.scene.patch import Patch
from rsisod.scene.quarter import FACTOR, LEAST_VALID, Quarter
from rsisod.scene.rendering import Rendering, use_overview
from rsisod.scene.resampling import Grid, cropped, flipped, reduced, resized, stored_window
from rsisod.scene.sources import Source
from rsisod.scene.survey import spread_sample, surroundings


class Imagery(ABC):
    """RGB on a grid, with an area of interest: what a model's windows are cut from."""

    _aoi: Aoi | None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """Close the files. They open again when read."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The grid's width in pixels."""

    @property
    @abstractmethod
    def height(self) -> int:
        """The grid's height in pixels."""

    @abstractmethod
    def read(self, window: Window) -> Patch:
        """Read a window of the grid."""

    def touches(self, window: Window) -> bool:
        """Tell, without reading pixels, whether any of a window may lie in the AOI."""
        return self._aoi is None or self._aoi.touches(window)

    def inside(self, window: Window) -> NDArray[np.bool_]:
        """Mark the pixels of a window that lie in the AOI; all of them without one."""
        if self._aoi is None:
            return np.ones((window.height, window.width), bool)
        return self._aoi.inside(window)


@dataclass(frozen=True, eq=False, repr=False)
class CoarseScene(Imagery):
    """A scene on a coarser grid, each pixel the mean of `factor` × `factor` of `finer`.

    Beyond `context`, if there is one, it has no data.
    """

    finer: "Scene"
    factor: int
    _aoi: Aoi | None
    context: Window | None = None

    def close(self) -> None:
        self.finer.close()

    @property
    def width(self) -> int:
        return math.ceil(self.finer.width / self.factor)

    @property
    def height(self) -> int:
        return math.ceil(self.finer.height / self.factor)

    def read(self, window: Window) -> Patch:
        grid, factor = Grid(self.finer.width, self.finer.height, self.finer.read), self.factor
        if factor % FACTOR == 0:
            grid, factor = self.finer.quarter.grid(grid), factor // FACTOR
        grid = reduced(grid, factor, LEAST_VALID)
        return (cropped(grid, self.context) if self.context else grid).read(window)


@dataclass(frozen=True, eq=False, repr=False)
class Scene(Imagery):
    """A raster at the resolution that the model sees, with pixels square on the ground.

    Threads may read it at once. A pickled copy opens the files again and reads them by the
    same rules.

    Attributes:
        source: Where it comes from.
        georef: The working grid's place on the ground.
        native: The same for the files' own grid.
        quarter: What it keeps of its pixels for `coarsened`.
    """

    source: Source
    georef: Georeference
    native: Georeference
    _rendering: Rendering
    _aoi: Aoi | None
    quarter: Quarter = field(default_factory=Quarter, init=False)

    def close(self) -> None:
        """Close the files."""
        self._rendering.raster.close()

    @property
    def name(self) -> str:
        """What to call the scene in messages and results."""
        return self.source.name

    @property
    def width(self) -> int:
        """The working grid's width in pixels."""
        return self.georef.width

    @property
    def height(self) -> int:
        """The working grid's height in pixels."""
        return self.georef.height

    @property
    def region(self) -> Window:
        """The part to process: the box around the AOI, or else the whole grid."""
        return self._aoi.box if self._aoi else Window(0, 0, self.width, self.height)

    def from_native(self, xy: Points) -> Points:
        """Turn N×2 pixel coordinates on the files' own grid into those on the working grid."""
        points = np.multiply(xy, (self.width / self.native.width, self.height / self.native.height))
        return np.asarray(points * (1, -1) + (0, self.height) if self.native.mirrored else points)

    def read(self, window: Window, scale: int = 1) -> Patch:
        """Read a window of the working grid, or of that grid made `scale` times coarser.

        Raises:
            SceneError: A file is damaged or can no longer be reached.
            ValueError: The window is empty or reaches outside the grid.
        """
        window = Window(*map(int, window.flatten()))
        patch = self._read(window, scale)
        if scale == 1:
            self.quarter.keep(window, patch)
        return patch

    def _read(self, window: Window, scale: int) -> Patch:
        extent = self._rendering.raster.extent
        stored = Grid(extent.width, extent.height, self._rendering.read)
        upright = flipped(stored) if self.native.mirrored else stored
        grid = reduced(resized(upright, self.width, self.height), scale)
        left, top, width, height = window.flatten()
        if not (0 <= left < left + width <= grid.width and 0 <= top < top + height <= grid.height):
            raise ValueError(f"{window} is not within {grid.width} × {grid.height} pixels")
        return grid.read(window)

    def coarsened(self, scale: int) -> Imagery:
        """Return the scene on its grid made `scale` times coarser, read from overviews if any."""
        if scale == 1:
            return self
        aoi = self._aoi and self._aoi.coarsened(scale)
        if scale % 2 == 0:
            path = self._rendering.raster.tiles[0].path
            shrink = min(self.native.width / self.width, self.native.height / self.height)
            with closing(open_dataset(path)) as dataset, reading(path):
                rendering = use_overview(self._rendering, dataset, shrink * scale)
            if rendering.raster.overview != self._rendering.raster.overview:
                size = (math.ceil(side / (scale // 2)) for side in (self.width, self.height))
                finer = replace(self, georef=self.georef.resized(*size), _rendering=rendering)
                return CoarseScene(finer, 2, aoi)
        if scale % FACTOR == 0:
            self.quarter.start(self.width, self.height)
        # A coarse window is many thousand pixels wide, all of which would have to be decoded.
        near = surroundings(self.region, Window(0, 0, self.width, self.height))
        return CoarseScene(self, scale, aoi, aoi and coarsened(near, scale))

    def summary(self) -> dict[str, Any]:
        """Say how the scene is read, in values that JSON can hold."""
        raster, stretch, georef = self._rendering.raster, self._rendering.stretch, self.georef
        code = georef.crs and georef.crs.to_authority(min_confidence=100)
        return {
            "name": self.name,
            "tiles": len(raster.tiles),
            "passed_over": list(self.source.passed_over),
            "width": self.width,
            "height": self.height,
            "file_width": self.native.width,
            "file_height": self.native.height,
            "bands": list(raster.bands.indexes),
            "bands_chosen": raster.bands.reason,
            "ignored_alpha": raster.bands.alpha if raster.opaque is None else None,
            "dtype": raster.dtype,
            "value_range": [stretch.values[0], stretch.values[-1]] if stretch else [0, 255],
            "nodata": list(self._rendering.validity),
            "crs": ":".join(code) if code else georef.crs and georef.crs.name,
            "georeference": "RPCs" if georef.rpcs else "GCPs" if georef.gcps else "geotransform",
            "resolution": georef.resolution,
            "region": list(self.region.flatten()),
        }

    def describe(self) -> str:
        """Say in one line how the scene is read."""
        facts = self.summary()
        size = f"{self.native.width} × {self.native.height} px"
        if facts["tiles"] > 1:
            size += f" in a mosaic of {facts['tiles']} tiles"
        if (self.width, self.height) != (self.native.width, self.native.height):
            size += f", resampled to {self.width} × {self.height}"
        bands = f"bands {','.join(map(str, facts['bands']))} ({facts['bands_chosen']})"
        values = "{dtype} values {value_range[0]:.5g} to {value_range[1]:.5g}".format(**facts)
        nodata = f"nodata: {', '.join(facts['nodata']) or 'none'}"
        if facts["ignored_alpha"]:
            nodata += f" (band {facts['ignored_alpha']} is tagged alpha but is no mask)"
        if self.georef.crs is None:
            ground = "no CRS, so results are in the file's own coordinates (--crs assigns one)"
            if self.georef.is_picture:
                ground = "no georeference, so results are in pixels from the top left"
                if self.georef.to_map(np.ones(2))[0, 1] > 0:
                    ground += " (--crs qgis puts them where QGIS draws the picture)"
            if facts["resolution"]:
                ground = f"resolution {facts['resolution']:.3g} m; {ground}"
        else:
            metres = np.format_float_positional(facts["resolution"], 3, fractional=False, trim="-")
            ground = f"resolution {metres} m; {facts['crs']}"
            if self.georef.transform is None:
                ground += f" by {facts['georeference']}"
        if others := facts["passed_over"]:
            ground += f"; passed over: {', '.join(others[:3])}"
            ground += f" and {len(others) - 3} more" if len(others) > 3 else ""
        return f"{self.name}: {size}; {bands}; {values}; {nodata}; {ground}"

    def fingerprint(self) -> str:
        """Give a digest that changes with the files or with how they are read."""
        rendering, raster = self._rendering, self._rendering.raster
        if any(isinstance(tile.path, MemoryPath) for tile in raster.tiles):
            return uuid4().hex  # Any pixel may have changed, and nothing would show it.
        facts = (
            [(file, file_mark(file)) for file in self.source.files],
            (raster, rendering.stretch, self.summary()),
            (self.georef.crs and self.georef.crs.to_wkt(), self.georef.to_map(np.eye(2)).tolist()),
            self._aoi and self._aoi.shape.wkb,
        )
        digest = hashlib.sha256(repr(facts).encode())
        # A URL has no modification time to go by, also if a file on disk names it.
        if not self.source.files or is_remote(self.source.path):
            size = self.width, self.height
            region = stored_window(self.region, size, raster.extent, self.native.mirrored)
            digest.update(spread_sample(raster, region).values.tobytes())
        return digest.hexdigest()
