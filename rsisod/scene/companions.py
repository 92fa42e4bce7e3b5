"""Files that come with a scene and are no scenes: masks, thumbnails and second renderings."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from rsisod.scene.band_files import split_name
from rsisod.scene.gdal import is_stack
from rsisod.scene.mosaic import Header

_THUMBNAIL = re.compile("thumb(nail)?|browse|preview|quicklook|ql|pvi|icon")
_MASK = re.compile("b?qa|udm2?|scl|f?masks?|msk|aot|wvp|d[est]m|ndvi")
_CLOUD = re.compile("clouds?")  # In a colour picture's name, it is the weather or a place.
_VISUAL = re.compile("visual|tci|rgb|truecolou?r")
_RENDERING = re.compile(r"analytic(ms)?|ms|mul|pan|sr|dn|8b|harmonized|[126]0m|b\d\d|b8a")


@dataclass(frozen=True)
class _File:
    header: Header
    folder: str
    words: tuple[str, ...]

    @cached_property
    def kinds(self) -> set[re.Pattern[str]]:
        return {
            kind for kind in (_THUMBNAIL, _MASK, _VISUAL) if any(map(kind.fullmatch, self.words))
        }

    @cached_property
    def capture(self) -> tuple[str, ...]:
        """The words of its name that do not say which of a capture's files it is."""
        kinds = _THUMBNAIL, _MASK, _VISUAL, _RENDERING
        return tuple(word for word in self.words if not any(k.fullmatch(word) for k in kinds))

    @property
    def rank(self) -> tuple[int, ...]:
        header = self.header
        extra = _MASK in self.kinds or _THUMBNAIL in self.kinds
        marks = (
            is_stack(header.path),
            not extra,
            header.placed,
            header.count > 2,
            _VISUAL in self.kinds,
        )
        return *marks, header.width, header.path.lower().endswith((".tif", ".tiff"))


def find_companions(headers: Sequence[Header], listed: Collection[str]) -> dict[str, str]:
    """Give, for each file that only accompanies a scene, the path of that scene.

    A name alone never decides: the scene must lie in the same folder, and on the same ground if
    both have a place. A second rendering counts only if it was `listed` from a folder.
    """
    if len(headers) < 2:
        return {}
    files = []
    for header in headers:
        folder, stem = split_name(header.path)
        words = re.findall(r"[^\W_]+", stem.lower())
        if header.count not in (3, 4):
            words = ["mask" if _CLOUD.fullmatch(word) else word for word in words]
        files.append(_File(header, folder, tuple(words)))
    scenes: dict[tuple[str, tuple[str, ...] | None], list[_File]] = defaultdict(list)
    owners = {}
    for file in sorted(files, key=lambda file: file.rank, reverse=True):
        path, capture = file.header.path, file.capture
        related = [s for n in range(len(capture) + 1) for s in scenes[file.folder, capture[:n]]]
        if not capture or _THUMBNAIL in file.kinds:
            related += scenes[file.folder, None]
        owner = next((s for s in related if _accompanies(file, s, path in listed)), None)
        if owner and not is_stack(path):
            owners[path] = owner.header.path
        elif not (_MASK in file.kinds or _THUMBNAIL in file.kinds) or is_stack(path):
            scenes[file.folder, capture].append(file)
            scenes[file.folder, None].append(file)
    return owners


def _accompanies(file: _File, scene: _File, listed: bool) -> bool:
    own, other = file.header, scene.header
    stacked, named_alike = is_stack(other.path), file.capture == scene.capture
    if not own.placed and other.placed:
        by_name = (listed and named_alike) or (stacked and bool(scene.capture))
        return by_name or _THUMBNAIL in file.kinds
    if _THUMBNAIL in file.kinds and not own.placed:
        return named_alike and own.width < other.width
    if not own.same_ground(other):
        return False
    if _MASK in file.kinds:
        return named_alike or own.count not in (3, 4)
    thumbnail = _THUMBNAIL in file.kinds and own.width < other.width
    if stacked:
        return named_alike or own.count == 1 or thumbnail
    return thumbnail or (listed and named_alike and own.placed)
