"""Writing the mission log, so that neither a crash nor a power cut loses or repeats anything."""

import fcntl
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.submission import Ack, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.errors import EchoSightError, InputError

BATCH_CHIPS = 64
BATCH_BYTES = 2**23
CHECKPOINT_PAGES = 128  # every chip waits while a checkpoint runs, so each is kept short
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
        _sync_folder(path.parent)
        # Some builds zero freed pages by default, which would write each evicted chip again.
        self._db.executescript("PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 67108864")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        self._quota_bytes, self._most_waiting = quota_bytes, most_waiting
        self._page_bytes: int = self._one("PRAGMA page_size")
        self.waiting: int = self._one("SELECT count(*) FROM chips WHERE NOT finished")
        self.received: int = self._one("SELECT coalesce(max(number), 0) FROM chips")
        self.sequence: int = self._one("SELECT coalesce(max(sequence), 0) FROM results")

    def close(self) -> None:
        super().close()
        self._owner.close()

    @property
    def used_bytes(self) -> int:
        with self._lock:
            return (
                self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
            ) * self._page_bytes

    @property
    def _pause_s(self) -> float:
        """A fraction of the work in hand: refusing the same chips often would itself be a load."""
        return round(min(max(3e-4 * self.waiting, 0.02), 1.0), 3)

    def accept(self, submissions: Sequence[Submission]) -> list[Ack]:
        """Store a group in one synced commit. Whatever comes back `stored` is on the disk."""
        checksums = [zlib.crc32(each.pixels) for each in submissions]
        try:
            with self._transaction(synced=True):
                return [self._insert(*pair) for pair in zip(submissions, checksums, strict=True)]
        except DiskFullError as error:
            # Evicted pages are used again, so the log can go on without growing.
            with suppress(DiskFullError), self._transaction(synced=False):
                self._evict_to(self.used_bytes - 4 * sum(len(each.pixels) for each in submissions))
            return [Ack("full", each.id, str(error), retry_after_s=1.0) for each in submissions]

    def claim(self, after: int = 0) -> list[Job]:
        """The oldest waiting chips beyond a number. One that was in hand at a crash comes alone."""
        query = (
            "SELECT number, attempts, id, length(content) FROM chips JOIN pixels ON chip = number "
            "WHERE NOT finished AND number > ? ORDER BY number LIMIT ?"
        )
        with self._transaction(synced=False):  # a crash keeps this; only a power cut would not
            jobs: list[Job] = []
            size = 0
            for number, attempts, identity, length in self._all(query, after, BATCH_CHIPS):
                if jobs and (attempts or jobs[0].attempts > 1 or size + length > BATCH_BYTES):
                    break
                submission = self.submission(identity)
                assert submission
                jobs.append(Job(number, attempts + 1, submission))
                size += length
            self._db.executemany(
                "UPDATE chips SET attempts = attempts + 1 WHERE number = ?",
                [[j.number] for j in jobs],
            )
            return jobs

    def finish(self, outcomes: Sequence[Outcome]) -> list[Record]:
        """Store the results and mark their chips finished, in one synced commit."""
        with self._transaction(synced=True):
            self._db.executemany(
                "UPDATE chips SET finished = 1 WHERE number = ?",
                [[job.number] for job, _ in outcomes],
            )
            self.waiting -= len(outcomes)
            return [
                self._add_result(job.number, record)
                for job, records in outcomes
                for record in records
            ]

    def add_failure(self, record: Record) -> Record:
        """A result for something that never became a chip, such as an unreadable file."""
        with self._transaction(synced=True):
            query = "INSERT INTO chips (id, source, received, finished) VALUES (?, ?, ?, 1)"
            self._db.execute(query, [record.id, record.source, time.time()])
            self.received += 1
            return self._add_result(self.received, record)

    def set_notes(self, notes: dict[str, Any], synced: bool = True) -> None:
        """A value of None removes its note."""
        with self._transaction(synced):
            self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", notes.items())
            self._db.execute("DELETE FROM notes WHERE value IS NULL")

    def _insert(self, submission: Submission, checksum: int) -> Ack:
        identity = submission.id
        if known := self._all("SELECT checksum FROM chips WHERE id = ?", identity):
            if known[0][0] == checksum:
                return Ack("duplicate", identity)
            return Ack("refused", identity, "that id was already used for different pixels")
        if self.waiting >= self._most_waiting:
            return Ack("busy", identity, "the queue is full", retry_after_s=self._pause_s)
        if not self._evict_to(
            self._quota_bytes - len(submission.pixels) - (self.waiting + 1) * RESULT_BYTES
        ):
            if self.waiting:
                return Ack(
                    "busy", identity, "waiting chips fill the quota", retry_after_s=self._pause_s
                )
            return Ack("full", identity, "results alone fill the quota", retry_after_s=5.0)
        header = msgspec.json.encode(msgspec.structs.replace(submission.header, request=0))
        self.received, self.waiting = self.received + 1, self.waiting + 1
        query = "INSERT INTO chips VALUES (?, ?, ?, ?, ?, ?, 0, 0)"
        self._db.execute(
            query, [self.received, identity, submission.source, header, checksum, time.time()]
        )
        self._db.execute("INSERT INTO pixels VALUES (?, ?)", [self.received, submission.pixels])
        return Ack("stored", identity)

    def _evict_to(self, used_bytes: int) -> bool:
        """Drop the pixels of the oldest finished chips until no more than this is used."""
        query = (
            "DELETE FROM pixels WHERE chip = (SELECT min(chip) FROM pixels) "
            "AND (SELECT finished FROM chips WHERE number = chip)"
        )
        while self.used_bytes > used_bytes:
            if not self._db.execute(query).rowcount:
                return False
        return True

    def _add_result(self, chip: int, record: Record) -> Record:
        self.sequence += 1
        record = msgspec.structs.replace(record, sequence=self.sequence)
        self._db.execute(
            "INSERT INTO results VALUES (?, ?, ?)", [self.sequence, chip, record.json()]
        )
        return record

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
                if isinstance(error, sqlite3.OperationalError):
                    raise DiskFullError(f"cannot write the mission log: {error}") from error
                raise


def _sync_folder(folder: Path) -> None:
    """Or a power cut could lose a new file's name, though not its contents."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
