"""Files that GDAL opens as a list of subdatasets: Sentinel-2 products and NetCDF."""

import re
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

from rasterio.io import DatasetReader

from rsisod.scene.band_files import SENTINEL_2, band_number
from rsisod.scene.gdal import local_files, open_dataset, origin, subdatasets
from rsisod.scene.stack import Band, Stack, stack_bands

_NO_BAND = re.compile(r"(?i)^(lat|lon|latitude|longitude|x|y)$|_b(ou)?nds$|mask|flag|^(qa|scl)")


def unpack(dataset: DatasetReader, path: str) -> list[Stack]:
    """Give the scenes of a container; none if it is of another kind, or no container."""
    if dataset.count:
        return []
    if dataset.driver == "SENTINEL2":
        return _sentinel_2(subdatasets(dataset), Path(origin(path)))
    return _netcdf(subdatasets(dataset), origin(path)) if dataset.driver == "netCDF" else []


def _sentinel_2(names: list[str], place: Path) -> list[Stack]:
    """Join the subdatasets of 10, 20 and 60 m, for each UTM zone, in the order of their codes."""
    zones: dict[str, dict[int, Band]] = defaultdict(dict)
    files: list[Path] = []
    for name in names:
        with closing(open_dataset(name)) as dataset:
            files += local_files(dataset)
            for index in dataset.indexes if re.search(r":\d0m:EPSG_\d+$", name) else ():
                tags = dataset.tags(index)
                if re.fullmatch(r"B\d+A?", code := tags.get("BANDNAME", "")):
                    offset = float(tags.get("BOA_ADD_OFFSET") or tags.get("RADIO_ADD_OFFSET") or 0)
                    band = Band(code, name, index, 0, (1e-4, offset * 1e-4))
                    zones[name.rpartition(":")[2]].setdefault(band_number(code), band)
    product = place.parent if place.suffix == ".xml" else place
    stacks = []
    for zone, found in zones.items():
        bands = [found.get(number, Band("")) for number in range(1, SENTINEL_2.bands + 1)]
        name = f"{product}:{zone}" if len(zones) > 1 else str(product)
        stacks.append(Stack(stack_bands(name, bands, SENTINEL_2.colours).path, tuple(files)))
    return stacks


def _netcdf(names: list[str], place: str) -> list[Stack]:
    """Take the variables of the commonest shape as bands, and each time step as a scene."""
    shapes = {}
    for name in names:
        if not _NO_BAND.search(_variable(name)):
            with closing(open_dataset(name)) as dataset:
                timed = "time" in dataset.tags().get("NETCDF_DIM_EXTRA", "").lower()
                shapes[name] = dataset.count, dataset.shape, timed
    if not shapes:
        return []
    ((shape, _),) = Counter(shapes.values()).most_common(1)
    variables = [name for name in shapes if shapes[name] == shape]
    if len(variables) == 1 and not shape[2]:  # Its third dimension holds the bands.
        with closing(open_dataset(variables[0])) as dataset:
            return [Stack(variables[0], local_files(dataset))]
    if shape[0] > 1 and not shape[2]:  # Each is a picture of its own, so the user must choose.
        return []
    return [
        stack_bands(
            f"{place}:{step}" if shape[0] > 1 else place,
            [Band(_variable(name), name, step) for name in variables],
        )
        for step in range(1, shape[0] + 1)
    ]


def _variable(name: str) -> str:
    return re.split("[:/]", name)[-1]
