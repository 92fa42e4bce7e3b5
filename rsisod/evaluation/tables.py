"""The figures of several methods as a table."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Rows = Sequence[Mapping[str, Any]]

HEADINGS = {
    "s_measure": "S",
    "max_f": "max F",
    "mean_f": "mean F",
    "adaptive_f": "adaptive F",
    "weighted_f": "weighted F",
    "max_e": "max E",
    "mean_e": "mean E",
    "adaptive_e": "adaptive E",
    "mae": "MAE",
    "false_alarm_rate": "false alarms on empty labels",
}


def write_csv(path: Path, rows: Rows) -> None:
    """Write every figure at full precision, in the encoding that spreadsheets recognise."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            writer.writerow({**row, "name": re.sub(r"^(?=[=+\-@\s])", "'", row["name"])})


def markdown(rows: Rows) -> str:
    """Return a table with one line a method."""
    keys = [key for key in HEADINGS if key in rows[0]]
    lines = [["method", *(HEADINGS[key] for key in keys)], ["---", *["---:"] * len(keys)]]
    for row in rows:
        name = re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(row["name"].split()))
        lines.append([name, *(f"{row[key]:.4f}" for key in keys)])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
