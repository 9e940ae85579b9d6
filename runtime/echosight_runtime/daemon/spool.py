"""Chips' pixels, appended to numbered files beside the mission log.

SQLite would write each byte twice, which costs a third of the chain's time and wears out flash.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

MOST_SEGMENT_BYTES = 2**24


def spool_folder(log: Path) -> Path:
    return log.with_suffix(".pixels")


def read_spooled(folder: Path, segment: int, start: int, size: int) -> bytes:
    """Whatever is left there: nothing, once the segment has been evicted."""
    with suppress(FileNotFoundError), FileIO(f"{folder}/{segment}") as stream:
        return os.pread(stream.fileno(), size, start)
    return b""


class Spool:
    """Segments are evicted whole, oldest first, and their numbers are never used again."""

    def __init__(self, folder: Path, quota_bytes: int, last_segment: int) -> None:
        folder.mkdir(mode=0o750, exist_ok=True)
        sync_folder(folder.parent)
        self._folder, self._full_bytes = folder, min(MOST_SEGMENT_BYTES, quota_bytes // 16)
        found = (path for path in folder.iterdir() if path.name.isdecimal())
        self._sizes = dict(sorted((int(path.name), path.stat().st_size) for path in found))
        self.used_bytes = sum(self._sizes.values())
        self._last = max([last_segment, *self._sizes])
        self._file: FileIO | None = None
        self._unsettled_bytes = 0

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    @contextmanager
    def group(self) -> Iterator[None]:
        """What is appended within shares one segment, and is taken back if anything fails."""
        try:
            yield
        except BaseException:
            if self._file:
                self._grow(-self._unsettled_bytes)
                with suppress(OSError):
                    self._file.truncate(self._sizes[self._last])
                if not self._sizes[self._last]:
                    self._remove(self._last)
                self.close()
            raise
        finally:
            self._unsettled_bytes = 0
        if self._file and self._sizes[self._last] >= self._full_bytes:
            self.close()

    def append(self, pixels: bytes | memoryview) -> tuple[int, int]:
        """Returns their segment, and where in it they start."""
        if not self._file:
            self._last += 1
            self._file = (self._folder / str(self._last)).open("xb", buffering=0)
            self._sizes[self._last] = 0
            sync_folder(self._folder)
        start, rest = self._sizes[self._last], memoryview(pixels)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._grow(len(pixels))
        return self._last, start

    def sync(self) -> None:
        if self._file and self._unsettled_bytes:
            os.fsync(self._file.fileno())

    def evict(self, needed: int | None) -> bool:
        """Remove the oldest segment, unless it is the first that is still needed."""
        oldest = next(iter(self._sizes), None)
        if oldest is None or (needed is not None and oldest >= needed):
            return False
        self._remove(oldest)
        return True

    def _grow(self, size: int) -> None:
        self._sizes[self._last] += size
        self.used_bytes += size
        self._unsettled_bytes += size

    def _remove(self, segment: int) -> None:
        if segment == self._last:
            self.close()
        (self._folder / str(segment)).unlink(missing_ok=True)
        self.used_bytes -= self._sizes.pop(segment)


def sync_folder(folder: Path) -> None:
    """Or a power cut could lose a new file's name, though not its contents."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
