"""Writing the mission log, so that neither a crash nor a power cut loses or repeats anything."""

import fcntl
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from echosight_runtime.daemon import database
from echosight_runtime.daemon.database import DamagedLogError, DiskFullError, StoreError
from echosight_runtime.daemon.folder import DAMAGED_PREFIX, SQLITE_SUFFIXES, beside, sync_folder
from echosight_runtime.daemon.mission_log import (
    STORED_CHIP,
    Mission,
    MissionLog,
    StoredChip,
    decoded_header,
)
from echosight_runtime.daemon.pixel_files import PixelFiles
from echosight_runtime.daemon.salvage import replace_if_damaged, replace_with_salvage
from echosight_runtime.daemon.sequence_file import SequenceFile
from echosight_runtime.daemon.submission import Ack, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.errors import InputError, describe

BATCH_CHIPS = 64
BATCH_BYTES = 2**23
CHECKPOINT_PAGES = 128  # every chip waits while a checkpoint runs, so each is kept short
RESULT_BYTES = 2048  # held back for each waiting chip, so that its result always fits the quota
_REUSED = "that id was already used for {}; use another, or start a mission"


class Job(NamedTuple):
    number: int
    attempts: int
    """Including this one."""
    id: str
    source: str
    mission: str
    submission: Submission | None
    error: str | None = None
    """Why there is no submission."""


Outcome = tuple[Job, list[Record]]


@dataclass
class Totals:
    current: Mission
    received: int = 0
    waiting: int = 0
    pings_held: int = 0
    sequence: int = 0
    used_bytes: int = 0


