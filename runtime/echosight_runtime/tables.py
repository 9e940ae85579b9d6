"""CSV tables, as spreadsheets save them and as they can safely open them."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from echosight_runtime.atomic import whole_file
from echosight_runtime.errors import InputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path, columns: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The line number and cells of each row below the header that names `columns`."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 CSV ({error})") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
        for index, (_, header) in enumerate(rows):
            names = [name.lower() for name in header]
            if set(columns) <= set(names):
                body = [row for row in rows[index + 1 :] if any(row[1]) and row[1] != header]
                table = [(line, dict(zip(names, cells, strict=False))) for line, cells in body]
                return [(line, _checked(path, line, row, columns)) for line, row in table]
    raise InputError(f"{path}: no header row with the columns {', '.join(columns)}")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with whole_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return "'" + cell if risky else cell


def _checked(path: Path, line: int, row: dict[str, str], columns: Sequence[str]) -> dict[str, str]:
    if empty := [name for name in columns if not row.get(name)]:
        raise InputError(f"{path}, line {line}: `{empty[0]}` is empty")
    return row
