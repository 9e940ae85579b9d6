"""Sending files to a daemon, and waiting for what it makes of them."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from echosight.batch.inputs import Reading, failure
from echosight_firmware_bridge.client import Client
from echosight_runtime.daemon.submission import Submission, with_defaults
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.records import Record, printable
from echosight_runtime.errors import describe
from echosight_train.progress import progress


@dataclass
class Sending:
    """One use of `send`."""

    client: Client
    reading: Reading
    metadata: Metadata
    """What holds for the files that do not say."""
    say: Callable[[str], None]
    detect: bool = False
    label: str | None = None
    _paths: dict[str, Path] = field(default_factory=dict)
    _failures: list[Record] = field(default_factory=list)

    def results(self, files: Sequence[Path]) -> Iterator[Record]:
        health = self.client.status()
        after, missions = health.results, dict[str, str | None]()
        chips = self._chips(files, health.setup)
        for ack in self.client.send(chips, self.detect, examples=bool(self.label)):
            identity = ack.id or ""
            if not ack.is_safe:
                self._failures.append(failure(self._paths[identity], ack.detail or "", identity))
                continue
            missions[identity] = ack.mission
            if ack.status == "duplicate":
                after = health.mission_after
        yield from self._failures
        outdated = 0
        for record in self._awaited(missions, after):
            is_old = (record.sequence or 0) <= health.results
            outdated += is_old and (record.bundle, record.gallery) != (
                health.bundle,
                health.gallery,
            )
            yield record
        if outdated:
            self.say(
                f"{outdated} of these results were stored earlier, under other models, and their "
                "sidecars give their ids; for new ones, change the ids or run `echosight mission`"
            )
        if self.label and missions:
            self.client.enroll(list(missions), self.label)

    def _chips(self, files: Sequence[Path], setup: str) -> Iterator[Chip]:
        for path in progress(files, "files", len(files)):
            for item in self.reading.chips(path):
                if isinstance(item, Record):
                    self._failures.append(item)
                    continue
                try:
                    chip = self._named(item, path, setup)
                except Exception as error:
                    self._failures.append(failure(path, describe(error), item.id))
                    continue
                self._paths[chip.id or ""] = path
                yield chip

    def _named(self, chip: Chip, path: Path, setup: str) -> Chip:
        """Its id ends in a checksum of all that decides its result, so no answer is ever stale."""
        submission = Submission.of(chip, self.detect, bool(self.label))
        header = with_defaults(submission.header, self.metadata)
        chip, identity = replace(chip, **header.facts()), submission.id
        if not identity.startswith(printable(str(path))):  # its sidecar names it
            return chip
        checksum = zlib.crc32(msgspec.json.encode([header, setup]), zlib.crc32(submission.pixels))
        return replace(chip, id=f"{identity}:{checksum:08x}")

    def _awaited(self, missions: dict[str, str | None], after: int) -> Iterator[Record]:
        """The results of these ids, each in its mission."""
        awaited = set(missions)
        for record in self.client.subscribe(after) if awaited else ():
            identity = record.scene_id or record.id
            if identity in awaited and record.mission in (None, missions[identity]):
                awaited.discard(record.id)
                yield msgspec.structs.replace(record, source=printable(str(self._paths[identity])))
            if not awaited:
                return
