"""A link that takes the files which appear in a folder. It never changes them."""

import os
import stat
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.folder import DAMAGED_PREFIX
from echosight_runtime.daemon.ping_batch import BATCH_BYTES
from echosight_runtime.daemon.recordings import (
    Place,
    RecordingFollower,
    TooShortError,
    is_recording,
)
from echosight_runtime.daemon.service import Service
from echosight_runtime.daemon.settings import Watch
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.daemon.worker import MAX_ATTEMPTS
from echosight_runtime.data.records import failure_record, printable
from echosight_runtime.errors import describe
from echosight_runtime.files.readers.files import (
    files_behind,
    open_chips,
    sidecar_path,
)
from echosight_runtime.files.readers.folders import image_files

LINK = "watch"
UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp")
CHUNK_BYTES = 2**20
NAME_LENGTH = 800  # the end of a longer path, so that its id is not too long


class _Stamp(msgspec.Struct, frozen=True, array_like=True):
    """Whatever replaces a file changes one of these, even if it keeps the name and the time."""

    modified_ns: int
    changed_ns: int
    size: int
    inode: int
    is_regular: bool


class _Progress(msgspec.Struct, frozen=True):
    """What the mission log keeps of a file that has been dealt with."""

    stamps: list[_Stamp | None]
    id: str = ""
    place: Place | None = None
    """Of a recording. Until all of it has been read, there are no `stamps`."""


@dataclass
class _File:
    path: Path
    parts: list[Path]
    """Itself, and the files that are or would be read with it."""
    stamps: list[_Stamp | None]
    modified_ns: int
    since: float
    is_recording: bool
    id: str | None = None
    taken: bool = False

    @property
    def still_s(self) -> float:
        return time.monotonic() - self.since


