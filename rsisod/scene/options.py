"""What a user may say about how to read a scene."""

import math
from dataclasses import dataclass
from pathlib import Path

import pyproj

from rsisod.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise worked out from the file.

    Attributes:
        bands: The red, green and blue band, or one grey band, counted from 1.
        value_range: The stored values that become black and white.
        nodata: The stored value of pixels without data, in place of the file's tag.
        crs: The CRS of the file's coordinates, in place of its own.
        resolution: The ground metres a pixel at which the model sees the scene.
        aoi: A vector file with the polygons to search.
    """

    bands: tuple[int, ...] | None = None
    value_range: tuple[float, float] | None = None
    nodata: float | None = None
    crs: str | None = None
    resolution: float | None = None
    aoi: str | Path | None = None

    def __post_init__(self) -> None:
        if self.bands is not None and (len(self.bands) not in (1, 3) or min(self.bands) < 1):
            raise InputError("--bands takes three band numbers (3,2,1) or one, counted from 1")
        limits = self.value_range
        if limits is not None and not (
            len(limits) == 2 and -math.inf < limits[0] < limits[1] < math.inf
        ):
            raise InputError("--value-range takes two numbers, the lower first, such as 0,3000")
        if self.resolution is not None and not 0 < self.resolution < math.inf:
            raise InputError("--resolution takes ground metres a pixel, above 0")
        if self.crs is not None:
            _check_crs(self.crs)


def _check_crs(text: str) -> None:
    try:
        crs = pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise InputError(f"--crs {text!r} is no known map CRS: give one such as EPSG:32633")
