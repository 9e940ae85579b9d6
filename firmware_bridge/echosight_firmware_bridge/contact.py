"""A contact in 27 bytes, for acoustic modems and MAVLink. c/echosight_contact.h is its C twin."""

import binascii
import struct
from typing import NamedTuple

from echosight_runtime.data.records import Record
from echosight_runtime.errors import InputError

VERSION = 1
NAMED, LOCATED, REFOCUSED = 1, 2, 4
_BODY = struct.Struct("<BBIIiiHBHH")
SIZE = _BODY.size + 2


def checksum(content: bytes) -> int:
    """CRC-16/CCITT-FALSE."""
    return binascii.crc_hqx(content, 0xFFFF)


def class_code(name: str) -> int:
    """From the name alone, so that it survives changes to the gallery."""
    return checksum(name.encode())


class Contact(NamedTuple):
    flags: int
    sequence: int
    time_s: int
    latitude_e7: int
    longitude_e7: int
    nearest_code: int
    confidence_255: int
    """In the nearest class. With no gallery, and so no class, it is the detector's score."""
    length_dm: int
    width_dm: int

    @classmethod
    def of(cls, record: Record) -> "Contact | None":
        """Every object is a contact, known or not. A failure, a strip or an example is none."""
        if record.focus is None or record.is_example:
            return None
        place, found = record.position, record.detection
        sizes_m = (found.length_m or 0, found.width_m or 0) if found else (0, 0)
        confidence = record.confidence if record.nearest or not found else found.score
        return cls(
            NAMED * bool(record.label)
            + LOCATED * bool(place)
            + REFOCUSED * bool(record.focus.rounds),
            (record.sequence or 0) % 2**32,
            int(record.time or 0) % 2**32,
            _e7(place.latitude) if place else 0,
            _e7(place.longitude) if place else 0,
            class_code(record.nearest) if record.nearest else 0,
            round(255 * (confidence or 0)),
            *(min(round(10 * size), 0xFFFF) for size in sizes_m),
        )

    def pack(self) -> bytes:
        body = _BODY.pack(VERSION, *self)
        return body + checksum(body).to_bytes(2, "little")

    @classmethod
    def unpack(cls, packed: bytes) -> "Contact":
        if len(packed) != SIZE or checksum(packed[:-2]) != int.from_bytes(packed[-2:], "little"):
            raise InputError(f"not a contact: expected {SIZE} bytes that end in their checksum")
        version, *fields = _BODY.unpack(packed[:-2])
        if version != VERSION:
            raise InputError(f"contact version {version} is not supported")
        return cls(*fields)


def _e7(degrees: float) -> int:
    return round(1e7 * degrees)
