"""What the daemon and topside say to each other, inside TUNNEL messages."""

import struct
from typing import NamedTuple

from echosight_firmware_bridge.contact import Contact

CONTACT, RECEIPT, NAME = 0xEC01, 0xEC02, 0xEC03  # types above 32767 are free for local use
VERSION = 1
MAX_CODES, MAX_ACKNOWLEDGED, MAX_NAME_BYTES = 9, 18, 125  # so that each fits in 128 bytes
_CODE, _ACKNOWLEDGEMENT, _NAME_HEAD = map(struct.Struct, ("<H", "<IH", "<BH"))


class Acknowledgement(NamedTuple):
    sequence: int
    checksum: int
    """The contact's own. A daemon with a new mission log uses the sequence numbers again."""

    @classmethod
    def of(cls, contact: Contact) -> "Acknowledgement":
        return cls(contact.sequence, int.from_bytes(contact.pack()[-2:], "little"))


class Receipt(NamedTuple):
    """From topside. An empty one says that it is listening."""

    wanted: tuple[int, ...] = ()
    """The class codes whose names it asks for."""
    acknowledged: tuple[Acknowledgement, ...] = ()

    def pack(self) -> bytes:
        codes = b"".join(map(_CODE.pack, self.wanted))
        contacts = b"".join(_ACKNOWLEDGEMENT.pack(*each) for each in self.acknowledged)
        return bytes([VERSION, len(self.wanted)]) + codes + contacts

    @classmethod
    def unpack(cls, packed: bytes) -> "Receipt | None":
        if len(packed) < 2 or packed[0] != VERSION:
            return None
        middle = 2 + _CODE.size * packed[1]
        if middle > len(packed) or (len(packed) - middle) % _ACKNOWLEDGEMENT.size:
            return None
        return cls(
            tuple(code for (code,) in _CODE.iter_unpack(packed[2:middle])),
            tuple(map(Acknowledgement._make, _ACKNOWLEDGEMENT.iter_unpack(packed[middle:]))),
        )


class ClassName(NamedTuple):
    """From the daemon, when it is asked."""

    code: int
    name: str

    def pack(self) -> bytes:
        text = self.name.encode()
        if len(text) > MAX_NAME_BYTES:
            text = (text[: MAX_NAME_BYTES - 3].decode(errors="ignore") + "...").encode()
        return _NAME_HEAD.pack(VERSION, self.code) + text

    @classmethod
    def unpack(cls, packed: bytes) -> "ClassName | None":
        if len(packed) <= _NAME_HEAD.size or packed[0] != VERSION:
            return None
        _, code = _NAME_HEAD.unpack_from(packed)
        return cls(code, packed[_NAME_HEAD.size :].decode(errors="replace"))
