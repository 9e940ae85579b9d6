"""The mission log's SQLite file: its tables, its versions, and what its errors mean."""

import os
import sqlite3
from pathlib import Path
from typing import Literal

from echosight_runtime.daemon.folder import beside
from echosight_runtime.errors import EchoSightError, InputError

VERSION = 3
APPLICATION_ID = 0x45434853  # "ECHS"
FIRST_MISSION = "1"
LOCK_PATIENCE_S = 1.0
FULL_CHECK_BYTES = 2**28  # in a larger log, damage to pixels is found when they are read

TABLES = {
    "missions": "number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, started REAL, "
    "after INTEGER NOT NULL",
    "chips": "number INTEGER PRIMARY KEY, id TEXT NOT NULL, source TEXT NOT NULL, header BLOB, "
    "checksum INTEGER, received REAL NOT NULL, attempts INTEGER NOT NULL DEFAULT 0, "
    f"finished INTEGER NOT NULL DEFAULT 0, mission TEXT NOT NULL DEFAULT '{FIRST_MISSION}', "
    "description INTEGER, UNIQUE (id, mission)",
    "extents": "chip INTEGER PRIMARY KEY, file INTEGER, start INTEGER, size INTEGER",
    # A log that was begun before version 3 has its pixels here, in place of extents in files.
    "pixels": "chip INTEGER PRIMARY KEY, content BLOB NOT NULL",
    "results": "sequence INTEGER PRIMARY KEY, chip INTEGER NOT NULL, record TEXT NOT NULL",
    "notes": "name TEXT PRIMARY KEY, value",
    "files": "path TEXT PRIMARY KEY, progress BLOB NOT NULL",
    "fixes": "number INTEGER PRIMARY KEY, content BLOB NOT NULL",
    "pings": "number INTEGER PRIMARY KEY AUTOINCREMENT, mission TEXT NOT NULL, "
    "stream TEXT NOT NULL, count INTEGER NOT NULL, checksum INTEGER, content BLOB NOT NULL",
    "ping_requests": "number INTEGER PRIMARY KEY, digest INTEGER UNIQUE, mission TEXT NOT NULL",
    "streams": "mission TEXT, name TEXT, bookmark BLOB NOT NULL, PRIMARY KEY (mission, name)",
}
_TABLES_OF_VERSION_1 = ("chips", "pixels", "results", "notes")
_CREATE = "".join(f"CREATE TABLE IF NOT EXISTS {name} ({TABLES[name]});" for name in TABLES)
_BEGIN = f"""
CREATE INDEX waiting ON chips (number) WHERE NOT finished;
INSERT INTO missions SELECT 1, '{FIRST_MISSION}', min(received), 0 FROM chips;
"""
_STAMP = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
_UPGRADES = {
    0: _CREATE + _BEGIN,
    # Version 1 had no missions, so an id was unique in the whole log.
    1: f"""
    ALTER TABLE chips RENAME TO earlier; {_CREATE}
    INSERT INTO chips SELECT *, '{FIRST_MISSION}', NULL FROM earlier; DROP TABLE earlier; {_BEGIN}
    """,
    2: f"""
    ALTER TABLE ping_requests RENAME TO earlier; {_CREATE}
    INSERT INTO ping_requests SELECT NULL, * FROM earlier; DROP TABLE earlier;
    """,
}
_NO_EXTENTS = f"PRAGMA temp_store = MEMORY; CREATE TEMP TABLE extents ({TABLES['extents']});"
_AS_IF_UPGRADED = {
    1: f"""{_NO_EXTENTS}
    CREATE TEMP VIEW chips AS SELECT *, '{FIRST_MISSION}' AS mission FROM main.chips;
    CREATE TEMP VIEW missions AS SELECT
        1 AS number, '{FIRST_MISSION}' AS name, min(received) AS started, 0 AS after FROM chips;
    """,
    2: _NO_EXTENTS,
}


