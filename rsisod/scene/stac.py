"""A STAC item as a scene.

GDAL's STACIT driver gives one asset at a time, and only of items with the projection extension.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from rsisod.errors import SceneError
from rsisod.scene.band_files import SPECTRUM
from rsisod.scene.bands import COLOURS
from rsisod.scene.gdal import display_name, is_local, on_disk, origin
from rsisod.scene.listing import RASTER_SUFFIXES
from rsisod.scene.memory import MemoryPath
from rsisod.scene.network import fetch
from rsisod.scene.stack import Band, Stack, stack_bands

Json = dict[str, Any]


class Item(NamedTuple):
    """A STAC item's JSON, and the path or URL from which its relative links start."""

    fields: Json
    place: str


def read_item(path: str) -> list[Stack]:
    """Give the rasters of a STAC item in a file, at a URL or in memory; none if `path` is no item.

    Raises:
        SceneError: It cannot be fetched, or names no imagery that can be opened.
    """
    name, url = display_name(path), re.match("https?://", path)
    if isinstance(path, MemoryPath):
        return _checked_rasters(path.content, name) if isinstance(path.content, Item) else []
    suffix = Path(name).suffix.lower()
    in_api = url and Path(origin(path)).parent.name == "items" and suffix not in RASTER_SUFFIXES
    if not (in_api or (suffix in (".json", ".geojson") and (url or is_local(path)))):
        return []
    try:
        item = json.loads(fetch(path, name) if url else Path(path).read_bytes())
    except (OSError, ValueError):
        return []  # GDAL will say what is wrong with it.
    if not isinstance(item, dict) or item.get("type") != "Feature" or "assets" not in item:
        return []
    return _checked_rasters(Item(item, path), name)


def _checked_rasters(item: Item, name: str) -> list[Stack]:
    try:
        rasters = _rasters(*item)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise SceneError(f"{name} is not a valid STAC item: check its assets") from None
    if not rasters:
        raise SceneError(f"{name} has no raster among its assets: name an item of imagery")
    own = (file,) if (file := on_disk(item.place)) else ()
    return [Stack(raster.path, raster.files + own) for raster in rasters]


def _rasters(item: Json, path: str) -> list[Stack]:
    """Take the assets that hold red, green and blue, or else all, as if they lay in a folder."""
    assets = [(key, asset) for key, asset in item["assets"].items() if _is_imagery(key, asset)]
    found: dict[str, Band] = {}
    for key, asset in sorted(assets, key=lambda pair: _preference(*pair)):
        address, colours = _address(asset["href"], path), _colours(key, asset)
        if key == "visual" or colours[:3] == list(COLOURS):
            if not {"red", "green"} <= set(found):
                return [Stack(address, ())]  # As a file, it keeps its alpha band.
            continue
        for index, (colour, band) in enumerate(zip(colours, _bands(asset), strict=True), 1):
            scale, offset, fill = (_fact(band, fact) for fact in ("scale", "offset", "nodata"))
            scaling = (float(scale), float(offset or 0)) if scale else None
            nodata = None if fill is None else float(fill)
            found.setdefault(colour, Band(colour, address, index, nodata, scaling))
    if not {"red", "green"} <= set(found):
        return [Stack(_address(asset["href"], path), ()) for _, asset in assets]
    place = Path(origin(path)).parent / str(item.get("id") or "item").replace("/", "_")
    bands = [found.get(colour, Band("")) for colour in SPECTRUM]
    return [stack_bands(str(place), bands, (1, 2, 3) if "blue" in found else (1, 2))]


def _is_imagery(key: str, asset: Json) -> bool:
    suffix = Path(urlsplit(asset["href"]).path).suffix.lower()
    raster = str(asset.get("type")).startswith("image/") or suffix in RASTER_SUFFIXES
    roles = {key, *asset.get("roles", ())}
    small = {"thumbnail", "overview", "rendered_preview"} & roles and key != "visual"
    return raster and not small


def _preference(key: str, asset: Json) -> tuple[bool, bool, bool]:
    """Put first an asset of one colour, then the rendering, and a COG before its copy."""
    colours = _colours(key, asset)
    alone = len(colours) == 1 and colours[0] in COLOURS
    return not alone, key != "visual", "jp2" in str(asset.get("type"))


def _bands(asset: Json) -> list[Json]:
    """Gather what STAC 1.0's extensions and STAC 1.1 say of each band of an asset."""
    lists = [asset.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    bands = [dict(asset) for _ in range(max(1, *map(len, lists)))]
    for listed in lists:
        for band, facts in zip(bands, listed, strict=False):
            band |= facts
    return bands


def _fact(band: Json, key: str) -> Any:
    return next((band[p + key] for p in ("", "eo:", "raster:") if p + key in band), None)


def _colours(key: str, asset: Json) -> list[str]:
    """Give each band's place in the spectrum, or an empty name."""
    bands, colours = _bands(asset), []
    for band in bands:
        names = _fact(band, "common_name"), key if len(bands) == 1 else "", band.get("name")
        plain = (str(name).lower().removesuffix("08") for name in names)  # Landsat has nir08.
        colours.append(next((name for name in plain if name in SPECTRUM), ""))
    return colours


def _address(href: str, item: str) -> str:
    """Resolve an asset's link. One that is relative to a signed URL gets the same signature."""
    if re.match("(https?|s3|gs|az)://", href):
        return href
    if is_local(item):
        link = urlsplit(href).path if href.startswith("file:") else href
        file = Path(item).parent / link
        return str(file if file.exists() else Path(item).parent / url2pathname(link))
    address, query = urljoin(item, href).replace(" ", "%20"), urlsplit(item).query
    # The signature is for the item's server alone, which has no business naming a local file.
    if urlsplit(address)[:2] != urlsplit(item)[:2]:
        raise ValueError("a relative link leads to another server")
    return f"{address}?{query}" if query and "?" not in href else address
