"""The figures of several methods as a table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rsisod.output.table import write_table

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
    write_table(path, rows[0], ([row.get(key) for key in rows[0]] for row in rows))


def markdown(rows: Rows) -> str:
    """Return a table with one line a method."""
    keys = [key for key in HEADINGS if key in rows[0]]
    lines = [["method", *(HEADINGS[key] for key in keys)], ["---", *["---:"] * len(keys)]]
    for row in rows:
        name = re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(row["name"].split()))
        lines.append([name, *(f"{row[key]:.4f}" for key in keys)])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
