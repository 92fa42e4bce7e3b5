"""The colours of the classes, and the QGIS style that a GeoPackage layer opens with."""

import zlib
from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import NamedTuple

from rsisod.channels import OTHER

Colour = tuple[int, int, int]

STYLE_PREFIX = "rsisod "
COLOURS: dict[str, Colour] = {
    "aircraft": (255, 60, 200),
    "ship": (255, 70, 50),
    "tank": (255, 150, 20),
    "sports": (130, 255, 60),
    "water": (40, 200, 255),
    "vehicle": (180, 130, 255),
    OTHER: (255, 230, 0),
}
UNLISTED: Colour = (235, 235, 235)
# The lowest score, the highest and the colour of each range. Together they cover every score.
SCORE_RANGES: tuple[tuple[float, float, Colour], ...] = (
    (0.0, 0.6, (255, 240, 110)),
    (0.6, 0.7, (255, 195, 60)),
    (0.7, 0.8, (255, 140, 40)),
    (0.8, 0.9, (245, 80, 40)),
    (0.9, 1.0, (225, 20, 80)),
)
FILL_OPACITY = 70  # the imagery shows through


class Style(NamedTuple):
    """A row of QGIS's table of styles."""

    name: str
    description: str
    qml: str


def class_colours(classes: Sequence[str]) -> dict[str, Colour]:
    """Give each class its colour. A user's own classes take those that are left over."""
    spare = cycle([c for name, c in COLOURS.items() if name not in classes] or COLOURS.values())
    ordered = sorted(classes, key=OTHER.__eq__)
    return {name: COLOURS.get(name) or next(spare) for name in ordered}


def style_for(classes: Sequence[str]) -> Style:
    """Colour a layer by class or, if its model has no classes, by score."""
    if list(classes) == [OTHER]:
        ranges = "".join(
            f'<range lower="{low}" upper="{high}" symbol="{number}" '
            f'label="{low} – {high}" render="true"/>'
            for number, (low, high, _) in enumerate(SCORE_RANGES)
        )
        # A polygon that a user draws has no score, and would not show.
        renderer = (
            'type="graduatedSymbol" attr="coalesce(score, 1)" graduatedMethod="GraduatedColor"'
        )
        qml = _qml(renderer, f"<ranges>{ranges}</ranges>", [colour for *_, colour in SCORE_RANGES])
        return Style(f"{STYLE_PREFIX}by score", "Objects coloured by score", qml)
    # QGIS draws every other value by the empty category, so a polygon that a user adds shows.
    colours = {**class_colours(classes), "": UNLISTED}
    categories = "".join(
        f'<category value="{escape(name)}" label="{escape(name)}" symbol="{number}" render="true"/>'
        for number, name in enumerate(colours)
    )
    renderer = 'type="categorizedSymbol" attr="class"'
    qml = _qml(renderer, f"<categories>{categories}</categories>", list(colours.values()))
    # A stored style is never changed, since a user may have edited it; other classes get a new one.
    name = f"{STYLE_PREFIX}class {zlib.crc32(qml.encode()):08x}"
    return Style(name, "Objects coloured by class", qml)


def _qml(renderer: str, rules: str, colours: Sequence[Colour]) -> str:
    symbols = "".join(
        f'<symbol type="fill" name="{number}" alpha="1">'
        '<layer class="SimpleFill" enabled="1"><Option type="Map">'
        f'<Option type="QString" name="color" value="{red},{green},{blue},{FILL_OPACITY}"/>'
        f'<Option type="QString" name="outline_color" value="{red},{green},{blue},255"/>'
        '<Option type="QString" name="outline_width" value="0.5"/>'
        "</Option></layer></symbol>"
        for number, (red, green, blue) in enumerate(colours)
    )
    return (
        '<qgis version="3.34.0" styleCategories="Symbology">'
        f"<renderer-v2 {renderer}>{rules}<symbols>{symbols}</symbols>"
        "</renderer-v2><layerGeometryType>2</layerGeometryType></qgis>"
    )
