"""A link that takes the files which appear in a folder. It never changes them."""

import stat
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.folder import DAMAGED_PREFIX
from echosight_runtime.daemon.service import Service
from echosight_runtime.daemon.settings import Watch
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.daemon.worker import MAX_ATTEMPTS
from echosight_runtime.data.records import failure_record, printable
from echosight_runtime.errors import describe
from echosight_runtime.files.readers.files import open_chips, sidecar_path
from echosight_runtime.files.readers.folders import image_files
from echosight_runtime.files.readers.stored import Choice

LINK = "watch"
UNFINISHED_SUFFIXES = (".part", ".partial", ".tmp")
CHUNK_BYTES = 2**20


class _Stamp(msgspec.Struct, frozen=True, array_like=True):
    """Whatever replaces a file changes one of these, even if it keeps the name and the time."""

    modified_ns: int
    changed_ns: int
    size: int
    inode: int
    is_regular: bool


class _Progress(msgspec.Struct, frozen=True):
    """What the mission log keeps of a file that has been dealt with."""

    stamps: list[_Stamp]
    id: str


@dataclass
class _File:
    path: Path
    stamps: list[_Stamp]
    """Its own, and its sidecar's if it has one."""
    since: float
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
        self._pending = 0

    def run(self, service: Service) -> None:
        self._service, self._store, pause_s = service, service.store, 0.0
        self._state_folder = self._store.path.parent.resolve()
        while not service.stopping.wait(min(pause_s, 30)):
            began = time.monotonic()
            self._look()
            # A folder of very many files is searched less often, so that it cannot take a core.
            pause_s = max(self._settings.settle_s / 4, 10 * (time.monotonic() - began))
            for file in self._files.values():
                due = not file.taken and file.still_s > self._settings.settle_s
                if due and not service.stopping.is_set():
                    with suppress(StoreError):
                        file.taken = self._take(file)

    def _look(self) -> None:
        files = {}
        try:
            paths = image_files([self._folder]) if self._folder.is_dir() else None
        except (OSError, RuntimeError):  # a link that loops
            paths = None
        for path in paths or ():
            if path.suffix.lower() not in UNFINISHED_SUFFIXES and (stamps := _stamps(path)):
                file = self._files.get(path)
                if not (file and file.stamps == stamps):
                    file = _File(path, stamps, time.monotonic(), taken=self._is_our_own(path))
                files[path] = file
        self._files, self._pending = files, sum(not file.taken for file in files.values())
        self._report(reachable=paths is not None)

    def _report(self, reachable: bool = True) -> None:
        detail = f"{'watching' if reachable else 'cannot list'} {printable(str(self._folder))}"
        self._service.links.report(LINK, reachable, detail, files_pending=self._pending)

    def _is_our_own(self, path: Path) -> bool:
        """The state folder may lie inside the watched one."""
        if self._store.owns(path) or self._store.owns(sidecar_path(path)):
            return True
        real = path.resolve()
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
        named = f"{name}:{file.stamps[0].modified_ns}"
        file.id = file.id or f"{named}:{_checksum(file):08x}"
        # Version 1 of the log kept no list of files, and its ids had no checksum.
        done = earlier.id == file.id if earlier else self._store.has(named, f"{named}#0")
        if not (done or self._store.has(file.id) or self._attempt(file, file.id)):
            return False
        with self._store.transaction(synced=False):
            progress = msgspec.json.encode(_Progress(file.stamps, file.id))
            self._store.execute("INSERT OR REPLACE INTO files VALUES (?, ?)", name, progress)
        return True

    def _progress(self, name: str) -> _Progress | None:
        for (content,) in self._store.execute("SELECT progress FROM files WHERE path = ?", name):
            with suppress(msgspec.MsgspecError, TypeError, UnicodeDecodeError):
                return msgspec.json.decode(content, type=_Progress)
        return None

    def _attempt(self, file: _File, identity: str) -> bool:
        # A decoder can kill the process, so the attempt is noted first.
        note = f"opening {identity}"
        attempts = (self._store.note(note) or 0) + 1
        if attempts > MAX_ATTEMPTS:
            self._fail(file, identity, "set aside: the daemon kept dying on this file")
            self._store.set_notes({note: None}, synced=False)
            return True
        self._store.set_notes({note: attempts}, synced=False)
        try:
            return self._submit_file(file, identity)
        except StoreError:
            raise
        except Exception as error:
            return self._give_up(file, identity, error)
        finally:
            self._store.set_notes({note: None}, synced=False)

    def _submit_file(self, file: _File, identity: str) -> bool:
        if not all(stamp.is_regular for stamp in file.stamps):
            self._fail(file, identity, "it or its sidecar is a pipe, device or unreadable folder")
            return True
        chips = open_chips(file.path, Choice(self._settings.array, self._settings.pairs))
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
            if _stamps(file.path) != file.stamps:  # it changed while it was read
                return False
            [ack] = self._service.submit([submission])
            if ack.status == "refused":
                self._fail(file, own_id, f"{ack.id}: {ack.detail}")
            if ack.retry_after_s or self._service.stopping.is_set():
                return False
        return True

    def _give_up(self, file: _File, identity: str, error: Exception) -> bool:
        """Not at once: most likely the file is still being written."""
        if overdue := file.still_s >= self._settings.give_up_s:
            self._fail(file, identity, describe(error))
        return overdue

    def _fail(self, file: _File, identity: str, error: str) -> None:
        if not self._store.has(identity):
            self._service.fail(failure_record(identity, str(file.path), f"{file.path}: {error}"))


def _stamps(path: Path) -> list[_Stamp]:
    """Empty if the file has gone, or is a socket."""
    stamps = []
    for each in (path, sidecar_path(path)):
        try:
            found = each.stat()
        except OSError:
            break
        if stat.S_ISSOCK(found.st_mode):
            break
        times, is_regular = (found.st_mtime_ns, found.st_ctime_ns), stat.S_ISREG(found.st_mode)
        stamps.append(_Stamp(*times, found.st_size, found.st_ino, is_regular))
    return stamps


def _checksum(file: _File) -> int:
    """Of the file and its sidecar. If they cannot be read, the reader will say why."""
    checksum = 0
    for path, stamp in zip((file.path, sidecar_path(file.path)), file.stamps, strict=False):
        if stamp.is_regular:
            with suppress(OSError), path.open("rb") as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
    return checksum
