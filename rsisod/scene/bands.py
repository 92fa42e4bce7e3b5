"""Which bands of a file are its picture."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from rsisod.errors import SceneError
from rsisod.scene.gdal import display_name, is_stack

COLOURS = ("red", "green", "blue")
_YCBCR = (ColorInterp.Y, ColorInterp.Cb, ColorInterp.Cr)
_NANOMETRES = {"red": (620, 660, 690), "green": (520, 555, 590), "blue": (440, 480, 515)}
_MAXAR_ORDER = ("C", "B", "G", "Y", "R", "RE", "N", "N2")
_PLANET_COLOURS = {4: (3, 2, 1), 5: (3, 2, 1), 8: (6, 4, 2)}

Found = tuple[int | None, ...]  # The red, green and blue band, as far as a label tells.


@dataclass(frozen=True)
class Bands:
    """A choice of bands.

    Attributes:
        indexes: Red, green and blue, or one grey or palette band, counted from 1.
        reason: How they were chosen, for the user.
        palette: Whether the one band holds indexes into a colour table.
        alpha: The band that is tagged as alpha, truly or not.
        ycbcr: Whether the three hold luma and chroma, from which the colours are computed.
    """

    indexes: tuple[int, ...]
    reason: str
    palette: bool = False
    alpha: int | None = None
    ycbcr: bool = False


def choose_bands(dataset: DatasetReader, wanted: tuple[int, ...] | None) -> Bands:
    """Choose by the user's word, then by what the file says of its bands, then by position.

    Raises:
        SceneError: A band or its file is not there, or the order cannot be known.
    """
    roles = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
    if wanted and max(wanted) > dataset.count:
        raise SceneError(f"it has no band {max(wanted)}: --bands takes 1 to {dataset.count} here")
    indexes, reason = (tuple(wanted), "as given") if wanted else _guess(dataset, roles)
    check_present(dataset, indexes)
    if is_stack(dataset.name):
        names = ", ".join(dataset.descriptions[index - 1] for index in indexes)
        reason = re.sub(r"^by [^,]*|^", lambda by: names if by[0] else f"{names}, ", reason)
    types = {dataset.dtypes[index - 1] for index in indexes}
    ycbcr = tuple(roles[index] for index in indexes) == _YCBCR
    if len(types) > 1 or "complex" in min(types):
        raise SceneError(
            f"its bands hold {' and '.join(sorted(types))} values: convert them to one real type"
        )
    if ycbcr and types != {"uint8"}:
        raise SceneError("it holds YCbCr of more than 8 bits: convert it to RGB, or use --bands 1")
    alphas = [i for i, role in roles.items() if role == ColorInterp.alpha and i not in indexes]
    palette = len(set(indexes)) == 1 and roles[indexes[0]] == ColorInterp.palette
    alpha = max(alphas, default=None)
    return Bands(indexes[:1] if palette else indexes, reason, palette, alpha, ycbcr)


def check_present(dataset: DatasetReader, indexes: Iterable[int]) -> None:
    """Refuse a band whose file is missing or unusable, for which GDAL would give zeros."""
    for index in indexes:
        if dataset.driver == "SENTINEL2":
            band = dataset.tags(ns="xml:VRT")["xml:VRT"].split("<VRTRasterBand")[index]
            if "<SourceFilename" not in band:
                raise SceneError(missing(_sentinel_file(dataset, index)))
        elif is_stack(dataset.name) and (problem := dataset.tags(index).get("PROBLEM")):
            raise SceneError(problem)


def missing(file: str) -> str:
    """Word the error for a band file that is not there."""
    return f"the band file {file} is missing: add it, or choose other bands with --bands"


def _sentinel_file(dataset: DatasetReader, index: int) -> str:
    code = re.sub(r"^B(\d)$", r"B0\1", dataset.tags(index).get("BANDNAME", ""))
    code = "TCI" if dataset.dtypes[0] == "uint8" else code
    listing = dataset.tags(ns="xml:SENTINEL2").get("xml:SENTINEL2", "")
    listed = re.search(rf"[^/>]*_{code}(_{dataset.res[0]:.0f}m)?(?=<)", listing)
    return f"{listed[0]}.jp2" if listed else code


def _guess(dataset: DatasetReader, roles: dict[int, ColorInterp]) -> tuple[tuple[int, ...], str]:
    if roles[1] == ColorInterp.palette:
        return (1,), "palette"
    if tuple(roles.values())[:3] == _YCBCR:
        return (1, 2, 3), "YCbCr"
    tagged = _find([role.name for role in roles.values()], COLOURS)
    # GDAL and cameras tag any first three bands as RGB, so that tag counts only by itself.
    automatic = tagged == (1, 2, 3)
    texts = [(text or "").lower() for text in dataset.descriptions]
    labels = {
        "by colour interpretation": (None,) * 3 if automatic else tagged,
        "by description": by_colour_name(texts),
        "by wavelength": _by_wavelength(dataset, texts),
        "by band code": _by_code(texts),
        "by the .IMD file": _by_imd(dataset),
        "by Planet's file name": _by_planet_name(dataset),
    }
    for reason, (red, green, blue) in labels.items():
        if red and green and blue:
            return (red, green, blue), reason
    for reason, (red, green, _) in labels.items():
        if red and green:
            return (red, green, green), f"{reason}, with green for blue, as there is no blue band"
    if automatic:
        return (1, 2, 3), "by colour interpretation"
    plain = [index for index, role in roles.items() if role != ColorInterp.alpha] or [1]
    if len(plain) < 3:
        return (plain[0],), "grey"
    if len(plain) < 5:
        satellite = len(plain) == 4 and dataset.dtypes[0] != "uint8"
        hint = "; pass --bands 3,2,1 if blue comes first" if satellite else ""
        return tuple(plain[:3]), f"assumed to be red, green, blue{hint}"
    raise SceneError(
        f"it has {dataset.count} bands and does not say which are red, green and blue: name them "
        "with --bands, such as --bands 3,2,1 if blue comes first"
    )


def _find(names: Sequence[str], wanted: Iterable[str]) -> Found:
    return tuple(names.index(name) + 1 if name in names else None for name in wanted)


def by_colour_name(texts: Sequence[str]) -> Found:
    """Find the colours in lower-case descriptions. Of `green_i` and `green`, the plainer wins."""
    named = sorted(
        (len(text) + 99 * ("i" in words), index, colour)
        for index, text in enumerate(texts, 1)
        if not (words := set(re.findall(r"[a-z]+", text)))
        & {"edge", "infra", "near", "coastal", "deep", "ultra"}
        for colour in COLOURS
        if colour in words or text.strip() == colour[0]
    )
    return tuple(next((i for _, i, name in named if name == colour), None) for colour in COLOURS)


def _by_wavelength(dataset: DatasetReader, texts: list[str]) -> Found:
    lengths = {index: _wavelength(dataset, index, text) for index, text in enumerate(texts, 1)}
    return tuple(
        min(
            (index for index, length in lengths.items() if low <= length <= high),
            key=lambda index: abs(lengths[index] - best),
            default=None,
        )
        for low, best, high in _NANOMETRES.values()
    )


def _wavelength(dataset: DatasetReader, index: int, text: str) -> float:
    """Give a band's centre in nanometres, or 0."""
    tags = dataset.tags(index) | dataset.tags(index, ns="IMAGERY")
    stated = [value for key, value in tags.items() if re.search("(?i)wavelength(_[un]m)?$", key)]
    stated += re.findall(r"[\d.]+(?= ?(?:nm|nanom|[uµμ]m|microm))", text)
    stated += re.findall(r"^(?:rrs|rho[stw]?)_(\d+)$", text)  # Ocean colour products
    number = re.match(r"\d*\.?\d+", stated[0]) if stated else None
    length = float(number[0]) if number else 0.0
    return length * 1000 if length < 100 else length


