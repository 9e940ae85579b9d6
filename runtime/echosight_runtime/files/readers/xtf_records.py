"""The records of an XTF file, which may be cut short, damaged or still growing.

pyxtf gives the layout of each record. Its own file reader is not used, because that unpickles any
index file that lies beside the recording, and gives up at the first damaged packet.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from ctypes import sizeof
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pyxtf import XTFChanInfo, XTFFileHeader, XTFPingChanHeader, XTFPingHeader

from echosight_runtime.arrays import Array

HEADER_BYTES = 1024
MAX_RECORD_BYTES = 2**26
SONAR, PORT, STARBOARD = 0, 1, 2
IBM_FLOAT, IEEE_FLOAT = 1, 5

_MAGIC = b"\xce\xfa"
_START = struct.Struct("<2sB7xI")
_SEARCH_BYTES = 2**20
_WORDS = {width: np.dtype(f"<u{width}") for width in (1, 2, 4)}


class Record(NamedTuple):
    kind: int
    start: int
    content: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.content)


class Trace(NamedTuple):
    """One channel of one ping."""

    channel: int
    header: Any
    samples: Array
    """Unsigned integers as wide as a sample, whatever they stand for."""


def read_header(stream: BinaryIO) -> tuple[Any, list[Any], int] | None:
    """The file's header, its channels and where its records begin; None if it is not all there."""
    if len(content := stream.read(HEADER_BYTES)) < HEADER_BYTES:
        return None
    header = XTFFileHeader.from_buffer_copy(content)
    first, each = XTFFileHeader.ChanInfo.offset, sizeof(XTFChanInfo)
    count = max(header.channel_count(), 6)
    size = -(-(first + count * each) // HEADER_BYTES) * HEADER_BYTES
    if len(content := content + stream.read(size - HEADER_BYTES)) < size:
        return None
    channels = [XTFChanInfo.from_buffer_copy(content, first + n * each) for n in range(count)]
    return header, channels, size


def records(stream: BinaryIO, offset: int) -> Iterator[Record]:
    """Each whole record from `offset` on. After damage, it goes on at the next sound one."""
    end = os.fstat(stream.fileno()).st_size
    while offset + _START.size <= end:
        kind, size = _peek(stream, offset)
        if size and offset + size <= end:
            stream.seek(offset)
            yield Record(kind, offset, stream.read(size))
            if offset + size + _START.size > end or _peek(stream, offset + size)[1]:
                offset += size
                continue
        offset = _next_sound_record(stream, offset + 1, end)


def traces(record: Record, channels: Sequence[Any]) -> list[Trace]:
    """Some writers leave the channels unnumbered, and then they come in the header's order."""
    return _traces(record, channels, True) or _traces(record, channels, False)


def ibm_floats(words: Array) -> Array:
    return np.ldexp((words & 0xFFFFFF).astype(float), 4 * (words >> 24 & 0x7F).astype(int) - 280)


def _traces(record: Record, channels: Sequence[Any], numbered: bool) -> list[Trace]:
    content, offset = record.content, sizeof(XTFPingHeader)
    found: dict[int, Trace] = {}
    for place in range(int.from_bytes(content[4:6], "little")):
        if offset + sizeof(XTFPingChanHeader) > len(content):
            return []
        header = XTFPingChanHeader.from_buffer_copy(content, offset)
        offset += sizeof(XTFPingChanHeader)
        number = header.ChannelNumber if numbered else place
        if number >= len(channels) or number in found:
            return []
        width, count = channels[number].BytesPerSample, header.NumSamples
        if not count and offset + width * channels[number].Reserved <= len(content):
            count = channels[number].Reserved  # where old files keep the count
        if width not in _WORDS or offset + width * count > len(content):
            return []
        found[number] = Trace(number, header, np.frombuffer(content, _WORDS[width], count, offset))
        offset += width * count
    return list(found.values())


def _peek(stream: BinaryIO, offset: int) -> tuple[int, int]:
    """A record's kind and size. The size is 0 if no record starts here."""
    stream.seek(offset)
    magic, kind, size = _START.unpack(stream.read(_START.size).ljust(_START.size, b"\0"))
    return kind, size if magic == _MAGIC and _START.size <= size <= MAX_RECORD_BYTES else 0


def _next_sound_record(stream: BinaryIO, offset: int, end: int) -> int:
    """Samples can look like the start of a record, so it must be followed by another."""
    for start in range(offset, end, _SEARCH_BYTES):
        stream.seek(start)
        piece, found = stream.read(_SEARCH_BYTES + 1), -1
        while (found := piece.find(_MAGIC, found + 1)) >= 0:
            size = _peek(stream, start + found)[1]
            after = start + found + size
            if size and (after == end or _peek(stream, after)[1]):
                return start + found
    return end
