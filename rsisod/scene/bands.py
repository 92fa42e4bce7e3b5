"""Which bands of a file are its picture."""

import re
from dataclasses import dataclass

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from rsisod.errors import SceneError

_COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Bands:
    """A choice of bands.

    Attributes:
        indexes: Red, green and blue, or one grey or palette band, counted from 1.
        reason: How they were chosen, for the user.
        palette: Whether the one band holds indexes into a colour table.
        alpha: The band that is tagged as alpha, truly or not.
    """

    indexes: tuple[int, ...]
    reason: str
    palette: bool = False
    alpha: int | None = None


def choose_bands(dataset: DatasetReader, wanted: tuple[int, ...] | None) -> Bands:
    """Choose by the user's word, then colour interpretation, then descriptions, then position.

    Raises:
        SceneError: A wanted band is not there, or the order cannot be known.
    """
    roles = dict(zip(dataset.indexes, dataset.colorinterp, strict=True))
    if wanted and max(wanted) > dataset.count:
        raise SceneError(f"it has no band {max(wanted)}: --bands takes 1 to {dataset.count} here")
    indexes, reason = (tuple(wanted), "as given") if wanted else _guess(dataset, roles)
    types = {dataset.dtypes[index - 1] for index in indexes}
    if len(types) > 1 or "complex" in min(types):
        raise SceneError(
            f"its bands hold {' and '.join(sorted(types))} values: convert them to one real type"
        )
    alphas = [i for i, role in roles.items() if role == ColorInterp.alpha and i not in indexes]
    palette = len(set(indexes)) == 1 and roles[indexes[0]] == ColorInterp.palette
    return Bands(indexes[:1] if palette else indexes, reason, palette, max(alphas, default=None))


def _guess(dataset: DatasetReader, roles: dict[int, ColorInterp]) -> tuple[tuple[int, ...], str]:
    if found := _find([role.name for role in roles.values()], _COLOURS):
        return found, "by colour interpretation"
    if roles[1] == ColorInterp.palette:
        return (1,), "palette"
    if found := _by_description([(text or "").lower() for text in dataset.descriptions]):
        return found, "by description"
    plain = [index for index, role in roles.items() if role != ColorInterp.alpha] or [1]
    if len(plain) < 3:
        return (plain[0],), "grey"
    if len(plain) < 5:
        return tuple(plain[:3]), "assumed to be red, green, blue"
    raise SceneError(
        f"it has {dataset.count} bands and does not say which are red, green and blue: name them "
        "with --bands, such as --bands 3,2,1 if blue comes first"
    )


def _find(names: list[str], wanted: tuple[str, ...]) -> tuple[int, ...] | None:
    return tuple(names.index(name) + 1 for name in wanted) if set(wanted) <= set(names) else None


def _by_description(texts: list[str]) -> tuple[int, ...] | None:
    if found := _find([_colour_named(text) for text in texts], _COLOURS):
        return found
    codes = [
        match[1] if (match := re.search(r"(?:\b|_)(b\d+a?)(?:\b|_)", t)) else "" for t in texts
    ]
    # B4, B3, B2 are true colour on Sentinel-2 and Landsat 8 and 9. On older Landsats they are
    # not, and a stack that starts at B1 and ends before B8A could be either.
    if "b1" in codes and not {"b8a", "b9", "b10", "b11", "b12"} & set(codes):
        return None
    if any("sur_refl" in text for text in texts):  # MODIS
        return _find(codes, ("b01", "b04", "b03"))
    return _find(codes, ("b04", "b03", "b02")) or _find(codes, ("b4", "b3", "b2"))


def _colour_named(text: str) -> str:
    words = set(re.findall(r"[a-z]+", text))
    if words & {"edge", "infra", "near", "coastal", "deep", "ultra"}:
        return ""
    return next((name for name in _COLOURS if name in words or text.strip() == name[0]), "")
