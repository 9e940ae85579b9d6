"""Checking MAVLink 2 signatures.

pymavlink's own check notes a packet's time before it has verified the packet, so that one forgery
from the future shuts out the real sender. It also holds senders to this computer's clock, which a
vehicle without GPS cannot know.
"""

import hashlib
import hmac
import time
from enum import Enum
from pathlib import Path
from typing import Any

from echosight_runtime.errors import InputError

EPOCH_S = 1420070400  # 2015
TICKS_A_SECOND = 100_000
OLDEST_TICKS = 60 * TICKS_A_SECOND
_MAVLINK_2, _SIGNED = 0xFD, 1


class Refusal(Enum):
    UNSIGNED = "unsigned"
    WRONG_KEY = "signed with another key"
    OUT_OF_DATE = "signed with a time that has passed"


class Signatures:
    def __init__(self, key_file: Path) -> None:
        self.key = _read_key(key_file)
        self._streams: dict[tuple[int, int], dict[int, int]] = {}
        """For each system and component, the latest time on each of its links."""
        self._latest = 0

    def now(self) -> int:
        """The time to sign with. Peers set their own by it, so it is behind none of theirs."""
        return max(self._latest, int((time.time() - EPOCH_S) * TICKS_A_SECOND))

    def refusal(self, message: Any) -> Refusal | None:
        frame = bytes(message.get_msgbuf())
        if frame[0] != _MAVLINK_2 or not frame[2] & _SIGNED:
            return Refusal.UNSIGNED
        if not hmac.compare_digest(hashlib.sha256(self.key + frame[:-6]).digest()[:6], frame[-6:]):
            return Refusal.WRONG_KEY
        link, ticks = frame[-13], int.from_bytes(frame[-12:-6], "little")
        links = self._streams.setdefault((message.get_srcSystem(), message.get_srcComponent()), {})
        if ticks <= links.get(link, -1) or ticks < max(links.values(), default=0) - OLDEST_TICKS:
            return Refusal.OUT_OF_DATE
        links[link], self._latest = ticks, max(self._latest, ticks)
        return None


def _read_key(path: Path) -> bytes:
    try:
        if len(key := bytes.fromhex(path.read_text("utf-8-sig"))) == 32:
            return key
    except OSError as error:
        raise InputError(f"{path}: cannot read the signing key: {error.strerror}") from error
    except ValueError:
        pass
    raise InputError(f"{path}: expected a signing key of 64 hexadecimal digits")
