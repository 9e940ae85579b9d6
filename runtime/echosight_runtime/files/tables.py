"""CSV tables, as spreadsheets can safely open them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from echosight_runtime.files.atomic import whole_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with whole_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return "'" + cell if risky else cell
