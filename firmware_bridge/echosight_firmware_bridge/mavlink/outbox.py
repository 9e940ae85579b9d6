"""Which contact to send next."""

import heapq
import logging
from bisect import bisect_left, insort
from collections import defaultdict
from typing import NamedTuple

from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.mavlink.ledger import Ledger
from echosight_firmware_bridge.mavlink.payloads import Acknowledgement
from echosight_firmware_bridge.mavlink.settings import Mavlink
from echosight_runtime.daemon.store import Store
from echosight_runtime.data.records import Record

UNNAMED = "unknown"
MAX_OPEN = 100_000
FIRST_RETRY_S, RETRY_GROWTH, LONGEST_RETRY_S = 2.0, 1.5, 10.0
log = logging.getLogger("echosight.mavlink")


class _Rank(NamedTuple):
    """The greatest is the most important."""

    mission: int
    precedence: int
    is_named: bool
    score: float
    earliness: int

    @property
    def sequence(self) -> int:
        return -self.earliness


class Entry(NamedTuple):
    rank: _Rank
    contact: Contact
    retry_s: float = FIRST_RETRY_S


def score(record: Record) -> float:
    """The confidence in a name. For an unnamed object, the detector's, if a detector found it."""
    if not record.label and record.detection and record.detection.score is not None:
        return record.detection.score
    return record.confidence or 0.0


class Outbox:
    """Every contact goes out once. While topside listens, it goes again until acknowledged."""

    def __init__(self, settings: Mavlink, store: Store) -> None:
        self._settings, self._store, self.ledger = settings, store, Ledger(store)
        self.names: defaultdict[int, set[str]] = defaultdict(set)
        """By class code. They come from the results, so they outlast a change of gallery."""
        self._read = next(iter(self.ledger.open), self.ledger.last + 1) - 1
        self._entries: dict[int, Entry] = {}
        """By sequence number."""
        self._unsent: list[_Rank] = []
        self._overdue: list[_Rank] = []
        """Both are sorted."""
        self._retries: list[tuple[float, int]] = []
        """A heap of when each sequence number becomes overdue."""
        self._missions: dict[str | None, int] = {}

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    def read_log(self, topside_listens: bool) -> bool:
        """Take in a page of results. Returns whether there are more, which may matter more."""
        if len(self._entries) >= MAX_OPEN and (topside_listens or not self._make_room()):
            return False
        latest = self._store.committed.sequence
        if self._read >= latest:
            return False
        records = self._store.results(self._read)
        for record in records:
            self._admit(record)
        self._read = self._read if records else latest  # a replaced log leaves a gap
        if self._read >= latest and len(self._entries) < len(self.ledger.open):
            for lost in self.ledger.open.keys() - self._entries.keys():
                self.ledger.close(lost)
        return self._read < latest

    def next(self, now: float, topside_listens: bool, capacity: float) -> Entry | None:
        """The contact to send now, over a link that takes `capacity` of them in a second."""
        while self._retries and self._retries[0][0] <= now:
            if entry := self._entries.get(heapq.heappop(self._retries)[1]):
                insort(self._overdue, entry.rank)
        queues = [self._unsent, self._overdue] if topside_listens else [self._unsent]
        if not any(queues):
            return None
        if sum(map(len, queues)) <= capacity:  # none has to wait, so they keep their order
            rank = max((rank for queue in queues for rank in queue), key=lambda r: r.earliness)
        else:
            rank = max(queue[-1] for queue in queues if queue)
        return self._entries[rank.sequence]

    def sent(self, entry: Entry, now: float) -> None:
        sequence = entry.rank.sequence
        self._dequeue(entry.rank)
        heapq.heappush(self._retries, (now + entry.retry_s, sequence))
        longer_s = min(RETRY_GROWTH * entry.retry_s, LONGEST_RETRY_S)
        self._entries[sequence] = entry._replace(retry_s=longer_s)
        self.ledger.mark_sent(sequence)

    def acknowledge(self, acknowledgement: Acknowledgement) -> None:
        entry = self._entries.get(acknowledgement.sequence)
        if entry and Acknowledgement.of(entry.contact) == acknowledgement:
            self._close(acknowledgement.sequence)

    def _admit(self, record: Record) -> None:
        sequence, settings = record.sequence or 0, self._settings
        is_ignored = (record.label or UNNAMED) in settings.ignore
        contact = None if is_ignored or score(record) < settings.least_score else Contact.of(record)
        rank = self._rank(record)  # first, since it may fail
        if sequence > self.ledger.last:
            self.ledger.enter(sequence, contact is not None)
        if contact and sequence in self.ledger.open:
            self._entries[sequence] = Entry(rank, contact)
            insort(self._overdue if self.ledger.open[sequence] else self._unsent, rank)
            if record.nearest:
                self.names[contact.nearest_code].add(record.nearest)
        self._read = sequence

    def _rank(self, record: Record) -> _Rank:
        if record.mission not in self._missions:
            self._missions |= {each.name: each.number for each in self._store.missions()}
        name, first = record.label or UNNAMED, self._settings.first
        return _Rank(
            self._missions.setdefault(record.mission, 1),
            len(first) - first.index(name) if name in first else 0,
            bool(record.label),
            score(record),
            -(record.sequence or 0),
        )

    def _make_room(self) -> bool:
        """With no topside to acknowledge them, old contacts must not hold up the new."""
        if len(self._unsent) > MAX_OPEN // 2:
            return False
        forgotten = self.ledger.oldest_sent(MAX_OPEN // 10)
        for sequence in forgotten:
            self._close(sequence)
        facts = {"contacts": len(forgotten), "up_to_sequence": forgotten[-1]}
        log.warning("old contacts were sent once, and will not go again", extra={"facts": facts})
        return True

    def _close(self, sequence: int) -> None:
        if entry := self._entries.pop(sequence, None):
            self._dequeue(entry.rank)
        self.ledger.close(sequence)

    def _dequeue(self, rank: _Rank) -> None:
        for queue in (self._unsent, self._overdue):
            if (index := bisect_left(queue, rank)) < len(queue) and queue[index] == rank:
                del queue[index]
