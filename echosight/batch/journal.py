"""What a run has finished, kept so that an interrupted one can go on."""

import hashlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from echosight.report.cards import Card, Overview
from echosight_runtime.data.records import Record
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import sidecar_path

FILE = ".journal.sqlite"
VERSION = 1  # only a cache, so a change of version just starts the run again


class Journal:
    def __init__(self, folder: Path, settings: str) -> None:
        """Entries count only under the same `settings`, and while their file is unchanged."""
        folder.mkdir(parents=True, exist_ok=True)
        self._settings = f"{VERSION} {settings}"
        self._keys: dict[str, str] = {}
        try:
            self._db = sqlite3.connect(folder / FILE, timeout=0.5)
            self._db.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS chips (file, id, record, card, UNIQUE (file, id));
                CREATE TABLE IF NOT EXISTS scenes (file, id, overview, UNIQUE (file, id));
                CREATE TABLE IF NOT EXISTS finished (file PRIMARY KEY);
                """
            )
        except sqlite3.Error as error:
            raise InputError(f"{folder / FILE}: {error}; is another run writing there?") from error

    def close(self) -> None:
        self._db.commit()
        self._db.close()

    def is_finished(self, source: str) -> bool:
        return bool(self._rows("SELECT 1 FROM finished WHERE file = ?", source))

    def finish(self, source: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO finished VALUES (?)", [self._key(source)])
        self._db.commit()

    def records(self, source: str) -> dict[str, Record]:
        rows = self._rows("SELECT id, record FROM chips WHERE file = ? ORDER BY rowid", source)
        return {identity: msgspec.json.decode(record, type=Record) for identity, record in rows}

    def add(self, source: str, record: Record, card: Card) -> None:
        row = [self._key(source), record.id, record.json(), msgspec.msgpack.encode(card)]
        self._db.execute("INSERT OR REPLACE INTO chips VALUES (?, ?, ?, ?)", row)
        self._db.commit()

    def add_scene(self, source: str, overview: Overview) -> None:
        row = [self._key(source), overview.id, msgspec.msgpack.encode(overview)]
        self._db.execute("INSERT OR REPLACE INTO scenes VALUES (?, ?, ?)", row)

    def card(self, source: str, identity: str) -> Card | None:
        query = "SELECT card FROM chips WHERE file = ? AND id = ?"
        row = self._db.execute(query, [self._key(source), identity]).fetchone()
        return msgspec.msgpack.decode(row[0], type=Card) if row else None

    def overviews(self, source: str) -> Iterator[Overview]:
        for (overview,) in self._rows(
            "SELECT overview FROM scenes WHERE file = ? ORDER BY rowid", source
        ):
            yield msgspec.msgpack.decode(overview, type=Overview)

    def forget_others(self) -> None:
        """Drop what belongs to no input of this run."""
        self._db.execute("CREATE TEMP TABLE current (file PRIMARY KEY)")
        self._db.executemany(
            "INSERT INTO current VALUES (?)", [[key] for key in self._keys.values()]
        )
        for table in ("chips", "scenes", "finished"):
            self._db.execute(f"DELETE FROM {table} WHERE file NOT IN current")

    def _rows(self, query: str, source: str) -> list[Any]:
        return self._db.execute(query, [self._key(source)]).fetchall()

    def _key(self, source: str) -> str:
        if source not in self._keys:
            stats = [
                path.stat() for path in (Path(source), sidecar_path(Path(source))) if path.exists()
            ]
            facts = (self._settings, source, [(each.st_size, each.st_mtime_ns) for each in stats])
            self._keys[source] = hashlib.sha256(ascii(facts).encode()).hexdigest()
        return self._keys[source]
