"""What topside has received, and what it owes each daemon in return."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from echosight_firmware_bridge.contact import Contact
from echosight_firmware_bridge.mavlink.codec import Component
from echosight_firmware_bridge.mavlink.payloads import (
    MAX_ACKNOWLEDGED,
    MAX_CODES,
    Acknowledgement,
    ClassName,
    Receipt,
)
from echosight_firmware_bridge.topside.arrival import Arrival, harmless, identity
from echosight_firmware_bridge.topside.contact_file import ContactFile
from echosight_runtime.errors import InputError, describe

NAME_PATIENCE_S = 10.0
TIMES_ACKNOWLEDGED = 3
"""A repeat costs 6 bytes in a receipt that goes anyway; a lost one costs a whole contact."""
log = logging.getLogger("echosight.topside")


class _Held(NamedTuple):
    sender: Component
    contact: Contact
    since: float


@dataclass
class _Daemon:
    names: dict[int, str] = field(default_factory=dict)
    wanted: set[int] = field(default_factory=set)
    owed: Counter[Acknowledgement] = field(default_factory=Counter)
    """How many more times each is to be sent."""


class Inbox:
    """A contact is acknowledged only when it is on the disk, with its name."""

    def __init__(self, file: ContactFile, show: Callable[[Arrival], None]) -> None:
        self._file, self._show = file, show
        self._daemons: defaultdict[Component, _Daemon] = defaultdict(_Daemon)
        self._held: dict[str, _Held] = {}
        self._nameless: dict[str, _Held] = {}
        """Those that were stored and shown without their names."""
        self._store_at, self._trouble = -math.inf, ""
        self.has_news = False
        """Whether a receipt would say anything that none has said."""

    def take_contact(self, sender: Component, contact: Contact, now: float) -> None:
        key, daemon = identity(sender.system, contact), self._daemons[sender]
        lacks_name = Arrival.of(sender.system, contact, None).lacks_name
        if key in self._file and not (lacks_name and self._file.lacks_name(key)):
            self._acknowledge(sender, contact)
            return
        self._held.setdefault(key, _Held(sender, contact, now))
        if lacks_name and contact.nearest_code not in daemon.names:
            daemon.wanted.add(contact.nearest_code)
            self.has_news = True

    def take_name(self, sender: Component, name: ClassName) -> None:
        daemon = self._daemons[sender]
        daemon.names[name.code] = name.name
        daemon.wanted.discard(name.code)
        if late := [k for k, held in self._nameless.items() if not self._arrival(held).lacks_name]:
            log.info("class %#06x is %s", name.code, harmless(name.name))
            self._held |= {key: self._nameless.pop(key) for key in late}

    def store(self, now: float, closing: bool = False) -> None:
        """Store and show the contacts that have their names, or have waited long enough."""
        if now < self._store_at and not closing:
            return
        due = {
            key: self._arrival(held)
            for key, held in self._held.items()
            if closing or now - held.since > NAME_PATIENCE_S or not self._arrival(held).lacks_name
        }
        new = [arrival for key, arrival in due.items() if key not in self._file]
        changes = [a for key, a in due.items() if key not in self._file or not a.lacks_name]
        if changes and not self._write(changes, now):
            return
        for key, arrival in due.items():
            held = self._held.pop(key)
            if arrival.lacks_name:
                self._nameless[key] = held
            else:
                self._acknowledge(held.sender, held.contact)
        for arrival in new:
            self._show(arrival)

    def receipts(self) -> Iterator[tuple[Component, Receipt]]:
        self.has_news = False
        for sender, daemon in self._daemons.items():
            wanted = tuple(islice(daemon.wanted, MAX_CODES))
            fresh = sum(times == TIMES_ACKNOWLEDGED for times in daemon.owed.values())
            room = MAX_ACKNOWLEDGED * max(1, math.ceil(fresh / MAX_ACKNOWLEDGED))
            chosen = tuple(each for each, _ in daemon.owed.most_common(room))
            daemon.owed -= Counter(daemon.owed.keys())
            for start in range(0, len(chosen) or bool(wanted), MAX_ACKNOWLEDGED):
                yield sender, Receipt(wanted, chosen[start : start + MAX_ACKNOWLEDGED])

    def _arrival(self, held: _Held) -> Arrival:
        name = self._daemons[held.sender].names.get(held.contact.nearest_code)
        return Arrival.of(held.sender.system, held.contact, name)

    def _acknowledge(self, sender: Component, contact: Contact) -> None:
        self._daemons[sender].owed[Acknowledgement.of(contact)] = TIMES_ACKNOWLEDGED
        self.has_news = True

    def _write(self, arrivals: list[Arrival], now: float) -> bool:
        began = time.monotonic()
        try:
            self._file.add(arrivals)
        except (OSError, InputError) as error:
            if describe(error) != self._trouble:
                path = "" if isinstance(error, InputError) else f"{self._file.path}: "
                log.warning("%s%s; contacts wait on the vehicle", path, describe(error))
            self._store_at, self._trouble = now + 1, describe(error)
            return False
        # A long file is written less often, so that writing never crowds out listening.
        self._store_at, self._trouble = now + min(4 * (time.monotonic() - began), 2), ""
        return True