class Store(MissionLog):
    """Any method may raise `StoreError`, but for `accept`, which answers for each chip."""

    totals: Totals
    """For use within a transaction, which changes them."""
    committed: Totals
    """As the last commit left them, for threads that do not hold the lock."""

    def __init__(self, path: Path, quota_bytes: int, most_waiting: int) -> None:
        self.quota_bytes, self._most_waiting = quota_bytes, most_waiting
        path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        with ExitStack() as stack:
            owner = stack.enter_context(beside(path, ".lock").open("w"))
            try:
                fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"{path}: another daemon is using it") from error
            self._numbering = SequenceFile(beside(path, ".sequence"))
            existed = path.exists() and path.stat().st_size > 0
            damaged = existed and replace_if_damaged(path)
            super().__init__(path, database.open_to_write(path))
            self.totals, self.replacements = Totals(self.missions()[-1]), 0
            last_file = self._one(
                "SELECT CAST(file AS INTEGER) FROM extents ORDER BY chip DESC LIMIT 1"
            )
            self._files = PixelFiles(self._pixel_folder, quota_bytes, last_file or 0)
            stack.callback(self._files.close)
            self._begin()
            stored = self._one("SELECT coalesce(max(sequence), 0) FROM results")
            is_whole = not damaged and (existed or self._numbering.is_new)
            self.totals.sequence = self._numbering.resume(stored, is_whole)
            self.skipped = range(stored + 1, self.totals.sequence + 1)
            """The numbers that this start passed over, because their results may have been lost."""
            self.committed = copy(self.totals)
            sync_folder(path.parent)
            self._cleanup = stack.pop_all()

    def close(self) -> None:
        with self._lock, self._cleanup:
            super().close()
            self._numbering.close(self.totals.sequence)

    def owns(self, path: Path) -> bool:
        """Whether this is one of SQLite's files. To open and close one would drop its locks."""
        for suffix in SQLITE_SUFFIXES:
            with suppress(OSError):
                if path.samefile(beside(self.path, suffix)):
                    return True
        return False

    def damaged_logs(self) -> list[Path]:
        """The folders in which damaged logs have been set aside."""
        return sorted(self.path.parent.glob(f"{DAMAGED_PREFIX}*"))

    def replace_damaged(self) -> None:
        """Go on in a new file, which takes over whatever can be read."""
        with self._lock:
            try:
                replace_with_salvage(self.path, self.damage or "")
            except OSError as error:
                reason = f"cannot replace the damaged mission log: {describe(error)}"
                raise DiskFullError(reason) from error
            self._db.close()  # only now: SQLite writes nothing more to a file that has moved
            self._db, self.damage = database.open_to_write(self.path), None
            self._begin()
            self.replacements += 1
            self._all("INSERT OR REPLACE INTO missions VALUES (?, ?, ?, ?)", *self.totals.current)
            self.committed = copy(self.totals)

    def start_mission(self, name: str | None) -> Mission:
        """Asking again changes nothing: neither by the same name, nor with none and no inputs."""
        with self.transaction(synced=True):
            mission, names = self.totals.current, {each.name for each in self.missions()}
            query = (
                "SELECT 1 FROM ping_requests WHERE mission = ? "
                "UNION ALL SELECT 1 FROM chips WHERE mission = ? LIMIT 1"
            )
            is_empty = not self._all(query, mission.name, mission.name)
            if name == mission.name or (name is None and is_empty):
                return mission
            if name in names:
                raise InputError(f"there has already been a mission {name!r}; choose another name")
            number = self._one("SELECT max(number) FROM missions") + 1
            name = name or next(str(free) for free in count(number) if str(free) not in names)
            mission = Mission(number, name, time.time(), self.totals.sequence)
            self._all("INSERT INTO missions VALUES (?, ?, ?, ?)", *mission)
            self.totals.current = mission
        return mission

    def accept(self, submissions: Sequence[Submission]) -> list[Ack]:
        """Store a group in one synced commit. Whatever comes back `stored` is on the disk."""
        try:
            with self.transaction(synced=True):
                return list(map(self._accept, submissions))
        except StoreError as error:
            self.after_failure(error, sum(len(each.pixels) for each in submissions))
            return [Ack(error.status, each.id, str(error), 1.0) for each in submissions]

    def after_failure(self, error: StoreError, size: int) -> None:
        """On a full disk, the log makes room as it does at its quota."""
        if isinstance(error, DiskFullError):
            with suppress(StoreError), self.transaction(synced=False):
                self._evict_to(self.totals.used_bytes - 4 * size)

    def obstacle(self, identity: str | None, size: int) -> Ack | None:
        """In a transaction: make room for so many bytes, or say why the sender must wait."""
        # A fraction of the work in hand: refusing the same chips often would itself be a load.
        pause_s = round(min(max(3e-4 * self.totals.waiting, 0.02), 1.0), 3)
        if self.totals.waiting >= self._most_waiting:
            return Ack("busy", identity, "the queue is full", pause_s)
        if self._evict_to(self.quota_bytes - size - (self.totals.waiting + 1) * RESULT_BYTES):
            return None
        if self.totals.waiting:
            return Ack("busy", identity, "waiting chips fill the quota", pause_s)
        return Ack("full", identity, "results alone fill the quota", 5.0)

    def insert(self, submission: Submission, mission: str) -> None:
        """In a transaction: add a chip to the queue."""
        header = msgspec.json.encode(msgspec.structs.replace(submission.header, request=0))
        self.totals.received += 1
        self.totals.waiting += 1
        number = self.totals.received
        self._all(
            "INSERT INTO chips VALUES (?, ?, ?, ?, ?, ?, 0, 0, ?, ?)",
            *(number, submission.id, submission.source, header, submission.checksum, time.time()),
            *(mission, submission.description),
        )
        if self._holds_pixels:
            self._all("INSERT INTO pixels VALUES (?, ?)", number, submission.pixels)
        else:
            extent = self._files.append(submission.pixels)
            self._all("INSERT INTO extents VALUES (?, ?, ?, ?)", number, *extent)
        self.totals.used_bytes += len(submission.pixels) + len(header)

    def unused_id(self, identity: str, mission: str) -> str:
        """For an id that the daemon makes up, which a sender may happen to have taken."""
        while self._all("SELECT 1 FROM chips WHERE id = ? AND mission = ?", identity, mission):
            identity += "+"
        return identity

    def claim(self, after: int = 0) -> list[Job]:
        """The oldest waiting chips beyond a number. One that was in hand at a crash comes alone."""
        query = (
            f"SELECT attempts, {STORED_CHIP} WHERE NOT finished AND number > ? "
            "ORDER BY number LIMIT ?"
        )
        with self.transaction(synced=False):  # a crash keeps this; only a power cut would not
            jobs: list[Job] = []
            size = 0
            for attempts, *row in self._all(query, after, BATCH_CHIPS):
                chip = StoredChip(*row)
                if jobs and (attempts or jobs[0].attempts > 1 or size + chip.size > BATCH_BYTES):
                    break
                jobs.append(self._job(chip, attempts + 1))
                size += max(chip.size, 0)
            self._db.executemany(
                "UPDATE chips SET attempts = attempts + 1 WHERE number = ?",
                [[job.number] for job in jobs],
            )
            return jobs

    def finish(self, outcomes: Sequence[Outcome]) -> list[Record]:
        """Store the results and mark their chips finished, in one synced commit."""
        with self.transaction(synced=True):
            self.totals.waiting -= self._db.executemany(
                "UPDATE chips SET finished = 1 WHERE number = ? AND NOT finished",
                [[job.number] for job, _ in outcomes],
            ).rowcount
            return [
                self._add_result(job.number, job.mission, record)
                for job, records in outcomes
                for record in records
            ]

    def add_failure(self, record: Record, mission: str | None = None) -> Record:
        """A result for something that never became a chip, such as an unreadable file."""
        query = (
            "INSERT INTO chips (number, id, source, received, finished, mission) "
            "VALUES (?, ?, ?, ?, 1, ?)"
        )
        with self.transaction(synced=True):
            self.totals.received += 1
            mission = mission or self.totals.current.name
            self._all(query, self.totals.received, record.id, record.source, time.time(), mission)
            return self._add_result(self.totals.received, mission, record)

    def set_notes(self, notes: dict[str, Any], synced: bool = True) -> None:
        """A note is text, bytes or a number, and outlives missions. None removes one."""
        with self.transaction(synced):
            for name, value in notes.items():
                if value is None:
                    self._all("DELETE FROM notes WHERE name = ?", name)
                else:
                    self._all("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, value)

    def execute(self, query: str, *values: Any) -> list[Any]:
        """For the modules that keep a table of their own in the log."""
        return self._all(query, *values)

    @contextmanager
    def transaction(self, synced: bool) -> Iterator[None]:
        """All or nothing. One inside another is a part of it."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            if self.damage:
                raise DamagedLogError("the mission log is damaged, and is being replaced")
            try:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._db.execute("BEGIN IMMEDIATE")
                yield
                self._measure()
                self._files.sync()  # first, so that no row ever names pixels that were lost
                self._db.execute("COMMIT")
            except BaseException as error:
                self.totals = copy(self.committed)
                failure = self._explained(error) if isinstance(error, sqlite3.Error) else error
                with suppress(sqlite3.Error):
                    self._db.rollback()
                    if isinstance(failure, DiskFullError):  # the write-ahead file starts again
                        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
                if failure is error:
                    raise
                raise failure from error
            if self.totals.sequence > self.committed.sequence:
                self._numbering.note_used(self.totals.sequence)
            self.committed = copy(self.totals)

    def count_pings(self) -> None:
        self.totals.pings_held = self._one("SELECT coalesce(sum(count), 0) FROM pings")

    def _begin(self) -> None:
        # Some builds zero freed pages by default, which would write each evicted chip again.
        self._db.executescript("PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 67108864")
        self._all(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        self._page_bytes: int = self._one("PRAGMA page_size")
        self.totals.waiting = self._one("SELECT count(*) FROM chips WHERE NOT finished")
        self.totals.received = max(
            self.totals.received, self._one("SELECT max(number) FROM chips") or 0
        )
        self._inherited = self.totals.received
        # SQLite's file never shrinks, so one that pixels have made large goes on holding them.
        is_large = self._one("PRAGMA page_count") * self._page_bytes > self.quota_bytes / 8
        has_rows, has_files = (
            self._all(f"SELECT 1 FROM {table} LIMIT 1") for table in ("pixels", "extents")
        )
        self._holds_pixels = bool(is_large and has_rows and not has_files)
        self.count_pings()
        self._measure()

    def _measure(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        self.totals.used_bytes = pages * self._page_bytes + self._files.used_bytes
        return self.totals.used_bytes

    def _accept(self, submission: Submission) -> Ack:
        identity, mission = submission.id, self.totals.current.name
        query = (
            "SELECT checksum, description, CAST(header AS BLOB) FROM chips "
            "WHERE id = ? AND mission = ?"
        )
        earlier = self._all(query, identity, mission)
        for its_checksum, its_description, its_header in earlier:
            stored = submission.header
            with suppress(InputError):
                stored = decoded_header(its_header)
            if its_checksum != submission.checksum:
                difference = "different pixels"
            elif its_description not in (None, submission.description):
                difference = "the same pixels, described differently"
            elif stored.example and not submission.header.example:
                continue  # its result was no contact, and this one must be
            else:
                late = (
                    _REUSED.format("another time or navigation")
                    if submission.is_placed_unlike(stored)
                    else None
                )
                return Ack("duplicate", identity, late, mission=mission)
            return Ack("refused", identity, _REUSED.format(difference))
        if obstacle := self.obstacle(identity, len(submission.pixels)):
            return obstacle
        if earlier:  # the example gives up its id
            query = "UPDATE chips SET id = ? WHERE id = ? AND mission = ?"
            self._all(query, self.unused_id(f"{identity} (example)", mission), identity, mission)
        self.insert(submission, mission)
        return Ack("stored", identity, mission=mission)

    def _job(self, chip: StoredChip, attempts: int) -> Job:
        error: str | None = "its pixels were lost when the mission log was damaged"
        try:
            # What this process wrote a moment ago needs no second checksum.
            submission = self._loaded(chip, verify=chip.number <= self._inherited)
        except InputError as problem:
            submission, error = None, str(problem)
        names = str(chip.id), str(chip.source), str(chip.mission)
        return Job(chip.number, attempts, *names, submission, None if submission else error)

    def _evict_to(self, used_bytes: int) -> bool:
        """Drop the pixels of the oldest finished chips until no more than this is used."""
        query = "SELECT CAST(file AS INTEGER) FROM extents WHERE chip >= ? ORDER BY chip LIMIT 1"
        while (excess := self.totals.used_bytes - used_bytes) > 0:
            needed = self._one("SELECT min(number) FROM chips WHERE NOT finished")
            needed = needed or self.totals.received + 1
            evicted = self._evict_rows(needed, excess)
            if not (evicted or self._files.evict_oldest(self._one(query, needed))):
                return self._measure() <= used_bytes
            self._measure()
        return True

    def _evict_rows(self, first_needed: int, excess: int) -> bool:
        query = "SELECT chip, length(content) FROM pixels WHERE chip < ? ORDER BY chip LIMIT ?"
        if oldest := self._all(query, first_needed, BATCH_CHIPS):
            # A little more than is needed, so that the next chips need none of this.
            excess += min(self.quota_bytes // 100, BATCH_BYTES // 2)
            freed = accumulate(size for _, size in oldest)
            enough = (chip for (chip, _), size in zip(oldest, freed, strict=True) if size >= excess)
            self._all("DELETE FROM pixels WHERE chip <= ?", next(enough, oldest[-1][0]))
        return bool(oldest)

    def _add_result(self, chip: int, mission: str, record: Record) -> Record:
        self.totals.sequence += 1
        try:
            self._numbering.reserve(self.totals.sequence)
        except OSError as error:
            raise DiskFullError(f"cannot write beside the mission log: {describe(error)}") from None
        record = msgspec.structs.replace(record, sequence=self.totals.sequence, mission=mission)
        self._all("INSERT INTO results VALUES (?, ?, ?)", self.totals.sequence, chip, record.json())
        return record
