"""CSV tables, as spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from echosight_runtime.errors import InputError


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


def _checked(path: Path, line: int, row: dict[str, str], columns: Sequence[str]) -> dict[str, str]:
    if empty := [name for name in columns if not row.get(name)]:
        raise InputError(f"{path}, line {line}: `{empty[0]}` is empty")
    return row
