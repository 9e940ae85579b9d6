"""The pings and fixes that the mission log holds until they have become strips."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.navigation import MAX_FIXES, NavigationHistory
from echosight_runtime.daemon.ping_batch import PingBatch, PingsHeader
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Ack, checksum
from echosight_runtime.errors import InputError
from echosight_runtime.sonar.pings import Fix, Sonar
from echosight_runtime.sonar.strips import Checkpoint

MAX_UNREAD_BYTES = 2**26
MAX_REQUESTS = 100_000
"""So many of the latest are known if they are sent again."""
_UNREADABLE = (msgspec.MsgspecError, TypeError, UnicodeDecodeError)


class Stream(NamedTuple):
    mission: str
    name: str


class Bookmark(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a stream's builder starts again after a crash."""

    checkpoint: Checkpoint = msgspec.field(default_factory=Checkpoint)
    skip: int = 0
    """So many pings of the stream's oldest batch come before the checkpoint."""
    attempts: int = 0
    """How often the daemon has started without getting through the stream's pings."""


class StoredBatch(NamedTuple):
    number: int
    stream: Stream
    pings: int
    content: bytes
    checksum: int

    def batch(self) -> PingBatch:
        with suppress(*_UNREADABLE):
            if checksum(self.content) == self.checksum:
                kind = tuple[PingsHeader, bytes]
                return PingBatch(*msgspec.msgpack.decode(self.content, type=kind))
        raise InputError("its pings were damaged in the mission log")


class PingStore:
    def __init__(self, store: Store, sonar: Sonar) -> None:
        self._store, self._sonar = store, sonar
        self.navigation = NavigationHistory()
        self.read_up_to = 0
        """The number of the last batch that has been given to its builder."""
        self.refused_at = 0.0
        """When a sender was last told to wait."""
        with suppress(StoreError):
            for (content,) in store.execute("SELECT content FROM fixes ORDER BY number"):
                with suppress(*_UNREADABLE):
                    self.navigation.add(msgspec.msgpack.decode(content, type=list[Fix]))

    def accept_fixes(self, fixes: Sequence[Fix]) -> Ack:
        store = self._store
        self.navigation.add(fixes)
        with store.transaction(synced=True):
            store.execute("INSERT INTO fixes (content) VALUES (?)", msgspec.msgpack.encode(fixes))
            store.execute("DELETE FROM fixes WHERE number <= last_insert_rowid() - ?", MAX_FIXES)
        return Ack("stored")

    def accept(self, batch: PingBatch) -> Ack:
        """Whatever comes back `stored` is on the disk, with the navigation of its moment."""
        store, name, digest = self._store, batch.header.stream, batch.digest
        content = msgspec.msgpack.encode((self._completed(batch.header), batch.samples))
        with store.transaction(synced=True):
            mission, count = store.totals.current.name, len(batch.header.pings)
            query = "SELECT 1 FROM ping_requests WHERE digest = ? AND mission = ?"
            if count and store.execute(query, digest, mission):
                return Ack("duplicate", name, mission=mission)
            query = "SELECT total(length(content)) FROM pings WHERE number > ?"
            [(unread,)] = store.execute(query, self.read_up_to)
            obstacle = store.obstacle(name, len(content))
            if unread > min(MAX_UNREAD_BYTES, store.quota_bytes / 4):
                obstacle = Ack("busy", name, "pings are waiting to be made into strips", 0.05)
            if obstacle:
                self.refused_at = time.monotonic()
                return obstacle
            query = "INSERT OR REPLACE INTO ping_requests VALUES (NULL, ?, ?)"
            store.execute(query, digest, mission)
            query = "DELETE FROM ping_requests WHERE number <= last_insert_rowid() - ?"
            store.execute(query, MAX_REQUESTS)
            store.execute(
                "INSERT INTO pings VALUES (NULL, ?, ?, ?, ?, ?)",
                *(mission, name, count, checksum(content), content),
            )
            store.totals.pings_held += count
        return Ack("stored", name, mission=mission)

    def streams(self) -> list[Stream]:
        """Those that have pings."""
        query = "SELECT DISTINCT mission, stream FROM pings"
        return [Stream(*names) for names in self._store.execute(query)]

    def unread(self) -> Iterator[StoredBatch]:
        query = "SELECT * FROM pings WHERE number > ? ORDER BY number LIMIT 1"
        while rows := self._store.execute(query, self.read_up_to):
            [(self.read_up_to, mission, name, count, checksum, content)] = rows
            yield StoredBatch(self.read_up_to, Stream(mission, name), count, content, checksum)

    def bookmark(self, stream: Stream) -> Bookmark:
        query = "SELECT bookmark FROM streams WHERE mission = ? AND name = ?"
        for (content,) in self._store.execute(query, *stream):
            with suppress(*_UNREADABLE):
                return msgspec.json.decode(content, type=Bookmark)
        return Bookmark()

    def move_bookmark(self, stream: Stream, bookmark: Bookmark, oldest_batch: int = 0) -> None:
        """And drop the stream's batches that come before that one."""
        with self._store.transaction(synced=False):
            content = msgspec.json.encode(bookmark)
            self._store.execute("INSERT OR REPLACE INTO streams VALUES (?, ?, ?)", *stream, content)
            query = "DELETE FROM pings WHERE mission = ? AND stream = ? AND number < ?"
            self._store.execute(query, *stream, oldest_batch)
            self._store.count_pings()

    def _completed(self, header: PingsHeader) -> PingsHeader:
        """With the latest navigation, and with what the profile says of the sonar."""
        pings = [
            msgspec.structs.replace(ping, fix=self.navigation.latest(ping.time, ping.fix))
            for ping in header.pings
        ]
        stated = {name: getattr(self._sonar, name) for name in msgspec.to_builtins(self._sonar)}
        sonar = msgspec.structs.replace(header.sonar or self._sonar, **stated)
        return msgspec.structs.replace(header, pings=pings, sonar=sonar, request=0)
