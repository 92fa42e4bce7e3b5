"""CSV that a spreadsheet opens as it is, and never runs."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path


def write_table(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 with the mark by which spreadsheets know it."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        # Quoted, text also stays in one cell where a semicolon parts the cells.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return re.sub(r"^(?=[=+\-@\s])", "'", value) if isinstance(value, str) else value
