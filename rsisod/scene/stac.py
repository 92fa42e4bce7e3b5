"""A STAC item as a scene.

GDAL's STACIT driver gives one asset at a time, and only of items with the projection extension.
"""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from rsisod.errors import SceneError
from rsisod.scene.band_files import SPECTRUM
from rsisod.scene.bands import COLOURS
from rsisod.scene.gdal import display_name, is_local, origin
from rsisod.scene.listing import RASTER_SUFFIXES
from rsisod.scene.network import fetch
from rsisod.scene.stack import Band, Stack, stack_bands

Json = dict[str, Any]


def read_item(path: str) -> Stack | None:
    """Give the scene of a STAC item in a file or at a URL, or None if `path` is no item.

    Raises:
        SceneError: It cannot be fetched, or names no imagery that can be opened.
    """
    name, url = display_name(path), re.match("https?://", path)
    suffix = Path(name).suffix.lower()
    in_api = url and Path(origin(path)).parent.name == "items" and suffix not in RASTER_SUFFIXES
    if not (in_api or (suffix in (".json", ".geojson") and (url or is_local(path)))):
        return None
    try:
        item = json.loads(fetch(path, name) if url else Path(path).read_bytes())
    except (OSError, ValueError):
        return None  # GDAL will say what is wrong with it.
    if not isinstance(item, dict) or item.get("type") != "Feature" or "assets" not in item:
        return None
    try:
        scene = _scene(item, path)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise SceneError(f"{name} is not a valid STAC item: check its assets") from None
    return Stack(scene.path, scene.files + (() if url else (Path(path).resolve(),)))


def _scene(item: Json, path: str) -> Stack:
    """Prefer an asset for each colour, then one with all colours, then the only raster."""
    assets = {key: asset for key, asset in item["assets"].items() if _is_imagery(key, asset)}
    found: dict[str, Band] = {}
    for key, asset in sorted(assets.items(), key=lambda pair: _preference(*pair)):
        bands = _bands(asset)
        names = [_colour(band, key if len(bands) == 1 else "") for band in bands]
        if not found and (names[:3] == list(COLOURS) or key == "visual"):
            return Stack(_address(asset["href"], path), ())  # As a file, it keeps its alpha band.
        for index, (name, band) in enumerate(zip(names, bands, strict=True), 1):
            # Where some colours have assets of their own, a rendering must not supply the rest.
            if name in SPECTRUM and key != "visual" and name not in found:
                scale, offset, fill = (_fact(band, f) for f in ("scale", "offset", "nodata"))
                scaling = (float(scale), float(offset or 0)) if scale else None
                nodata = None if fill is None else float(fill)
                found[name] = Band(name, _address(asset["href"], path), index, nodata, scaling)
    if {"red", "green"} <= set(found):
        bands_in_order = [found.get(name, Band("")) for name in SPECTRUM]
        place = Path(origin(path)).parent / str(item.get("id") or "item").replace("/", "_")
        return stack_bands(str(place), bands_in_order, (1, 2, 3) if "blue" in found else (1, 2))
    if len(assets) != 1 and "visual" not in assets:
        raise SceneError(
            f"{display_name(path)} does not say which assets are red, green and blue: "
            f"name their files instead (it has {', '.join(item['assets']) or 'none'})"
        )
    return Stack(_address((assets.get("visual") or next(iter(assets.values())))["href"], path), ())


def _is_imagery(key: str, asset: Json) -> bool:
    suffix = Path(urlsplit(asset["href"]).path).suffix.lower()
    raster = str(asset.get("type")).startswith("image/") or suffix in RASTER_SUFFIXES
    roles = {key, *asset.get("roles", ())}
    small = {"thumbnail", "overview", "rendered_preview"} & roles and key != "visual"
    return raster and not small


def _preference(key: str, asset: Json) -> tuple[bool, bool, bool]:
    colours = {_colour(band, key) for band in _bands(asset)} & set(COLOURS)
    return not colours, len(_bands(asset)) > 1, "jp2" in str(asset.get("type"))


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


def _colour(band: Json, key: str) -> str:
    names = (str(name).lower() for name in (_fact(band, "common_name"), key, band.get("name")))
    named = (name.removesuffix("08") for name in names)  # Landsat's near infrared is nir08.
    return next((name for name in named if name in SPECTRUM), "")


def _address(href: str, item: str) -> str:
    """Resolve an asset's link. One that is relative to a signed URL gets the same signature."""
    if re.match("(https?|s3|gs|az)://", href):
        return href
    if is_local(item):
        file = Path(item).parent / href.removeprefix("file://")
        return str(file if file.exists() else unquote(str(file)))
    if re.match(r"\w+:|//", href):  # A server has no business naming a file on this machine.
        raise ValueError
    address, query = urljoin(item, href).replace(" ", "%20"), urlsplit(item).query
    return f"{address}?{query}" if query and "?" not in href else address
