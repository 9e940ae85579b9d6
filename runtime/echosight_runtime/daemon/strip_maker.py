"""Turning stored pings into strips, which then wait their turn like any other."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from threading import Event
from typing import NamedTuple

import msgspec

from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.ping_store import Bookmark, PingStore, StoredBatch, Stream
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.daemon.worker import MAX_ATTEMPTS
from echosight_runtime.data.records import Record, failure_record
from echosight_runtime.errors import EchoSightError, InputError, describe
from echosight_runtime.sonar.lines import LONGEST_PAUSE_S, Restart
from echosight_runtime.sonar.pings import Sonar
from echosight_runtime.sonar.strips import Checkpoint, Strip, StripBuilder

MAX_OPEN_LINES = 32
STRIP_BYTES = 2**22  # a usual one
MAX_HELD_BYTES = 2**28  # a sonar that is not moving makes no strips, so its line must be ended
log = logging.getLogger("echosight.daemon")


class _Held(NamedTuple):
    """A stored batch that a line may need again."""

    number: int
    first_ping: int
    size: int


@dataclass
class _Line:
    """A stream, from its bookmark to the next time that it is ended."""

    bookmark: Bookmark
    next_ping: int
    sonar: Sonar | None = None
    builder: StripBuilder | None = None
    held: deque[_Held] = field(default_factory=deque)
    heard: float = 0.0


class _StoppingError(StoreError):
    """The daemon stops before there is room. The strips are made again at the next start."""


class StripMaker:
    """Strips and their bookmark share a commit, so after a crash none is lost or made twice."""

    def __init__(
        self,
        store: Store,
        pings: PingStore,
        idle_s: float,
        when_stored: Callable[[], None],
        fail: Callable[[Record, str], None],
    ) -> None:
        self._store, self._pings, self._idle_s = store, pings, idle_s
        self._when_stored, self._fail = when_stored, fail
        self._lines: dict[Stream, _Line] = {}
        self.arrived = Event()

    def run(self, stopping: Event) -> None:
        self._stopping, counted, read_from = stopping, False, None
        while not stopping.is_set():
            self.arrived.clear()
            try:
                if not counted:
                    self._count_attempts()
                if read_from != self._store.replacements:
                    self._lines, self._pings.read_up_to = {}, 0
                counted, read_from = True, self._store.replacements
                self._catch_up()
            except StoreError as error:
                self._store.after_failure(error, STRIP_BYTES)
                read_from = None  # the builders are ahead of the log, so they start again from it
            self.arrived.wait(min(0.25, self._idle_s))

    def _count_attempts(self) -> None:
        for stream in self._pings.streams():
            bookmark = self._pings.bookmark(stream)
            self._pings.move_bookmark(stream, _with_attempts(bookmark, bookmark.attempts + 1))

    def _catch_up(self) -> None:
        mission, now = self._store.committed.current.name, time.monotonic()
        for stored in self._pings.unread():
            if self._stopping.is_set():
                return
            self._take(stored)
        for stream, line in list(self._lines.items()):
            idle_s = now - max(line.heard, self._pings.refused_at)
            if stream.mission != mission or idle_s > self._idle_s:
                self._end(stream)
            elif line.bookmark.attempts:
                line.bookmark = _with_attempts(line.bookmark, 0)
                self._pings.move_bookmark(stream, line.bookmark)

    def _take(self, stored: StoredBatch) -> None:
        stream = stored.stream
        try:
            batch = stored.batch()
        except InputError as error:
            self._end(stream)
            return self._abandon(stream, self._line(stored), error)
        if stream in self._lines and self._lines[stream].sonar != batch.header.sonar:
            self._end(stream)
        line = self._line(stored)
        with self._guarded(stream, line):
            if line.bookmark.attempts > MAX_ATTEMPTS:
                raise InputError("set aside: the daemon kept dying on these pings")
            line.sonar, checkpoint = batch.header.sonar, line.bookmark.checkpoint
            line.builder = line.builder or StripBuilder(line.sonar or Sonar(), checkpoint)
            due = batch.pings()[max(checkpoint.ping - line.held[-1].first_ping, 0) :]
            if strips := [strip for ping in due for strip in line.builder.add(ping)]:
                self._store_midway(stream, line, strips)
        held_bytes = sum(held.size for held in line.held)
        if batch.header.end or held_bytes > min(MAX_HELD_BYTES, self._store.quota_bytes / 4):
            self._end(stream)
        if len(self._lines) > MAX_OPEN_LINES:
            self._end(min(self._lines, key=lambda each: self._lines[each].heard))
        return None

    def _line(self, stored: StoredBatch) -> _Line:
        """The line of this batch, which then holds it."""
        if stored.stream not in self._lines:
            bookmark = self._pings.bookmark(stored.stream)
            self._lines[stored.stream] = _Line(bookmark, bookmark.checkpoint.ping - bookmark.skip)
        line = self._lines[stored.stream]
        line.held.append(_Held(stored.number, line.next_ping, len(stored.content)))
        line.next_ping, line.heard = line.next_ping + stored.pings, time.monotonic()
        return line

    def _store_midway(self, stream: Stream, line: _Line, strips: list[Strip]) -> None:
        checkpoint = strips[-1].checkpoint
        while len(line.held) > 1 and line.held[1].first_ping <= checkpoint.ping:
            line.held.popleft()
        oldest = line.held[0]
        line.bookmark = Bookmark(checkpoint, checkpoint.ping - oldest.first_ping)
        self._commit(stream, strips, line.bookmark, oldest.number)

    def _end(self, stream: Stream) -> None:
        if line := self._lines.get(stream):
            with self._guarded(stream, line):
                strips = line.builder.finish() if line.builder else []
                checkpoint = line.bookmark.checkpoint
                if line.next_ping > checkpoint.ping and not (strips or checkpoint.number):
                    raise InputError(
                        "they cover too little ground; either the sonar was not moving, or their "
                        f"times, which are in seconds, are over {LONGEST_PAUSE_S:g} apart"
                    )
                self._close(stream, line, strips)

    def _close(self, stream: Stream, line: _Line, strips: list[Strip]) -> None:
        number = strips[-1].line if strips else line.bookmark.checkpoint.restart.line
        # A line that had no pings, or too few to show anything, needs no number of its own.
        following = number + bool(strips or line.bookmark.checkpoint.number)
        bookmark = Bookmark(Checkpoint(Restart(line=following)))
        self._commit(stream, strips, bookmark, line.held[-1].number + 1)
        del self._lines[stream]

    def _commit(self, stream: Stream, strips: list[Strip], bookmark: Bookmark, oldest: int) -> None:
        store, size = self._store, sum(strip.chip.image.nbytes for strip in strips)
        while True:
            with store.transaction(synced=False):  # if this is lost, the pings are still there
                obstacle = store.obstacle(None, size) if strips else None
                # The pings that they replace count toward the quota, so `full` is no bar.
                if not (obstacle and obstacle.status == "busy"):
                    self._insert(stream, strips)
                    self._pings.move_bookmark(stream, bookmark, oldest)
                    break
            if self._stopping.wait(obstacle.retry_after_s):
                raise _StoppingError
        self._when_stored()

    def _insert(self, stream: Stream, strips: list[Strip]) -> None:
        for strip in strips:
            name = f"{stream.name}/{strip.line}/{strip.number}"
            identity = self._store.unused_id(name, stream.mission)
            chip = replace(strip.chip, id=identity, source=stream.name)
            self._store.insert(Submission.of(chip, detect=True), stream.mission)

    @contextmanager
    def _guarded(self, stream: Stream, line: _Line) -> Iterator[None]:
        """Whatever pings raise becomes their error, and the stream goes on in a new line."""
        try:
            yield
        except StoreError:
            raise
        except Exception as error:
            if not isinstance(error, EchoSightError):
                log.exception("making strips failed")
            self._abandon(stream, line, error)

    def _abandon(self, stream: Stream, line: _Line, error: Exception) -> None:
        identity = self._store.unused_id(f"{stream.name}/{line.held[-1].number}", stream.mission)
        reason = (
            f"{line.next_ping - line.held[0].first_ping} pings gave no strip: {describe(error)}"
        )
        self._fail(failure_record(identity, stream.name, reason), stream.mission)
        self._close(stream, line, [])


def _with_attempts(bookmark: Bookmark, attempts: int) -> Bookmark:
    return msgspec.structs.replace(bookmark, attempts=attempts)
