"""Writing the mission log, so that neither a crash nor a power cut loses or repeats anything."""

import fcntl
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.daemon.mission_log import STORED, MissionLog
from echosight_runtime.daemon.spool import Spool
from echosight_runtime.daemon.submission import Ack, Submission
from echosight_runtime.errors import EchoSightError, InputError
from echosight_runtime.records import Record, failure_record

BATCH_CHIPS = 64
BATCH_BYTES = 2**23
LOST = "its stored pixels were deleted or damaged; send it again under a new id"
RESULT_BYTES = 2048  # held back for each waiting chip, so that its result always fits the quota


class DiskFullError(EchoSightError):
    """A write failed, and was undone."""


@dataclass(frozen=True)
class Job:
    number: int
    attempts: int
    """Including this one."""
    submission: Submission


Outcome = tuple[Job, list[Record]]


class Store(MissionLog):
    def __init__(self, path: Path, quota_bytes: int, most_waiting: int) -> None:
        path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        self._owner = path.with_name(path.name + ".lock").open("w")
        try:
            fcntl.flock(self._owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._owner.close()
            raise InputError(f"{path}: another daemon is using it") from error
        super().__init__(path, writable=True)
        self._db.execute("PRAGMA journal_size_limit = 8388608")
        last = self._one("SELECT segment FROM chips WHERE size ORDER BY number DESC LIMIT 1")
        self._spool = Spool(self._pixels, quota_bytes, last or 0)
        self._quota_bytes, self._most_waiting = quota_bytes, most_waiting
        self._page_bytes: int = self._one("PRAGMA page_size")
        self.waiting: int = self._one("SELECT count(*) FROM chips WHERE NOT finished")
        self.received: int = self._one("SELECT coalesce(max(number), 0) FROM chips")
        self.sequence: int = self._one("SELECT coalesce(max(sequence), 0) FROM results")

    def close(self) -> None:
        super().close()
        self._spool.close()
        self._owner.close()

    @property
    def used_bytes(self) -> int:
        return self._log_bytes + self._spool.used_bytes

    @property
    def _log_bytes(self) -> int:
        return self._one("PRAGMA page_count") * self._page_bytes

    @property
    def _pause_s(self) -> float:
        """A fraction of the work in hand: refusing the same chips often would itself be a load."""
        return round(min(max(3e-4 * self.waiting, 0.02), 1.0), 3)

    def accept(self, submissions: Sequence[Submission]) -> list[Ack]:
        """Store a group in one synced commit. Whatever comes back `stored` is on the disk."""
        checksums = [zlib.crc32(each.pixels) for each in submissions]
        try:
            with self._lock, self._spool.group(), self._transaction(synced=True):
                room = self._quota_bytes - self._log_bytes
                pairs = zip(submissions, checksums, strict=True)
                acks = [self._insert(*pair, room) for pair in pairs]
                self._spool.sync()  # before the commit that points to them
                return acks
        except DiskFullError as error:
            size = sum(len(each.pixels) for each in submissions)
            with self._lock, suppress(OSError):  # old pixels make way, so that the log can go on
                self._evict_to(self._spool.used_bytes - 4 * size)
            return [Ack("full", each.id, str(error), retry_after_s=1.0) for each in submissions]

    def claim(self, after: int = 0) -> list[Job]:
        """The oldest waiting chips beyond a number. One that was in hand at a crash comes alone."""
        query = (
            f"SELECT number, attempts, id, {STORED} FROM chips "
            "WHERE NOT finished AND number > ? ORDER BY number LIMIT ?"
        )
        with self._transaction(synced=False):  # a crash keeps this; only a power cut would not
            jobs: list[Job] = []
            size = 0
            for number, attempts, identity, *stored in self._all(query, after, BATCH_CHIPS):
                size += stored[-1]
                if jobs and (attempts or jobs[0].attempts > 1 or size > BATCH_BYTES):
                    break
                if submission := self._restored(*stored):
                    jobs.append(Job(number, attempts + 1, submission))
                else:
                    self._settle({number: [failure_record(identity, stored[0], LOST)]})
            self._update("attempts = attempts + 1", [job.number for job in jobs])
            return jobs

    def finish(self, outcomes: Sequence[Outcome]) -> list[Record]:
        """Store the results and mark their chips finished, in one synced commit."""
        with self._transaction(synced=True):
            return self._settle({job.number: records for job, records in outcomes})

    def add_failure(self, record: Record) -> Record:
        """A result for something that never became a chip, such as an unreadable file."""
        with self._transaction(synced=True):
            query = "INSERT INTO chips (id, source, received) VALUES (?, ?, ?)"
            self._db.execute(query, [record.id, record.source, time.time()])
            self.received, self.waiting = self.received + 1, self.waiting + 1
            return self._settle({self.received: [record]})[0]

    def set_notes(self, notes: dict[str, Any], synced: bool = True) -> None:
        """A value of None removes its note."""
        with self._transaction(synced):
            self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", notes.items())
            self._db.execute("DELETE FROM notes WHERE value IS NULL")

    def _insert(self, submission: Submission, checksum: int, room: int) -> Ack:
        identity, size = submission.id, len(submission.pixels)
        if known := self._all("SELECT checksum FROM chips WHERE id = ?", identity):
            if known[0][0] == checksum:
                return Ack("duplicate", identity)
            return Ack("refused", identity, "that id was already used for different pixels")
        if self.waiting >= self._most_waiting:
            return Ack("busy", identity, "the queue is full", retry_after_s=self._pause_s)
        if not self._evict_to(room - size - (self.waiting + 1) * RESULT_BYTES):
            if self.waiting:
                return Ack(
                    "busy", identity, "waiting chips fill the quota", retry_after_s=self._pause_s
                )
            return Ack("full", identity, "results alone fill the quota", retry_after_s=5.0)
        header = msgspec.json.encode(msgspec.structs.replace(submission.header, request=0))
        self.received, self.waiting = self.received + 1, self.waiting + 1
        stored = [submission.source, header, checksum, *self._spool.append(submission.pixels), size]
        query = "INSERT INTO chips VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)"
        self._db.execute(query, [self.received, identity, *stored, time.time()])
        return Ack("stored", identity)

    def _evict_to(self, pixel_bytes: int) -> bool:
        """Drop the pixels of the oldest finished chips until no more than this are kept."""
        query = "SELECT segment FROM chips WHERE NOT finished ORDER BY number LIMIT 1"
        while self._spool.used_bytes > pixel_bytes:
            if not self._spool.evict(needed=self._one(query)):
                return False
        return True

    def _settle(self, results: dict[int, list[Record]]) -> list[Record]:
        """Mark chips finished, and give their records the next sequence numbers."""
        self._update("finished = 1", list(results))
        self.waiting -= len(results)
        rows = []
        for chip, records in results.items():
            for record in records:
                self.sequence += 1
                rows.append((chip, msgspec.structs.replace(record, sequence=self.sequence)))
        self._db.execute(
            "INSERT INTO results SELECT json_extract(value, '$[1].sequence'), "
            "json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)",
            [msgspec.json.encode(rows).decode()],
        )
        return [record for _, record in rows]

    def _update(self, change: str, chips: list[int]) -> None:
        """One statement for all: Python hands its lock to another thread at every row."""
        query = f"UPDATE chips SET {change} WHERE number IN (SELECT value FROM json_each(?))"
        self._db.execute(query, [str(chips)])

    @contextmanager
    def _transaction(self, synced: bool) -> Iterator[None]:
        with self._lock:
            counts = self.waiting, self.received, self.sequence
            try:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._db.execute("COMMIT")
            except BaseException as error:
                self.waiting, self.received, self.sequence = counts
                with suppress(sqlite3.Error):
                    self._db.rollback()
                    self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                if isinstance(error, sqlite3.OperationalError | OSError):
                    raise DiskFullError(f"cannot write the mission log: {error}") from error
                raise
