"""Rasters that each hold a band, joined into one VRT that is never written to disk.

The VRT's text serves as its path, so it goes wherever a path does, to a Dask worker too.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from rsisod.errors import SceneError
from rsisod.scene.bands import COLOURS, check_present
from rsisod.scene.gdal import (
    check_complete,
    display_name,
    gdal_path,
    has_mask_band,
    local_files,
    open_dataset,
    reading,
)
from rsisod.scene.mosaic import Header
from rsisod.scene.network import NetworkError


@dataclass(frozen=True)
class Band:
    """One band of a stack.

    Attributes:
        name: Its code or colour.
        path: The raster that holds it; empty if there is none.
        index: Its number in that raster.
        nodata: The product's fill value, for a raster that has no such tag.
        scaling: The product's scale and offset, for integers that have no such tags.
        problem: The error to raise if it is read.
    """

    name: str
    path: str = field(default="", repr=False)
    index: int = 1
    nodata: float | None = None
    scaling: tuple[float, float] | None = None
    problem: str = ""


class Stack(NamedTuple):
    """The path of a scene that was put together, and the files on disk that belong to it."""

    path: str
    files: tuple[Path, ...]


@dataclass(frozen=True)
class _Opened:
    band: Band
    header: Header
    dtype: str
    masked: bool
    tags: dict[str, str]
    rpcs: dict[str, str]
    overviews: list[int]
    files: tuple[Path, ...]


def stack_bands(name: str, bands: Sequence[Band], colours: Sequence[int] = ()) -> Stack:
    """Put bands on the grid of the finest colour, over the ground that all colours cover.

    A band that is missing or unusable keeps its number, and is an error only if it is chosen.

    Args:
        name: The path that the scene goes by, without secrets.
        bands: The bands in their order.
        colours: The numbers of red, green and, if there is one, blue. Empty if unknown.

    Raises:
        SceneError: No band can be opened, or a server fails.
    """
    opened, problems = _open_all(bands, colours)
    main = [opened[number] for number in colours if number in opened] or list(opened.values())
    first = max(main, key=lambda each: each.header.width)
    for number, each in list(opened.items()):
        if not each.header.same_ground(first.header):
            files = (display_name(one.band.path) for one in (opened.pop(number), first))
            problems[number] = "{} does not cover the ground of {}: see --bands".format(*files)
    boxes = np.array([one.header.box_in(first.header) for one in main if one in opened.values()])
    left, top = np.rint(boxes[:, :2].max(axis=0)).astype(int).tolist()
    right, bottom = np.rint(boxes[:, 2:].min(axis=0)).astype(int).tolist()
    grid = replace(first.header, transform=first.header.transform @ Affine.translation(left, top))
    root = Element("VRTDataset", rasterXSize=str(right - left), rasterYSize=str(bottom - top))
    _add_tags(root, {"STACK": name})
    _add_tags(root, first.rpcs, domain="RPC")
    if first.header.crs:
        SubElement(root, "SRS").text = first.header.crs.to_wkt(version="WKT2_2019")
    if first.header.placed:
        SubElement(root, "GeoTransform").text = ",".join(map(str, grid.transform.to_gdal()))
    for number, band in enumerate(bands, 1):
        each = opened.get(number, first)
        element = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[each.dtype]])
        scale, offset = each.band.scaling or (1, 0)
        colour = dict(zip(colours, COLOURS, strict=False)).get(number)
        facts = {"Description": band.name, "ColorInterp": colour, "Scale": scale, "Offset": offset}
        for key, value in (facts | {"NoDataValue": first.band.nodata}).items():
            if value is not None:
                SubElement(element, key).text = str(value)
        if number in opened:
            _add_tags(element, each.tags)
            _add_source(element, each, grid, str(band.index), first.band.nodata)
        else:
            _add_tags(element, {"PROBLEM": problems[number]})
    if first.masked:
        mask = SubElement(SubElement(root, "MaskBand"), "VRTRasterBand", dataType="Byte")
        _add_source(mask, first, grid, "mask,1", first.band.nodata)
    if first.overviews:  # GDAL finds them by itself only if every band has a source.
        SubElement(root, "OverviewList").text = " ".join(map(str, first.overviews))
    read = dict.fromkeys(file for each in opened.values() for file in each.files)
    return Stack(tostring(root, "unicode"), tuple(read))


def _open_all(
    bands: Sequence[Band], colours: Sequence[int]
) -> tuple[dict[int, _Opened], dict[int, str]]:
    opened, problems = {}, {}
    for number, band in sorted(enumerate(bands, 1), key=lambda pair: pair[0] not in colours):
        if not band.path:
            problems[number] = band.problem or f"it has no band {number}: see --bands"
            continue
        try:
            opened[number] = _open(band, check=number in colours)
        except NetworkError as error:
            if number in colours or not error.status:  # Each further band would wait as long.
                raise
            problems[number] = str(error)
        except SceneError as error:
            problems[number] = str(error)
    if not opened:
        raise SceneError(next(iter(problems.values())))
    return opened, problems


def _open(band: Band, check: bool) -> _Opened:
    with closing(open_dataset(band.path)) as dataset, reading(band.path):
        if band.index > dataset.count:
            raise SceneError(f"{display_name(band.path)} has no band {band.index}: see --bands")
        check_present(dataset, [band.index])
        if check:
            check_complete(dataset, band.path)
        place = band.index - 1
        dtype, nodata = dataset.dtypes[place], dataset.nodatavals[place]
        scaling = dataset.scales[place], dataset.offsets[place]
        if scaling == (1, 0) and band.scaling and "int" in dtype:
            scaling = band.scaling
        if dtype == "uint8" and band.scaling:
            dtype = "uint16"  # These are measurements, which need a tone curve.
        alpha = dataset.count == 2 and MaskFlags.alpha in dataset.mask_flag_enums[0]
        return _Opened(
            replace(band, nodata=band.nodata if nodata is None else nodata, scaling=scaling),
            Header.from_dataset(dataset, band.path),
            dtype,
            alpha or has_mask_band(dataset, band.index),
            {k: v for k, v in dataset.tags(band.index).items() if "wavelength" in k.lower()},
            dataset.tags(ns="RPC"),
            dataset.overviews(band.index),
            local_files(dataset),
        )


def _add_tags(parent: Element, tags: dict[str, str], **attributes: str) -> None:
    if tags:
        metadata = SubElement(parent, "Metadata", attributes)
        for key, value in tags.items():
            SubElement(metadata, "MDI", key=key).text = value


def _add_source(
    parent: Element, each: _Opened, grid: Header, index: str, nodata: float | None
) -> None:
    # A complex source leaves out its own fill, so that the stack's takes its place.
    refill = each.band.nodata is not None and str(each.band.nodata) != str(nodata)
    source = SubElement(parent, "ComplexSource" if refill else "SimpleSource")
    SubElement(source, "SourceFilename", shared="0").text = gdal_path(each.band.path)
    SubElement(source, "SourceBand").text = index
    left, top, right, bottom = each.header.box_in(grid).tolist()
    boxes = {
        "SrcRect": (0, 0, each.header.width, each.header.height),
        "DstRect": (left, top, right - left, bottom - top),
    }
    keys = "xOff", "yOff", "xSize", "ySize"
    for tag, box in boxes.items():
        SubElement(source, tag, dict(zip(keys, map(str, box), strict=True)))
    if refill:
        SubElement(source, "NODATA").text = str(each.band.nodata)