def _by_code(texts: list[str]) -> Found:
    codes = [
        match[1] if (match := re.search(r"(?:\b|_)(b\d+a?)(?:\b|_)", t)) else "" for t in texts
    ]
    if any("sur_refl" in text for text in texts):  # MODIS
        return _find(codes, ("b01", "b04", "b03"))
    if "b04" in codes:
        return _find(codes, ("b04", "b03", "b02"))
    # B4, B3, B2 are true colour on Sentinel-2 and Landsat 8 and 9. On older Landsats they are
    # not, and a stack that starts at B1 and ends before B8A could be either.
    modern = {"b8a", "b9", "b10", "b11", "b12"} & set(codes)
    sure = modern or ("b1" not in codes and {"b2", "b8"} & set(codes))
    return _find(codes if sure else [], ("b4", "b3", "b2"))


def _by_imd(dataset: DatasetReader) -> Found:
    """Read the order of a WorldView, GeoEye or QuickBird product, as GDAL finds it beside it."""
    imd = dataset.tags(ns="IMD") if dataset.count > 2 else {}
    groups = set(re.findall(r"\bBAND_(\w+)\.", " ".join(imd)))
    spelt = (imd.get("bandId") or imd.get("IMD.BANDID") or "").strip('"')
    order = list(spelt) if set(spelt) == groups else [b for b in _MAXAR_ORDER if b in groups]
    return _find(order if len(order) == dataset.count else [], "RGB")


def _by_planet_name(dataset: DatasetReader) -> Found:
    # An 8-bit file of that name is someone's export, whose fourth band is alpha.
    named = dataset.dtypes[0] != "uint8" and re.search(
        "_3[AB]_Analytic", display_name(dataset.name)
    )
    return _PLANET_COLOURS.get(dataset.count if named else 0, (None,) * 3)
