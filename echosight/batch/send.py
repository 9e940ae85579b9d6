"""Sending files to a daemon, and waiting for what it makes of them."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from echosight.batch.inputs import Reading, failure
from echosight_firmware_bridge.client import Client
from echosight_firmware_bridge.wire import MAX_HEADER_BYTES
from echosight_runtime.daemon.recordings import is_recording
from echosight_runtime.daemon.submission import Submission, with_defaults
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.records import Record, printable
from echosight_runtime.errors import InputError, describe
from echosight_runtime.files.annotations.annotation import Annotation
from echosight_runtime.files.annotations.search import WHERE_SOUGHT, Annotations
from echosight_runtime.files.review import as_label
from echosight_runtime.sonar.strips import Strip, StripBuilder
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
    boxes: bool = False
    _annotations: Annotations = field(default_factory=Annotations)
    _drawn: dict[str, list[Annotation]] = field(default_factory=dict)
    _paths: dict[str, Path] = field(default_factory=dict)
    _sidecar_ids: set[str] = field(default_factory=set)
    _failures: list[Record] = field(default_factory=list)

    @property
    def _is_teaching(self) -> bool:
        return bool(self.label) or self.boxes

    def results(self, files: Sequence[Path]) -> Iterator[Record]:
        health = self.client.status()
        after, missions = health.results, dict[str, str | None]()
        chips = self._chips(files, health.setup)
        for ack in self.client.send(chips, self.detect, examples=self._is_teaching):
            identity = ack.id or ""
            if ack.detail:  # it was refused, or its sidecar has been corrected too late
                self._failures.append(failure(self._paths[identity], ack.detail, identity))
                continue
            missions[identity] = ack.mission
            if ack.status == "duplicate":
                after = health.mission_after
        yield from self._failures
        outdated, sound = 0, []
        for record in self._awaited(missions, after):
            is_old = (record.sequence or 0) <= health.results
            outdated += is_old and record.id in self._sidecar_ids
            sound += [record.id] * (record.id in missions and not record.error)
            yield record
        if outdated:
            self.say(
                f"{outdated} of these results were stored earlier, under ids that their sidecars "
                "give, and by the models of that time; for new ones, "
                "change the ids or run `echosight mission`"
            )
        for some in _in_requests(sound, {}) if self.label else ():
            self.client.enroll(some, self.label or "")
        if self.boxes:
            self._teach(sound)

    def _teach(self, ids: list[str]) -> None:
        for some in _in_requests(ids, self._drawn):
            drawn = [self._drawn[identity] for identity in some]
            self.client.enroll_boxes(
                some,
                [[(*a.box, as_label(a.label)) for a in each if not a.crowd] for each in drawn],
                [[a.box for a in each if a.crowd] for each in drawn],
            )

    def _chips(self, files: Sequence[Path], setup: str) -> Iterator[Chip]:
        for path in progress(files, "files", len(files)):
            for item in self._strips(path) if is_recording(path) else self.reading.chips(path):
                if isinstance(item, Record):
                    self._failures.append(item)
                    continue
                try:
                    chip = self._named(item, path, setup)
                    if self.boxes:
                        self._drawn[chip.id or ""] = self._annotated(chip, path)
                except Exception as error:
                    self._failures.append(failure(path, describe(error), item.id))
                    continue
                self._paths[chip.id or ""] = path
                yield chip

    def _strips(self, path: Path) -> Iterator[Chip | Record]:
        """A recording's lines, in the overlapping strips that the daemon makes of live pings."""
        from echosight_runtime.files.readers.xtf_packets import Recording

        def named(band: int, strips: list[Strip]) -> Iterator[Chip]:
            for strip in strips:
                yield replace(strip.chip, id=f"{path}#{band + 1}/{strip.line}/{strip.number}")

        choice = self.reading.choice
        try:
            if not self.detect or choice.window:
                raise InputError("send a recording whole, and with --detect")
            recording = Recording.open(path, choice.sonar, growing=False)
            assert recording
            bands = [choice.band - 1] if choice.band else range(recording.bands)
            builders = {band: StripBuilder(recording.sonar) for band in bands}
            sent = len(self._paths)
            for packet in (each for each in recording.packets() if each.band in builders):
                yield from named(packet.band, builders[packet.band].add(packet.ping))
            for band, builder in builders.items():
                yield from named(band, builder.finish())
            if len(self._paths) == sent:
                raise InputError("has no such band, or its pings cover too little ground")
        except Exception as error:
            yield failure(path, describe(error))

    def _annotated(self, scene: Chip, path: Path) -> list[Annotation]:
        """A scene that nobody has annotated may hold objects, so it is not background."""
        if path in self._paths.values():
            raise InputError("holds several images, but annotations are of only one")
        if (boxes := self._annotations.boxes(path, scene.shape)) is None:
            raise InputError(f"has no annotations; {WHERE_SOUGHT}")
        return boxes

    def _named(self, chip: Chip, path: Path, setup: str) -> Chip:
        """Its id ends in a checksum of all that decides its result, so no answer is ever stale."""
        submission = Submission.of(chip, self.detect, self._is_teaching)
        header = with_defaults(submission.header, self.metadata)
        chip, identity = replace(chip, **header.facts()), submission.id
        if not identity.startswith(printable(str(path))):  # its sidecar names it
            if (earlier := self._paths.get(identity, path)) != path:
                raise InputError(f"its sidecar gives it the id that {earlier} has")
            self._sidecar_ids.add(identity)
            return chip
        checksum = zlib.crc32(msgspec.json.encode([header, setup]), zlib.crc32(submission.pixels))
        return replace(chip, id=f"{identity}:{checksum:08x}")

    def _awaited(self, missions: dict[str, str | None], after: int) -> Iterator[Record]:
        """The results of these ids, each in its mission."""
        awaited = set(missions)
        for record in self.client.subscribe(after) if awaited else ():
            identity = record.scene_id or record.id
            is_ours = record.mission in (None, missions.get(identity))
            if identity in awaited and is_ours and (self._is_teaching or not record.is_example):
                awaited.discard(record.id)
                yield msgspec.structs.replace(record, source=printable(str(self._paths[identity])))
            if not awaited:
                return


def _in_requests(ids: list[str], boxes: dict[str, list[Annotation]]) -> Iterator[list[str]]:
    """As many at a time as fit one header, with their boxes."""
    some: list[str] = []
    size = 0
    for identity in ids:
        own = len(msgspec.json.encode([identity, boxes.get(identity, []), []]))
        if some and size + own > 0.9 * MAX_HEADER_BYTES:
            yield some
            some, size = [], 0
        some.append(identity)
        size += own
    if some:
        yield some
