"""Files that hold one band each, known by their names, gathered into scenes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rasterio.enums import ColorInterp

from rsisod.errors import SceneError
from rsisod.scene.bands import missing
from rsisod.scene.gdal import open_dataset, origin
from rsisod.scene.listing import MTL, RASTER_SUFFIXES
from rsisod.scene.mosaic import Header
from rsisod.scene.stack import Band, Stack, stack_bands

SPECTRUM = ("red", "green", "blue", "nir", "rededge")  # The numbers of bands that go by name.
_LANDSAT_SR = (2.75e-5, -0.2)  # The scale and offset of all Collection 2 surface reflectance.
_CODE = re.compile(
    r"(?<![a-z0-9])(?:b(?:and)?_?(?P<number>0?8a|0?[1-9]|1[0-2])"
    r"|(?P<colour>red[-_ ]?edge|red|green|blue|nir))(?![a-z0-9])",
    re.IGNORECASE,
)
_VARIANT = re.compile(r"(?i)[-_.]([126]0m|vcid_[12])(?![a-z0-9])|[-_.](sr|st|toa)[-_.]*$")

_Key = tuple[str, str, bool]  # A scene's folder and name, and whether its bands go by colour.


class Sensor(NamedTuple):
    """How many bands a sensor numbers, and which are red, green and blue."""

    bands: int
    colours: tuple[int, ...]


SENTINEL_2 = Sensor(13, (4, 3, 2))
_SENSORS = {
    r"l[co]0?[89]|l(andsat.?)?0?[89](?!\d)|hls.l30": Sensor(11, (4, 3, 2)),
    r"l[te]0?[457]|l(andsat.?)?0?[457](?!\d)": Sensor(8, (3, 2, 1)),
    r"lm0?[45]": Sensor(4, (2, 1)),
    r"lm0?[123]": Sensor(7, (5, 4)),
    r"t\d\d[a-z]{3}(?![a-z])|s2[a-d]?(?![a-z0-9])|sentinel.?2|hls.s30": SENTINEL_2,
    r"sur_refl": Sensor(7, (1, 4, 3)),
}


class Capture(NamedTuple):
    """The files of one scene, those that repeat a band, and the function that stacks them."""

    name: str
    paths: list[str]
    spare: list[str]
    stack: Callable[[], Stack]


class _File(NamedTuple):
    path: str
    stem: str
    code: re.Match[str]

    @property
    def number(self) -> int:
        if colour := self.code["colour"]:
            return SPECTRUM.index(re.sub("[-_ ]", "", colour.lower())) + 1
        return band_number(self.code["number"])


def band_number(code: str) -> int:
    """Give the number of `4`, `B04` or `B8A`. The last is 13, so that the others keep theirs."""
    return 13 if code.lower().endswith("8a") else int(code.lstrip("Bb"))


def split_name(path: str) -> tuple[str, str]:
    """Give a raster's folder and its name without the extension."""
    place = Path(origin(path))
    folder = place.parent.parent if re.fullmatch(r"R[126]0m", place.parent.name) else place.parent
    return str(folder), place.stem if place.suffix.lower() in RASTER_SUFFIXES else place.name


def find_captures(paths: Iterable[str]) -> list[Capture]:
    """Gather the files whose names differ only in a band's code or colour, and in resolution."""
    listings: dict[_Key, list[str]] = defaultdict(list)
    numbers: dict[_Key, set[int]] = defaultdict(set)
    candidates = []
    for path in paths:
        folder, stem = split_name(path)
        if MTL.search(stem):
            listings[folder, MTL.sub("", stem), False].append(path)
        elif readings := list(_readings(path)):
            candidates.append(readings)
            for key, file in readings:
                numbers[key].add(file.number)
    groups: dict[_Key, list[_File]] = defaultdict(list)
    for readings in candidates:
        key, file = next((each for each in readings if len(numbers[each[0]]) > 1), readings[0])
        groups[key].append(file)
    several = {key for key, files in groups.items() if len({file.number for file in files}) > 1}
    folders, captures = {folder for folder, _, _ in several}, []
    for key, files in groups.items():
        folder, name, by_colour = key
        sensor = None if by_colour else _sensor(name) or _sensor(Path(folder).name)
        # One band alone is a grey scene, unless the others were evidently meant to be there.
        lone = key not in several and not (sensor and (key in listings or folder in folders))
        # Of one band at several resolutions the finest comes last, and so stays.
        finest = {file.number: file for file in sorted(files, key=lambda f: f.stem, reverse=True)}
        bands = [finest[number] for number in sorted(finest)]
        if not lone and _belong_together(bands, known=bool(sensor or by_colour)):
            place = str(Path(folder, name or Path(folder).name))
            members = [file.path for file in files] + listings[key]
            spare = [file.path for file in files if file not in bands]
            captures.append(Capture(place, members, spare, partial(_stack, place, finest, sensor)))
    return captures


