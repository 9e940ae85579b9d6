"""Reading again the chips and scenes of which a labels file speaks."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import SideLooking
from echosight_runtime.data.swath import Swath
from echosight_runtime.detection.teaching.marks import MarkedScene
from echosight_runtime.detection.teaching.scenes import Kind, Mark
from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.annotation import class_name, inside_picture
from echosight_runtime.files.labels import Entry, LabelsFile, Origin, ReviewedScene, read_labels
from echosight_runtime.files.readers.files import open_chips
from echosight_runtime.files.readers.stored import Choice

NOT_NAMES = {"", "?", "-", "unknown", "unnamed"}
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
"""How results spell a byte of a file's name that is not UTF-8."""


class LabelledChip(NamedTuple):
    chip: Chip
    label: str


class _Image(NamedTuple):
    source: str
    origin: Origin


def as_label(text: str | None) -> str | None:
    """None for what says only that the object has no name."""
    name = class_name(text or "")
    return None if name.casefold() in NOT_NAMES else name


@dataclass(frozen=True)
class Review:
    path: Path
    saved: LabelsFile
    sensor: Sensor
    complain: Callable[[str], None]
    """Told of each entry whose pixels cannot be had."""
    open_file: Callable[..., list[Chip]] = field(default_factory=lambda: lru_cache(2)(open_chips))
    """The entries of one file come together, and a stack or a recording is slow to open."""

    @classmethod
    def read(cls, path: Path, sensor: Sensor, complain: Callable[[str], None]) -> "Review":
        return cls(path, read_labels(path), sensor, complain)

    @property
    def names(self) -> set[str]:
        labels = (as_label(entry.label) for entry in self.saved.labels if entry.is_object)
        return {label for label in labels if label}

    @property
    def unnamed(self) -> int:
        return sum(entry.is_object and not as_label(entry.label) for entry in self.saved.labels)

    @property
    def has_scenes(self) -> bool:
        return bool(self._scene_entries())

    def chips(self) -> Iterator[LabelledChip]:
        """The objects that were named as whole chips."""
        for entry in self.saved.labels:
            label = as_label(entry.label)
            if entry.box or not entry.is_object or not label:
                continue
            if chip := self._open(_Image(entry.source, entry.origin)):
                yield LabelledChip(replace(chip, id=entry.id), label)

    def scenes(self) -> Iterator[MarkedScene]:
        """The scenes with boxes or a whole review, and the rejected chips as background."""
        whole = set(map(self._key, self.saved.reviewed))
        for key, (image, entries) in self._scene_entries().items():
            if scene := self._open(image):
                try:
                    marks = [_mark(entry, scene) for entry in entries]
                except InputError as error:
                    self.complain(f"{self.path}: {error}")
                else:
                    yield MarkedScene(scene, marks + _overlaps(scene), key in whole)

    def _scene_entries(self) -> dict[tuple[object, ...], tuple[_Image, list[Entry]]]:
        images = {self._key(e): _Image(e.source, e.origin) for e in self.saved.reviewed}
        entries = defaultdict(list)
        for entry in self.saved.labels:
            key = self._key(entry)
            if entry.verdict == "rejected" or (entry.box and entry.is_object):
                images.setdefault(key, _Image(entry.source, entry.origin))
            if entry.verdict == "rejected" or entry.box:
                entries[key].append(entry)
        return {key: (image, entries[key]) for key, image in images.items()}

    def _key(self, image: Entry | ReviewedScene) -> tuple[object, ...]:
        origin, choice = image.origin, image.origin.choice or self.saved.choice
        return image.source, origin.chip, origin.window, origin.sequence, choice.array, choice.band

    def _located(self, source: str) -> Path:
        names = source, _ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), source)
        paths = [folder / name for folder in (Path(), self.path.parent) for name in names]
        return next(filter(os.path.exists, paths), self.path.parent / source)

    def _open(self, image: _Image) -> Chip | None:
        path, origin = self._located(image.source), image.origin
        try:
            if origin.sequence is None:
                chip = _from_file(self.open_file, path, origin, origin.choice or self.saved.choice)
            else:
                chip = _from_log(path, origin.sequence, origin.chip)
            chip = replace(chip, id=origin.chip, **origin.sensor.facts())
            return chip.with_defaults(**self.sensor.facts())
        except InputError as error:
            hint = "" if path.exists() else "; enrol from the folder where the run was started"
            self.complain(f"{image.source}: {error}{hint}")
            return None


def _from_file(
    open_file: Callable[..., list[Chip]], path: Path, origin: Origin, choice: Choice
) -> Chip:
    geometry = SideLooking(side="both") if origin.two_sided else None
    chips = open_file(path, choice, geometry=geometry)
    number = origin.chip.rpartition("#")[2] if len(chips) > 1 else "0"
    if number.isdecimal() and int(number) < len(chips):
        chip = chips[int(number)]
        if origin.window in (None, (*chip.origin, *chip.shape)):
            return chip
        part = replace(choice, window=origin.window)
        chip = open_file(path, part, geometry=geometry)[int(number)]
        if origin.window == (*chip.origin, *chip.shape):
            return chip
    raise InputError("has changed since the report was made")


def _from_log(path: Path, sequence: int, identity: str) -> Chip:
    from echosight_runtime.daemon.mission_log import MissionLog

    with MissionLog.open(path) as log:
        submission = log.submission_of(sequence)
    if submission is None:
        raise InputError(f"no longer holds the pixels of result {sequence}")
    if submission.id != identity:
        raise InputError(f"is not the log that was reviewed: result {sequence} is not {identity}")
    return submission.chip()


def _overlaps(scene: Chip) -> list[Mark]:
    """An object there has its box in the neighbouring strip, so it must not become background."""
    boxes = scene.geometry.overlaps(scene) if isinstance(scene.geometry, Swath) else []
    return [Mark(box, "undecided") for box in boxes]


def _mark(entry: Entry, scene: Chip) -> Mark:
    kind: Kind = "background" if entry.verdict == "rejected" else "undecided"
    (row, column), (rows, columns) = scene.origin, scene.shape
    if entry.box is None:
        return Mark((0, 0, columns, rows), kind, id=entry.id)
    left, top, right, bottom = entry.box
    try:
        box = inside_picture((left - column, top - row, right - column, bottom - row), scene.shape)
    except InputError as error:
        raise InputError(f"{entry.id}: {error}") from error
    if entry.is_object:
        return Mark(box, "object", as_label(entry.label), entry.id)
    return Mark(box, kind, id=entry.id)
