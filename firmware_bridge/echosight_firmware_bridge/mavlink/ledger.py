"""Which contacts have yet to be acknowledged, kept in the mission log across restarts."""

import logging
import zlib
from itertools import islice

import numpy as np

from echosight_runtime.daemon.store import Store

NOTE = "contacts that topside lacks"
BOOKMARK = "last contact sent by MAVLink"
"""All that release 0.1.0 kept. What it had sent is not sent again."""
log = logging.getLogger("echosight.mavlink")


class Ledger:
    """Reading and saving may raise `StoreError`."""

    def __init__(self, store: Store) -> None:
        self._store, self._changed = store, False
        self.last: int = 0
        """Every result up to this number is either in `open`, or needs nothing more."""
        self.open: dict[int, bool] = {}
        """By rising sequence number, whether the contact has gone out at least once."""
        if (note := store.note(NOTE)) is None:
            self.last = store.note(BOOKMARK) or 0
            return
        try:
            *entries, self.last = np.frombuffer(zlib.decompress(note), "<i8").cumsum().tolist()
            self.open = {entry // 2: bool(entry % 2) for entry in entries}
        except (zlib.error, TypeError, ValueError):
            log.warning("the list of unacknowledged contacts is damaged, so all are sent again")

    def enter(self, sequence: int, is_open: bool) -> None:
        self.last, self._changed = sequence, True
        if is_open:
            self.open[sequence] = False

    def mark_sent(self, sequence: int) -> None:
        self._changed |= not self.open[sequence]
        self.open[sequence] = True

    def close(self, sequence: int) -> None:
        self._changed |= self.open.pop(sequence, None) is not None

    def oldest_sent(self, count: int) -> list[int]:
        return list(islice((sequence for sequence, sent in self.open.items() if sent), count))

    def save(self) -> None:
        """Unsynced: a change that a power cut undoes costs only a repeat, which topside drops."""
        if self._changed:
            entries = [2 * sequence + sent for sequence, sent in self.open.items()]
            steps = np.diff([*entries, self.last], prepend=0).astype("<i8")
            self._store.set_notes({NOTE: zlib.compress(steps.tobytes(), 1)}, synced=False)
            self._changed = False