def _readings(path: str) -> Iterator[tuple[_Key, _File]]:
    """Give the ways to split a name into a scene's and a band's, the likeliest first.

    In `plot_B2_red` only the colour names the band, in `B4_red_sea` only the number, and in
    `site_B4_red` both do.
    """
    folder, stem = split_name(path)
    codes = list(_CODE.finditer(stem))[::-1]
    choices = [[code] for code in codes]
    colours = [code for code in codes if code["colour"]]
    numbers = [code for code in codes if code["number"]]
    if colours and numbers:
        choices.insert(1, [colours[0], numbers[0]])
    for chosen in choices:
        cuts = [0, *sorted(place for code in chosen for place in code.span()), len(stem)]
        rest = (_VARIANT.sub("", stem[a:b]) for a, b in zip(cuts[::2], cuts[1::2], strict=True))
        name = "_".join(filter(None, (part.strip("-_. ") for part in rest)))
        yield (folder, name, bool(chosen[0]["colour"])), _File(path, stem, chosen[0])


def _sensor(name: str) -> Sensor | None:
    found = (s for code, s in _SENSORS.items() if re.search(f"(?i)(?<![a-z0-9])({code})", name))
    return next(found, None)


def _belong_together(files: list[_File], known: bool) -> bool:
    """Tell bands from tiles that are called B1 and B2, and from pictures of red and blue things.

    Unless their names are `known` as a sensor's or as colours, two must share a place on the map.
    """
    headers = []
    for file in files[:3]:
        # A damaged file stays with the others, where it is an error if its band is needed.
        with suppress(SceneError), closing(open_dataset(file.path)) as dataset:
            coloured = dataset.count > 2 or ColorInterp.palette in dataset.colorinterp
            if coloured or (not known and dataset.transform.is_identity):
                return False
            headers.append(Header.from_dataset(dataset, file.path))
    if len(headers) < 2:
        return known
    return any(header.same_ground(headers[0]) for header in headers[1:])


def _stack(place: str, finest: dict[int, _File], sensor: Sensor | None) -> Stack:
    example = finest[min(finest)]
    count, colours = sensor or (0, ())
    if example.code["colour"]:
        count, colours = len(SPECTRUM), (1, 2, 3) if 3 in finest else (1, 2)
    bands = []
    for number in range(1, max(count, *finest) + 1):
        if file := finest.get(number):
            scaling = _landsat_scaling(file) if sensor else None
            fill = 0 if sensor and sensor.colours != (1, 4, 3) else None
            bands.append(Band(file.code[0], file.path, nodata=fill, scaling=scaling))
        else:
            bands.append(Band("", problem=missing(_name_like(example, number))))
    return stack_bands(place, bands, colours)


def _name_like(example: _File, number: int) -> str:
    """Give the name that a band's file would have."""
    if example.code["colour"]:
        part, code = "colour", SPECTRUM[number - 1]
    else:
        part, code = "number", "8A" if number == 13 else f"{number:0{len(example.code['number'])}}"
    start, end = example.code.span(part)
    name = Path(origin(example.path)).name
    return name[:start] + code + name[end:]


def _landsat_scaling(file: _File) -> tuple[float, float] | None:
    """Give what turns a Landsat band into reflectance, which the file itself does not say."""
    if re.search(r"_L2S[PR]_.*_SR_B", file.stem):
        return _LANDSAT_SR
    if not re.match(r"L[COTEM]0?\d", file.stem):
        return None
    with suppress(SceneError, KeyError, ValueError), closing(open_dataset(file.path)) as dataset:
        mtl = {key.rpartition(".")[2]: value for key, value in dataset.tags(ns="IMD").items()}
        scale, offset = (mtl[f"REFLECTANCE_{kind}_BAND_{file.number}"] for kind in ("MULT", "ADD"))
        return float(scale), float(offset)
    return 1, 0
