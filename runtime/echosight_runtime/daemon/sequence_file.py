"""The highest sequence number ever used, kept outside the mission log so that it outlives it."""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

RESERVED_AHEAD = 1000
_NUMBERS = struct.Struct("<QQ")


class SequenceFile:
    """Numbers are reserved in blocks, so that only one result in a thousand waits for a sync."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o660)
        content = os.read(self._file, _NUMBERS.size + 4)
        self.is_new = len(content) != _NUMBERS.size + 4 or content != _sealed(content[:-4])
        self._used, self._reserved = (0, 0) if self.is_new else _NUMBERS.unpack(content[:-4])

    def resume(self, stored: int, is_whole: bool) -> int:
        """The number to go on from, given the last in a log that may have lost some."""
        if is_whole and stored >= self._used:
            self._used, self._reserved = stored, max(stored, self._reserved)
        else:
            unknown = RESERVED_AHEAD if self.is_new else 0  # results may have been lost
            self._used = self._reserved = max(self._reserved, stored + unknown)
        with suppress(OSError):  # a full disk must not stop the start
            self._write(synced=True)
        return self._used

    def reserve(self, sequence: int) -> None:
        """Call this before a result with that number is stored."""
        if sequence > self._reserved:
            earlier, self._reserved = self._reserved, sequence + RESERVED_AHEAD
            try:
                self._write(synced=True)
            except OSError:
                self._reserved = earlier
                raise

    def note_used(self, sequence: int) -> None:
        """Call this afterwards. It shows up a log that was put back from an older copy."""
        self._used = sequence
        with suppress(OSError):
            self._write(synced=False)

    def close(self, sequence: int) -> None:
        self._used = self._reserved = sequence
        with suppress(OSError):
            self._write(synced=True)
        os.close(self._file)

    def _write(self, synced: bool) -> None:
        os.pwrite(self._file, _sealed(_NUMBERS.pack(self._used, self._reserved)), 0)
        if synced:
            os.fsync(self._file)


def _sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(4, "little")
