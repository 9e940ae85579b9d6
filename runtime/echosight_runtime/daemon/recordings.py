"""Following an XTF recording while it is still being written."""

import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from echosight_runtime.daemon.ping_batch import BATCH_BYTES, BATCH_PINGS, PingBatch
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import file_format
from echosight_runtime.sonar.pings import Sonar

if TYPE_CHECKING:
    from echosight_runtime.files.readers.xtf_packets import Packet, Recording

TAIL_BYTES = 2**14


class Place(msgspec.Struct, frozen=True):
    """How far a recording has been read."""

    name: str
    """Of its streams. It ends in a checksum, so that a file put in its place has another."""
    offset: int
    tail: int
    """A checksum of the bytes before `offset`, which shows whether it is still the same file."""


class Portion(NamedTuple):
    batches: list[PingBatch]
    """One for each frequency."""
    place: Place


class RecordingFollower:
    def __init__(self, sonar: Sonar, band: int | None) -> None:
        self._sonar, self._band = sonar, band
        self._open: dict[str, Recording] = {}
        """The latest one, by the name of its streams, so that it is not studied at each look."""

    def portions(
        self, path: Path, name: str, place: Place | None, growing: bool
    ) -> Iterator[Portion]:
        """The whole pings beyond `place`. Raises `TooShortError` until the file can be read."""
        from echosight_runtime.files.readers.xtf_packets import Recording

        if place and _tail(path, place.offset) != place.tail:
            place = None
        recording = self._open.get(place.name) if place else None
        recording = recording or Recording.open(path, self._sonar, growing)
        if recording is None:
            raise TooShortError("it holds too few pings so far")
        if self._band and self._band > recording.bands:
            raise InputError(
                f"has no band {self._band}; its frequencies are 1 to {recording.bands}"
            )
        for packets in _in_portions(recording.packets(place.offset if place else 0)):
            first, last = packets[0], packets[-1]
            streams = place.name if place else f"{name}:{_tail(path, first.end):08x}"
            batches = [
                PingBatch.of(pings, f"{streams}#{band + 1}", sonar=recording.sonar)
                for band in ([self._band - 1] if self._band else range(recording.bands))
                if (pings := [packet.ping for packet in packets if packet.band == band])
            ]
            place, self._open = (
                Place(streams, last.end, _tail(path, last.end)),
                {streams: recording},
            )
            yield Portion(batches, place)


class TooShortError(InputError):
    """The habits of a recording's writer are learnt from its first pings."""


def is_recording(path: Path) -> bool:
    try:
        return file_format(path) == "xtf"
    except InputError:
        return False  # reading it will say why


def _in_portions(packets: "Iterator[Packet]") -> "Iterator[list[Packet]]":
    """The frequencies of one record stay together, since they share their place in the file."""
    portion: list[Packet] = []
    for end, record in groupby(packets, lambda packet: packet.end):
        portion += record
        if len(portion) >= BATCH_PINGS or end - portion[0].start >= BATCH_BYTES:
            yield portion
            portion = []
    if portion:
        yield portion


def _tail(path: Path, offset: int) -> int:
    with path.open("rb") as stream:
        stream.seek(start := max(offset - TAIL_BYTES, 0))
        return zlib.crc32(stream.read(offset - start))
