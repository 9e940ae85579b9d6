"""The pixels of a mission log's chips, one after another in numbered files beside it.

SQLite would write each of them twice, and take longer over that than the chain does over a chip.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from echosight_runtime.daemon.database import DiskFullError, StoreError
from echosight_runtime.daemon.folder import sync_folder
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES
from echosight_runtime.errors import InputError, describe

MAX_FILE_BYTES = 2**24
MIN_FILES = 32
"""A file is evicted whole, so the quota is shared among at least so many."""


class Extent(NamedTuple):
    """Where one chip's pixels are."""

    file: int
    start: int
    size: int


def read_pixels(folder: Path, extent: Extent) -> bytes | None:
    """None if they have been evicted."""
    if not (extent.start >= 0 and 0 < extent.size <= MAX_PIXEL_BYTES):
        raise InputError("the place of its pixels was damaged in the mission log")
    try:
        handle = os.open(f"{folder}/{extent.file}", os.O_RDONLY)
        try:
            return os.pread(handle, extent.size, extent.start)
        finally:
            os.close(handle)
    except FileNotFoundError:
        return None
    except OSError as error:
        lasting = error.errno in (errno.EIO, errno.EINVAL)  # so waiting would hold up the rest
        kind = InputError if lasting else StoreError
        raise kind(f"the mission log's pixels cannot be read: {describe(error)}") from error


class PixelFiles:
    """A file only grows, and its number is never used again, so no extent comes to mean another."""

    def __init__(self, folder: Path, quota_bytes: int, last_named: int) -> None:
        """`last_named` is the latest file to which the log refers. It may have been evicted."""
        self._folder, self._file_bytes = folder, min(quota_bytes // MIN_FILES, MAX_FILE_BYTES)
        found = (path for path in folder.glob("*") if path.name.isdecimal())
        self._sizes = dict(sorted((int(path.name), path.stat().st_size) for path in found))
        self._latest = max([last_named, *self._sizes])
        self._handle: int | None = None
        self._is_synced = True
        self.used_bytes = sum(self._sizes.values())

    def close(self) -> None:
        handle, self._handle, self._is_synced = self._handle, None, True
        if handle is not None:
            os.close(handle)

    def append(self, pixels: bytes | memoryview) -> Extent:
        """They are safe only after `sync`."""
        with _writing():
            if self._handle is None or self._sizes[self._latest] >= self._file_bytes:
                self._handle = self._next_file()
            extent, written = Extent(self._latest, self._sizes[self._latest], len(pixels)), 0
            while written < extent.size:
                written += os.pwrite(self._handle, pixels[written:], extent.start + written)
        self._sizes[extent.file] += extent.size
        self.used_bytes, self._is_synced = self.used_bytes + extent.size, False
        return extent

    def sync(self) -> None:
        if self._handle is not None and not self._is_synced:
            with _writing():
                os.fdatasync(self._handle)
            self._is_synced = True

    def evict_oldest(self, first_needed: int | None) -> bool:
        """False if there is no file before that one."""
        oldest = next(iter(self._sizes), None)
        if oldest is None or (first_needed is not None and oldest >= first_needed):
            return False
        with _writing():
            if oldest == self._latest:
                self.close()
            (self._folder / str(oldest)).unlink(missing_ok=True)
        self.used_bytes -= self._sizes.pop(oldest)
        return True

    def _next_file(self) -> int:
        self.sync()
        self.close()
        if not self._folder.is_dir():
            self._folder.mkdir()
            sync_folder(self._folder.parent)
        path = self._folder / str(self._latest + 1)
        path.touch(0o644)
        sync_folder(self._folder)
        self._latest += 1
        self._sizes[self._latest] = 0
        return os.open(path, os.O_WRONLY)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskFullError(f"cannot write the mission log's pixels: {describe(error)}") from error
