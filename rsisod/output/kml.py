"""KML, coloured by class. GDAL's LIBKML driver would hold all the objects in memory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any

import shapely

from rsisod.output.style import FILL_OPACITY, UNLISTED, Colour, class_colours
from rsisod.vector.objects import Schema

# KML's own int has 32 bits, which an id may outgrow.
TYPES = {float: "double", int: "string", bool: "bool", object: "string"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_NO_TAGS = str.maketrans("<>", "\u2039\u203a")


def write_kml(
    features: Iterable[tuple[dict[str, Any], shapely.Geometry]],
    path: Path,
    layer: str,
    schema: Schema,
    classes: Sequence[str],
) -> None:
    """Write features that are in WGS 84."""
    colours = class_colours(classes)
    styles = {name: number for number, name in enumerate(colours, 1)}
    fields = "".join(
        f'<SimpleField name="{_xml(n)}" type="{TYPES[k]}"/>' for n, k in schema.items()
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{_name(layer)}\n'
        )
        file.writelines(map(_style, range(len(colours) + 1), [UNLISTED, *colours.values()]))
        file.write(f'<Schema name="{_xml(layer)}" id="columns">{fields}</Schema>\n')
        file.write(f"<Folder>{_name(layer)}\n")
        for row, shape in features:
            file.write(_placemark(row, shape, styles.get(row["class"], 0)))
        file.write("</Folder></Document></kml>\n")


@lru_cache(256)  # Names and classes come again in every row.
def _xml(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text)).replace("\r", "&#13;")


@lru_cache(256)
def _html(text: str) -> str:
    """Return text for a balloon, which is HTML within XML."""
    return _xml(escape(text).replace("$", "&#36;"))


def _name(text: str) -> str:
    """Viewers read a name as HTML and other programs as text, so no escaping suits both."""
    return f"<name>{_xml(text.translate(_NO_TAGS))}</name>"


def _style(number: int, colour: Colour) -> str:
    blue_first = bytes(colour[::-1]).hex()
    return (
        f'<Style id="class{number}"><LineStyle><color>ff{blue_first}</color><width>2</width>'
        f"</LineStyle><PolyStyle><color>{FILL_OPACITY:02x}{blue_first}</color></PolyStyle>"
        # The default balloon would show the columns' values as HTML.
        "<BalloonStyle><text>$[description]</text></BalloonStyle></Style>\n"
    )


def _placemark(row: Mapping[str, Any], shape: shapely.Geometry, style: int) -> str:
    known = {name: value for name, value in row.items() if value is not None}
    # Numbers need no escaping, which would take most of the time.
    shown = {k: round(v, 3) if isinstance(v, float) else v for k, v in known.items()}
    lines = (f"{_html(k)}: {_html(v) if isinstance(v, str) else v}" for k, v in shown.items())
    balloon = "&lt;br/&gt;".join(lines)
    data = "".join(
        f'<SimpleData name="{_xml(name)}">{_xml(v) if isinstance(v, str) else +v}</SimpleData>'
        for name, v in known.items()
    )
    parts = list(map(_polygon, getattr(shape, "geoms", [shape])))
    geometry = parts[0] if len(parts) == 1 else f"<MultiGeometry>{''.join(parts)}</MultiGeometry>"
    return (
        f"<Placemark>{_name(row['class'] or '')}<description>{balloon}</description>"
        f'<styleUrl>#class{style}</styleUrl><ExtendedData><SchemaData schemaUrl="#columns">'
        f"{data}</SchemaData></ExtendedData>{geometry}</Placemark>\n"
    )


def _polygon(polygon: shapely.Polygon) -> str:
    rings = []
    holed = shapely.get_num_interior_rings(polygon)
    for number, ring in enumerate(shapely.get_rings(polygon) if holed else [polygon]):
        tag = "innerBoundaryIs" if number else "outerBoundaryIs"
        points = " ".join(f"{x},{y}" for x, y in shapely.get_coordinates(ring).tolist())
        rings.append(f"<{tag}><LinearRing><coordinates>{points}</coordinates></LinearRing></{tag}>")
    return f"<Polygon>{''.join(rings)}</Polygon>"
