"""A link that takes the files which appear in a folder. It never changes them."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from echosight_runtime.daemon.service import Service
from echosight_runtime.daemon.settings import Watch
from echosight_runtime.daemon.store import DiskFullError
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.daemon.worker import MAX_ATTEMPTS
from echosight_runtime.data.records import failure_record, printable
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import open_chips, sidecar_path
from echosight_runtime.files.readers.folders import image_files
from echosight_runtime.files.readers.stored import Choice


@dataclass
class _Sighting:
    signature: tuple[int, ...]
    since: float
    taken: bool = False


class WatchedFolder:
    def __init__(self, settings: Watch) -> None:
        self._settings, self._folder = settings, Path(settings.folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._seen: dict[Path, _Sighting] = {}

    def run(self, service: Service) -> None:
        pause_s = 0.0
        while not service.stopping.wait(pause_s):
            began = time.monotonic()
            self._look()
            # A folder of very many files is searched less often, so that it cannot take a core.
            pause_s = max(self._settings.settle_s / 4, 10 * (time.monotonic() - began))
            for path, sighting in self._seen.items():
                still_s = time.monotonic() - sighting.since
                if (
                    not sighting.taken
                    and still_s > self._settings.settle_s
                    and not service.stopping.is_set()
                ):
                    with suppress(DiskFullError):
                        sighting.taken = self._take(path, sighting, still_s, service)

    def _look(self) -> None:
        seen = {}
        for path in image_files([self._folder]) if self._folder.is_dir() else ():
            with suppress(OSError):
                stats = [each.stat() for each in (path, sidecar_path(path)) if each.exists()]
                signature = tuple(
                    number for each in stats for number in (each.st_mtime_ns, each.st_size)
                )
                before = self._seen.get(path)
                same = before and before.signature == signature
                if signature and path.suffix.lower() not in (".part", ".partial", ".tmp"):
                    seen[path] = (
                        before if before and same else _Sighting(signature, time.monotonic())
                    )
        self._seen = seen

    def _take(self, path: Path, sighting: _Sighting, still_s: float, service: Service) -> bool:
        """Returns whether the file is dealt with. One written again counts as new."""
        name = printable(f"{path.relative_to(self._folder)}:{sighting.signature[0]}")
        if service.store.has(name):
            return True
        # A decoder can kill the process, so the attempt is noted first.
        attempts = (service.store.note(f"opening {name}") or 0) + 1
        service.store.set_notes({f"opening {name}": attempts}, synced=False)
        try:
            if attempts > MAX_ATTEMPTS:
                raise InputError("set aside: the daemon kept dying on this file")
            return self._submit(path, name, service)
        except InputError as error:
            if still_s < self._settings.give_up_s and attempts <= MAX_ATTEMPTS:
                return False  # most likely it is still being written
            failure = failure_record(name, str(path), f"{path}: {error}")
            service.publish([service.store.add_failure(failure)])
            return True
        finally:
            service.store.set_notes({f"opening {name}": None}, synced=False)

    def _submit(self, path: Path, name: str, service: Service) -> bool:
        chips = open_chips(path, Choice(self._settings.array))
        for index, chip in enumerate(chips):
            named_by_sidecar = not (chip.id or "").startswith(str(path))
            identity = (
                chip.id if named_by_sidecar else name if len(chips) == 1 else f"{name}#{index}"
            )
            if named_by_sidecar or not service.store.has(identity or ""):
                [ack] = service.submit(
                    [Submission.of(replace(chip, id=identity), self._settings.detect)]
                )
                if ack.status == "refused":
                    raise InputError(f"{identity}: {ack.detail}")
                if not ack.is_safe or service.stopping.is_set():
                    return False
        return True
