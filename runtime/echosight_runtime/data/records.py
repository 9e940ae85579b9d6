"""A result as one JSON line: the same from a batch run and from the daemon."""

import msgspec
from msgspec import UNSET, UnsetType

from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.results import Result

VERSION = 1


class FocusRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    method: str
    confidence: float
    rounds: int
    correction_rad: float
    azimuth_axis: int | None
    reason: str | None = None
    missing_pixels: int = 0


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """Of a chip, it has either `error`, or `focus`, `label`, `nearest` and `confidence`."""

    version: int
    id: str
    source: str
    error: str | None = None
    focus: FocusRecord | None = None
    label: str | UnsetType | None = UNSET
    nearest: str | UnsetType | None = UNSET
    confidence: float | UnsetType | None = UNSET
    example: str | None = None
    reason: str | None = None
    detection: Detection | None = None
    position: Position | None = None
    unlocated: str | None = None
    """Why there is no position."""
    time: float | None = None
    contacts: int | None = None
    """In the daemon's record of a whole strip: how many objects, each with its own record."""
    output: str | None = None
    """Where `echosight focus` wrote the image."""
    bundle: str | None = None
    gallery: str | None = None
    sequence: int | None = None
    """The daemon numbers its results from 1, with no gaps."""
    mission: str | None = None
    """The name of the daemon's mission that it belongs to."""
    is_example: bool = False
    """It was sent to teach from, so it is no contact."""

    @property
    def scene_id(self) -> str | None:
        """The id of the scene or strip in which this object was found."""
        return self.id.rpartition("@")[0] if self.detection else None

    def json(self) -> str:
        return msgspec.json.encode(self).decode()


def printable(name: str) -> str:
    """A file's name need not be valid Unicode, but JSON must be."""
    return name.encode("utf-8", "backslashreplace").decode()


def failure_record(identity: str, source: str, error: str) -> Record:
    return Record(VERSION, printable(identity), printable(source), printable(error))


def result_record(chip: Chip, result: Result, bundle: str, gallery: str | None) -> Record:
    identity, source = printable(chip.id or ""), printable(chip.source or "")
    if result.error:
        return Record(VERSION, identity, source, result.error, bundle=bundle, gallery=gallery)
    focused, named = result.focused, result.prediction
    focus = FocusRecord(
        focused.method,
        round(focused.confidence, 4),
        focused.rounds,
        round(focused.correction_rad, 3),
        focused.azimuth_axis,
        focused.reason,
        focused.missing_pixels,
    )
    return Record(
        VERSION,
        identity,
        source,
        focus=focus,
        label=named.label if named else None,
        nearest=named.nearest if named else None,
        confidence=round(named.confidence, 4) if named else None,
        example=named.example if named else None,
        reason=named.reason if named else None,
        detection=result.detection,
        position=result.position,
        unlocated=result.unlocated,
        time=chip.time,
        bundle=bundle,
        gallery=gallery,
    )
