"""The daemon's one SQLite file, and reading it."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from threading import RLock
from typing import Any

import msgspec

from echosight_runtime.daemon.submission import ChipHeader, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.errors import InputError

VERSION = 1
APPLICATION_ID = 0x45434853  # "ECHS"
SCHEMA = """
CREATE TABLE chips (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, source TEXT NOT NULL, header BLOB,
    checksum INTEGER, received REAL NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
    finished INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX waiting ON chips (number) WHERE NOT finished;
CREATE TABLE pixels (chip INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE results (sequence INTEGER PRIMARY KEY, chip INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
"""
_HEADER = msgspec.json.Decoder(ChipHeader)
_RECORD = msgspec.json.Decoder(Record)


class MissionLog:
    """Safe to open while the daemon runs, and to share among threads."""

    def __init__(self, path: Path, writable: bool = False) -> None:
        self.path, self._lock = path, RLock()
        if not writable and not path.is_file():
            raise InputError(f"{path}: no mission log there")
        try:
            uri = f"{path.resolve().as_uri()}?mode={'rwc' if writable else 'ro'}"
            self._db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
            if writable and not self._one("SELECT count(*) FROM sqlite_master"):
                self._db.executescript(
                    f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; BEGIN; {SCHEMA} "
                    f"PRAGMA application_id = {APPLICATION_ID}; "
                    f"PRAGMA user_version = {VERSION}; COMMIT;"
                )
            owner, version = self._one("PRAGMA application_id"), self._one("PRAGMA user_version")
        except sqlite3.Error as error:
            raise InputError(f"{path}: cannot be opened as a mission log ({error})") from error
        if owner != APPLICATION_ID or version > VERSION:
            self._db.close()
            raise InputError(f"{path}: not a mission log, or one from a newer EchoSight")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def results(self, after: int = 0, limit: int = 1000) -> list[Record]:
        query = "SELECT record FROM results WHERE sequence > ? ORDER BY sequence LIMIT ?"
        return [_RECORD.decode(record) for (record,) in self._all(query, after, limit)]

    def all_results(self) -> Iterator[Record]:
        after = 0
        while page := self.results(after):
            yield from page
            after = page[-1].sequence or 0

    def has(self, identity: str) -> bool:
        return bool(self._all("SELECT 1 FROM chips WHERE id = ?", identity))

    def submission(self, identity: str) -> Submission | None:
        """A stored chip, unless its pixels have been evicted."""
        query = (
            "SELECT header, content, source FROM chips JOIN pixels ON chip = number WHERE id = ?"
        )
        rows = self._all(query, identity)
        return Submission(_HEADER.decode(rows[0][0]), *rows[0][1:]) if rows else None

    def note(self, name: str) -> Any:
        return self._one("SELECT value FROM notes WHERE name = ?", name)

    def _all(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _one(self, query: str, *values: Any) -> Any:
        rows = self._all(query, *values)
        return rows[0][0] if rows else None