class WatchedFolder:
    def __init__(self, settings: Watch) -> None:
        self._settings, self._folder = settings, Path(settings.folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._files: dict[Path, _File] = {}
        self._pending, self._troubles = 0, dict[Path, str]()

    def run(self, service: Service) -> None:
        self._service, self._store, pause_s = service, service.store, 0.0
        self._state_folder = self._store.path.parent.resolve()
        self._follower = RecordingFollower(service.settings.sonar, self._settings.band)
        while not service.stopping.wait(min(pause_s, 30)):
            began = time.monotonic()
            self._look()
            # A folder of very many files is searched less often, so that it cannot take a core.
            pause_s = max(self._settings.settle_s / 4, 10 * (time.monotonic() - began))
            for file in self._files.values():
                due = file.is_recording or file.still_s > self._settings.settle_s
                if due and not (file.taken or service.stopping.is_set()):
                    try:
                        file.taken = self._take(file)
                    except StoreError as error:
                        self._store.after_failure(error, BATCH_BYTES)

    def _look(self) -> None:
        files = {}
        paths = image_files([self._folder]) if os.path.isdir(self._folder) else None  # noqa: PTH112
        for path in paths or ():
            if path.suffix.lower() not in UNFINISHED_SUFFIXES and (file := self._as_now(path)):
                files[path] = file
        self._files, self._pending = files, sum(not file.taken for file in files.values())
        self._troubles = {
            path: trouble
            for path, trouble in self._troubles.items()
            if path in files and not files[path].taken
        }
        if paths is None or paths == [self._folder]:
            self._troubles[self._folder] = f"cannot list {self._folder}"
        self._report()

    def _as_now(self, path: Path) -> _File | None:
        file = self._files.get(path)
        if file and file.taken and _stamps(file.parts) == file.stamps:
            return file
        if self._is_our_own(path):
            return None
        parts = [path, sidecar_path(path)]
        with suppress(Exception):  # reading it will say why
            parts = list(dict.fromkeys(parts + files_behind(path)))
        stamps = _stamps(parts)
        if file and file.stamps == stamps:
            return file
        if not (own := stamps[0]) or any(map(self._store.owns, parts)):
            return None
        return _File(path, parts, stamps, own.modified_ns, time.monotonic(), is_recording(path))

    def _report(self) -> None:
        detail = printable(next(iter(self._troubles.values()), f"watching {self._folder}"))
        self._service.links.report(LINK, not self._troubles, detail, files_pending=self._pending)

    def _is_our_own(self, path: Path) -> bool:
        """The state folder may lie inside the watched one."""
        if self._store.owns(path):
            return True
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._state_folder):
            return False
        name, *_ = *real.relative_to(self._state_folder).parts, ""
        return name.startswith((self._store.path.name, DAMAGED_PREFIX))

    def _take(self, file: _File) -> bool:
        """Returns whether the file is dealt with. One written again counts as new."""
        name = printable(str(file.path.relative_to(self._folder)))
        earlier = self._progress(name)
        if earlier and earlier.stamps == file.stamps:
            return True
        self._report()
        if file.is_recording:
            place = earlier.place if earlier else None
            return self._attempt(file, name, lambda: self._follow(file, name, place))
        dated, identity = f"{name}:{file.modified_ns}", self._id(file)
        # Version 1 of the log kept no list of files, and its ids had no checksum.
        done = earlier.id == identity if earlier else self._store.has(dated, f"{dated}#0")
        if done or self._store.has(identity):
            self._keep(name, _Progress(file.stamps, identity))
            return True
        return self._attempt(file, name, lambda: self._submit_file(file, name))

    def _id(self, file: _File) -> str:
        if file.id is None:
            name = printable(str(file.path.relative_to(self._folder)))[-NAME_LENGTH:]
            file.id = f"{name}:{file.modified_ns}:{_checksum(file):08x}"
        return file.id

    def _keep(self, name: str, progress: _Progress) -> None:
        with self._store.transaction(synced=False):
            content = msgspec.json.encode(progress)
            self._store.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", name, content)

    def _progress(self, name: str) -> _Progress | None:
        for (content,) in self._store.execute("SELECT progress FROM files WHERE path = ?", name):
            with suppress(msgspec.MsgspecError, TypeError, UnicodeDecodeError):
                return msgspec.json.decode(content, type=_Progress)
        return None

    def _attempt(self, file: _File, name: str, read: Callable[[], bool]) -> bool:
        # A decoder can kill the process, so the attempt is noted first.
        note = f"opening {name}"
        attempts = (self._store.note(note) or 0) + 1
        self._store.set_notes({note: attempts}, synced=False)
        try:
            if attempts > MAX_ATTEMPTS:
                self._fail(file, self._id(file), "set aside: the daemon kept dying on this file")
            else:
                return read()
        except StoreError:
            raise
        except Exception as error:
            if not self._give_up(file, None, error):
                return False
        finally:
            self._store.set_notes({note: None}, synced=False)
        earlier = self._progress(name)
        self._keep(name, _Progress(file.stamps, self._id(file), earlier.place if earlier else None))
        return True

    def _follow(self, file: _File, name: str, place: Place | None) -> bool:
        """Store the pings that a recording has gained, each portion with its place in the file."""
        service = self._service
        growing = file.still_s < service.settings.line_idle_s
        for portion in self._follower.portions(file.path, name[-NAME_LENGTH:], place, growing):
            with self._store.transaction(synced=True):
                for batch in portion.batches:
                    if not (ack := service.submit_pings(batch)).is_safe:
                        raise StoreError(ack.detail)
                self._keep(name, _Progress([], place=(place := portion.place)))
            self._troubles.pop(file.path, None)
            self._report()
            if service.stopping.is_set():
                return False
        self._keep(name, _Progress(file.stamps, place=place))
        return True

    def _submit_file(self, file: _File, name: str) -> bool:
        identity = self._id(file)
        if not all(stamp.is_regular for stamp in file.stamps if stamp):
            self._fail(file, identity, "it or its sidecar is a pipe, device or unreadable folder")
            return True
        chips = open_chips(file.path, self._settings.choice)
        for index, chip in enumerate(chips):
            own_id = identity if len(chips) == 1 else f"{identity}#{index}"
            if self._store.has(own_id):
                continue
            self._report()
            if (chip.id or "").startswith(str(file.path)):  # or else its sidecar names it
                chip = replace(chip, id=own_id)
            try:
                submission = Submission.of(chip, self._settings.detect)
            except Exception as error:
                if not self._give_up(file, own_id, error):
                    return False
                continue
            if _stamps(file.parts) != file.stamps:  # it changed while it was read
                return False
            [ack] = self._service.submit([submission])
            if ack.detail and not ack.retry_after_s:
                self._fail(file, own_id, f"{ack.id}: {ack.detail}")
            if ack.retry_after_s or self._service.stopping.is_set():
                return False
        self._keep(name, _Progress(file.stamps, identity))
        return True

    def _give_up(self, file: _File, identity: str | None, error: Exception) -> bool:
        """Not at once: most likely the file is still being written."""
        if isinstance(error, TooShortError):
            return False
        if file.is_recording:  # which may go on growing for hours
            self._troubles[file.path] = f"{file.path}: {describe(error)}"
        if overdue := file.still_s >= self._settings.give_up_s:
            self._fail(file, identity or self._id(file), describe(error))
        return overdue

    def _fail(self, file: _File, identity: str, error: str) -> None:
        if not self._store.has(identity):
            self._service.fail(failure_record(identity, str(file.path), f"{file.path}: {error}"))


def _stamps(paths: list[Path]) -> list[_Stamp | None]:
    return list(map(_stamp, paths))


def _stamp(path: Path) -> _Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    is_regular = stat.S_ISREG(found.st_mode)
    return _Stamp(found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino, is_regular)


def _checksum(file: _File) -> int:
    """Of all its parts. If they cannot be read, the reader will say why."""
    checksum = 0
    for path, stamp in zip(file.parts, file.stamps, strict=True):
        if stamp and stamp.is_regular:
            with suppress(OSError), path.open("rb") as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
    return checksum
