"""Copying whatever can still be read from a damaged mission log, which is never changed."""

import json
import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.daemon import database
from echosight_runtime.daemon.folder import DAMAGED_PREFIX, SQLITE_SUFFIXES, beside, sync_folder
from echosight_runtime.data.records import Record

MAX_MISSES = 5000
CHUNK_BYTES = 2**22
LONGEST_RECORD_BYTES = 2**14  # a longer one is split over pages
_RECORD_START = re.compile(rb'\{"version":\d+,"id":"')
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
log = logging.getLogger("echosight.daemon")


def replace_if_damaged(path: Path) -> bool:
    try:
        database.open_to_read(path).close()
    except database.DamagedLogError as error:
        replace_with_salvage(path, str(error))
        return True
    return False


def replace_with_salvage(path: Path, damage: str) -> None:
    """Move a damaged log into a folder of its own, and put what can be salvaged in its place."""
    draft = beside(path, ".salvaged")
    for suffix in SQLITE_SUFFIXES:  # a crash may have cut an earlier salvage short
        beside(draft, suffix).unlink(missing_ok=True)
    salvage(path, draft, every_image=False)
    folders = (path.with_name(f"{DAMAGED_PREFIX}{number}") for number in count(1))
    aside = next(folder for folder in folders if not os.path.lexists(folder))
    aside.mkdir(mode=0o750)
    for part in (beside(path, suffix) for suffix in SQLITE_SUFFIXES):
        if part.exists():
            part.rename(aside / part.name)
    draft.rename(path)
    sync_folder(aside)
    sync_folder(path.parent)
    facts = {"error": damage, "set_aside_in": str(aside)}
    log.error("the mission log was damaged, so a new one goes on", extra={"facts": facts})


def salvage(damaged: Path, target: Path, every_image: bool) -> None:
    """Write a sound log at `target`. The files of pixels stay where they are.

    Of a log that holds its own pixels, only waiting chips' are copied, unless `every_image`.
    """
    with closing(database.open_to_write(target)) as copy:
        try:
            copy.execute("BEGIN")
            with suppress(*_UNREADABLE), closing(database.connect_to_read(damaged)) as source:
                source.execute("PRAGMA writable_schema = ON")  # so that a truncated file opens
                _copy_tables(source, copy, every_image)
            _adopt_results(copy, damaged)
            copy.execute("COMMIT")
        except sqlite3.Error as error:
            raise database.explained(error) from error


def _copy_tables(source: sqlite3.Connection, copy: sqlite3.Connection, every_image: bool) -> None:
    for table in (name for name in database.TABLES if name != "pixels"):
        for row in _readable_rows(source, table):
            with suppress(sqlite3.IntegrityError, sqlite3.OperationalError):  # a garbled row
                names, marks = ", ".join(row), ", ".join("?" * len(row))
                query = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})"
                copy.execute(query, list(row.values()))
    wanted = copy.execute("SELECT number FROM chips WHERE ? OR NOT finished", [every_image])
    for number in wanted.fetchall():
        with suppress(*_UNREADABLE):
            rows = source.execute("SELECT * FROM pixels WHERE chip = ?", number).fetchall()
            copy.executemany("INSERT INTO pixels VALUES (?, ?)", rows)


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[dict[str, Any]]:
    """Row by row, stepping over broken pages with ever longer strides."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    start, misses = -(2**62), 0
    while misses < MAX_MISSES and start < 2**62:
        try:
            cursor = source.execute(query, [start])
            if (row := cursor.fetchone()) is None:
                return
        except _UNREADABLE:
            misses += 1
            start = max(start, 0) + 1 + misses // 500
            continue
        number, *values = row
        yield dict(zip((name for name, *_ in cursor.description[1:]), values, strict=True))
        start, misses = max(start, number) + 1, 0 if number >= start else misses + 1


def _adopt_results(copy: sqlite3.Connection, damaged: Path) -> None:
    """Add the results that only a search of the bytes finds, and pair results with chips."""
    for path in (damaged, beside(damaged, "-wal")):
        for record, text in _records_in(path):
            known = copy.execute("SELECT chip FROM results WHERE sequence = ?", [record.sequence])
            chip = _chip_of(copy, record, *(known.fetchone() or ()))
            copy.execute(
                "INSERT OR IGNORE INTO results VALUES (?, ?, ?)", [record.sequence, chip, text]
            )
    copy.execute("UPDATE chips SET finished = 1 WHERE number IN (SELECT chip FROM results)")
    # A chip whose result is gone may be sent again.
    copy.execute("DELETE FROM chips WHERE finished AND number NOT IN (SELECT chip FROM results)")
    for table in ("extents", "pixels"):
        copy.execute(f"DELETE FROM {table} WHERE chip NOT IN (SELECT number FROM chips)")


def _chip_of(copy: sqlite3.Connection, record: Record, number: int | None = None) -> int:
    """The number of a result's chip. If the chip's row or its mission's is lost, one is made."""
    mission, sequence = record.mission or database.FIRST_MISSION, record.sequence or 0
    key = [record.scene_id or record.id, mission]
    copy.execute(
        "INSERT INTO missions (name, after) VALUES (?, ?) "
        "ON CONFLICT (name) DO UPDATE SET after = min(after, excluded.after)",
        [mission, sequence - 1],
    )
    copy.execute(
        "INSERT OR IGNORE INTO chips (id, mission, number, source, received) VALUES (?,?,?,?,0)",
        [*key, number or -sequence, record.source],  # no chip that arrives has a negative number
    )
    found = copy.execute("SELECT number FROM chips WHERE id = ? AND mission = ?", key).fetchone()
    return found[0] if found else -sequence


def _records_in(path: Path) -> Iterator[tuple[Record, str]]:
    """Results are stored as plain JSON, so they outlast the structure round them."""
    for offset in range(0, path.stat().st_size if path.exists() else 0, CHUNK_BYTES):
        chunk = b""
        with suppress(OSError), path.open("rb") as stream:  # a bad sector costs only its chunk
            stream.seek(offset)
            chunk = stream.read(CHUNK_BYTES + LONGEST_RECORD_BYTES)
        for match in _RECORD_START.finditer(chunk):
            text = chunk[match.start() : match.start() + LONGEST_RECORD_BYTES].decode(
                errors="replace"
            )
            with suppress(ValueError, msgspec.MsgspecError):
                text = text[: json.JSONDecoder().raw_decode(text)[1]]
                record = msgspec.json.decode(text, type=Record)
                if 0 < (record.sequence or 0) < 2**62:
                    yield record, text