class StoreError(EchoSightError):
    """The mission log could not be read or written just now. Whatever was begun is undone."""

    status: Literal["busy", "full"] = "busy"
    """What a sender is told."""


class DiskFullError(StoreError):
    """The disk takes no more: it is full, failing or read-only."""

    status = "full"


class DamagedLogError(StoreError):
    """The file no longer holds what was written."""


def explained(error: sqlite3.Error) -> StoreError:
    """By the message, since Python 3.10 does not give SQLite's error codes."""
    text = str(error)
    signs = ("malformed", "no such", "unsupported file format", "Could not decode")
    if type(error) is sqlite3.DatabaseError or any(sign in text for sign in signs):
        return DamagedLogError(text)
    if "locked" in text:
        return StoreError("another program has locked the mission log")
    if "full" in text:
        return DiskFullError("the mission log's disk is full")
    if "I/O" in text:
        return DiskFullError("the mission log's disk gave an I/O error; it is full or failing")
    if "readonly" in text:
        return DiskFullError("the mission log is read-only")
    return StoreError(f"the mission log cannot be used: {text}")


def connect(path: Path, options: str) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    return sqlite3.connect(
        uri, LOCK_PATIENCE_S, uri=True, isolation_level=None, check_same_thread=False
    )


def connect_to_read(path: Path) -> sqlite3.Connection:
    """Changes nothing, and works where nothing may be written."""
    folder = path.resolve().parent
    writable = os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)
    if writable or beside(path, "-shm").exists():
        return connect(path, "mode=ro")
    # Readers share an index through that file. With none, no daemon is running to share with.
    if not beside(path, "-wal").exists():
        return connect(path, "immutable=1")
    connection = connect(path, "mode=ro&vfs=unix-none")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def open_to_read(path: Path) -> sqlite3.Connection:
    """A whole log of any version, which reads as one of today's."""
    connection = None
    try:
        connection = connect_to_read(path)
        version = _version(connection, path)
        if version == 0:
            raise DamagedLogError("it holds no tables")
        _check(connection, path, version)
        connection.executescript(_AS_IF_UPGRADED.get(version, ""))
    except BaseException as error:
        if connection:
            connection.close()
        if isinstance(error, UnicodeDecodeError):  # SQLite quoted a garbled name
            raise DamagedLogError("its list of tables is garbled") from error
        if isinstance(error, sqlite3.Error):
            raise explained(error) from error
        raise
    return connection


def open_to_write(path: Path) -> sqlite3.Connection:
    """Makes a new log, or brings an older one up to date in one transaction."""
    try:
        connection = connect(path, "mode=rwc")
        version = _version(connection, path)
        connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
        if version < VERSION:
            connection.executescript(f"BEGIN; {_UPGRADES[version]} {_STAMP} COMMIT")
    except sqlite3.Error as error:
        raise explained(error) from error
    return connection


def _version(connection: sqlite3.Connection, path: Path) -> int:
    """0 for a file with nothing in it."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    [(owner,)] = connection.execute("PRAGMA application_id")
    [(version,)] = connection.execute("PRAGMA user_version")
    if not tables:
        return 0
    if (owner != APPLICATION_ID or version < 1) and tables.issuperset(_TABLES_OF_VERSION_1):
        raise DamagedLogError("its header is garbled")
    if owner != APPLICATION_ID or version > VERSION:
        raise InputError(f"{path}: not a mission log, or one from a newer EchoSight")
    return version


def _check(connection: sqlite3.Connection, path: Path, version: int) -> None:
    earlier = {1: set(_TABLES_OF_VERSION_1), 2: TABLES.keys() - {"extents"}}
    tables = earlier.get(version, set(TABLES))
    small = path.stat().st_size < FULL_CHECK_BYTES
    for limit in ["1"] if small else sorted(tables - {"pixels"}):
        verdict, *_ = connection.execute(f"PRAGMA quick_check({limit})").fetchall()
        if verdict != ("ok",):
            raise DamagedLogError(verdict[0].splitlines()[-1])
