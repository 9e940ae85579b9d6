"""What a run has finished, with its pictures, kept so that an interrupted one can go on.

It is only a cache: one that is damaged, or from another release, is begun again.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from echosight.report.cards import Card
from echosight.report.scenes import SceneView
from echosight.report.tiles import Tile
from echosight_runtime.data.coverage import Coverage
from echosight_runtime.data.records import Record
from echosight_runtime.errors import OutputError

FILE = ".journal.sqlite"
VERSION = 2
_TABLES = {
    "chips": "input, id, record, card, UNIQUE (input, id)",
    "scenes": "input, id, coverage, view, UNIQUE (input, id)",
    "tiles": "input, scene, level, row, col, picture, UNIQUE (input, scene, level, row, col)",
    "finished": "input PRIMARY KEY",
}

Stored = TypeVar("Stored")


class Journal:
    """Everything is filed under the key of its input."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / FILE
        with self._explained():
            if not self._open_if_sound():
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._open()
            for name, columns in _TABLES.items():
                self._db.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")

    def close(self) -> None:
        self._db.close()

    def is_finished(self, key: str) -> bool:
        return bool(self._read("SELECT 1 FROM finished WHERE input = ?", key))

    def finish(self, key: str) -> None:
        self._write("INSERT OR IGNORE INTO finished VALUES (?)", [[key]])

    def records(self, key: str) -> dict[str, Record] | None:
        """By id. None if any is damaged."""
        rows = self._read("SELECT id, record FROM chips WHERE input = ? ORDER BY rowid", key)
        found = {identity: record for identity, row in rows if (record := _decoded(row, Record))}
        return found if len(found) == len(rows) else None

    def add(self, key: str, record: Record, card: Card) -> None:
        row = [key, record.id, *map(msgspec.msgpack.encode, (record, card))]
        self._write("INSERT OR REPLACE INTO chips VALUES (?, ?, ?, ?)", [row])

    def card(self, key: str, identity: str) -> Card | None:
        rows = self._read("SELECT card FROM chips WHERE input = ? AND id = ?", key, identity)
        return _decoded(rows[0][0], Card) if rows else None

    def add_scene(
        self, key: str, coverage: Coverage, view: SceneView | None, tiles: Iterable[Tile]
    ) -> None:
        rows = ([key, coverage.id, *tile] for tile in tiles)
        self._write("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", rows)
        row = [key, coverage.id, *map(msgspec.msgpack.encode, (coverage, view))]
        self._write("INSERT OR REPLACE INTO scenes VALUES (?, ?, ?, ?)", [row])

    def scenes(self, key: str) -> Iterator[tuple[Coverage, SceneView | None]]:
        query = "SELECT coverage, view FROM scenes WHERE input = ? ORDER BY rowid"
        for stored, view in self._read(query, key):
            if coverage := _decoded(stored, Coverage):
                yield coverage, _decoded(view, SceneView)

    def level_bytes(self, key: str, scene: str) -> list[int]:
        query = (
            "SELECT sum(length(picture)) FROM tiles WHERE input = ? AND scene = ? "
            "GROUP BY level ORDER BY level"
        )
        return [size for (size,) in self._read(query, key, scene)]

    def tiles(self, key: str, scene: str, finest: int) -> Iterator[Tile]:
        query = (
            "SELECT level, row, col, picture FROM tiles "
            "WHERE input = ? AND scene = ? AND level >= ?"
        )
        with self._explained():
            yield from map(Tile._make, self._db.execute(query, [key, scene, finest]))

    def keep_only(self, keys: Iterable[str]) -> None:
        self._write("CREATE TEMP TABLE current (input)", [[]])
        self._write("INSERT INTO current VALUES (?)", ([key] for key in keys))
        for table in _TABLES:
            self._write(f"DELETE FROM {table} WHERE input NOT IN current", [[]])
        self._write("DROP TABLE current", [[]])

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=0.5)
        self._db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; "
            "PRAGMA synchronous = NORMAL;"
        )
        if self._db.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            self._db.execute(f"PRAGMA user_version = {VERSION}")

    def _open_if_sound(self) -> bool:
        try:
            self._open()
            checks = ("PRAGMA user_version", "PRAGMA quick_check(1)")
            if [self._db.execute(each).fetchone() for each in checks] == [(VERSION,), ("ok",)]:
                return True
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if re.search("locked|full|I/O|unable to open|readonly", str(error)):
                raise  # beginning again cannot mend these
        self._db.close()
        return False

    def _read(self, query: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        with self._explained(), self._db:
            for row in rows:
                self._db.execute(statement, row)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            hint = "another run is writing there" if "locked" in str(error) else str(error)
            raise OutputError(f"{self._path.parent}: cannot be written: {hint}") from error


def _decoded(content: Any, kind: type[Stored]) -> Stored | None:
    with suppress(msgspec.MsgspecError, UnicodeDecodeError, TypeError):
        return msgspec.msgpack.decode(content, type=kind)
    return None
