"""Reading the daemon's log of chips and results."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from echosight_runtime.daemon import database
from echosight_runtime.daemon.database import FIRST_MISSION, DamagedLogError, StoreError
from echosight_runtime.daemon.folder import DAMAGED_PREFIX, GALLERY_FOLDER, STORE_FILE, pixel_folder
from echosight_runtime.daemon.pixel_files import Extent, read_pixels
from echosight_runtime.daemon.salvage import salvage
from echosight_runtime.daemon.submission import ChipHeader, Submission, checksum
from echosight_runtime.data.chip import Sensor
from echosight_runtime.data.records import Record, failure_record
from echosight_runtime.errors import InputError

if TYPE_CHECKING:  # these load numba and scipy, which take longer than listing a long mission
    from echosight_runtime.detection.scene import Detector
    from echosight_runtime.recognition.gallery import Gallery

PAGE_RESULTS = 1000
_HEADER = msgspec.json.Decoder(ChipHeader)
_RECORD = msgspec.json.Decoder(Record)


class Mission(NamedTuple):
    number: int
    name: str
    started: float | None
    """Seconds since 1970, where that is known."""
    after: int
    """All its results have sequence numbers above this."""


class StoredChip(NamedTuple):
    number: int
    id: str
    source: str
    mission: str
    header: bytes
    checksum: int
    file: int | None
    """None if the log itself holds its pixels, or nothing does."""
    start: int
    size: int


# The casts make something of the right type from a garbled value.
STORED_CHIP = """
number, id, source, mission, CAST(header AS BLOB), checksum, CAST(file AS INTEGER),
CAST(coalesce(start, 0) AS INTEGER), CAST(coalesce(size, length(content), 0) AS INTEGER)
FROM chips LEFT JOIN extents ON extents.chip = number LEFT JOIN pixels ON pixels.chip = number
"""


@dataclass(frozen=True)
class StoredInput:
    """A chip or a strip, and what became of it."""

    records: list[Record]
    """One for each object in a strip, and last its own."""
    submission: Submission | None
    """None if its pixels have been evicted, or cannot be read."""


class MissionLog:
    """Safe to read while the daemon runs, and to share among threads."""

    def __init__(self, path: Path, connection: sqlite3.Connection | None = None) -> None:
        if connection is None and not path.is_file():
            raise InputError(f"{path}: no mission log there")
        self.path, self._lock, self._pixel_folder = path, RLock(), pixel_folder(path)
        self.damage: str | None = None
        """What is wrong with the file, if anything is."""
        self._db = connection or database.open_to_read(path)

    @staticmethod
    @contextmanager
    def open(path: Path) -> "Iterator[MissionLog]":
        """A log or its folder. Of a damaged log, this gives whatever can be salvaged."""
        path = path / STORE_FILE if path.is_dir() else path
        with ExitStack() as stack:
            try:
                log = stack.enter_context(closing(MissionLog(path)))
            except DamagedLogError as error:
                copy = Path(stack.enter_context(TemporaryDirectory()), STORE_FILE)
                salvage(path, copy, every_image=True)
                log = stack.enter_context(closing(MissionLog(path, database.open_to_read(copy))))
                count = log._one("SELECT count(*) FROM results")
                if not (count or log.note("sensor")):
                    raise InputError(
                        f"{path}: not a mission log, or one damaged past reading ({error})"
                    ) from error
                log.damage = f"{path} is damaged ({error}); {count} results could be salvaged"
            except StoreError as error:
                raise InputError(f"{path}: {error}") from error
            if re.fullmatch(rf"{DAMAGED_PREFIX}\d+", (home := path.resolve().parent).name):
                log._pixel_folder = pixel_folder(home.with_name(path.name))  # the new log has them
            yield log

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def missions(self) -> list[Mission]:
        query = "SELECT number, name, started, after FROM missions ORDER BY after, number"
        return [Mission(*row) for row in self._all(query)]

    def mission(self, name: str) -> Mission:
        missions = {mission.name: mission for mission in self.missions()}
        if name not in missions:
            raise InputError(f"{self.path}: no mission {name!r}; it has {', '.join(missions)}")
        return missions[name]

    def results(self, after: int = 0, limit: int = PAGE_RESULTS) -> list[Record]:
        return [record for _, record in self._page(after, limit)]

    def all_results(self, mission: Mission | None = None) -> Iterator[Record]:
        return (record for _, record in self._results_with_chips(mission))

    def sightings(self, mission: Mission | None = None) -> Iterator[Record]:
        """The results, less those of chips that were sent only to teach from."""
        unmarked = set(self.unmarked_examples())
        for record in self.all_results(mission):
            if not (record.is_example or (record.mission is None and record.id in unmarked)):
                yield record

    def inputs(self, mission: Mission | None = None) -> Iterator[StoredInput]:
        for chip, group in groupby(self._results_with_chips(mission), lambda pair: pair[0]):
            try:
                submission = self._submission(chip)
            except (InputError, DamagedLogError):
                submission = None
            yield StoredInput([record for _, record in group], submission)

    def has(self, *ids: str) -> bool:
        """Whether any mission has used any of these ids."""
        return any(self._all("SELECT 1 FROM chips WHERE id = ?", identity) for identity in ids)

    def submission_of(self, sequence: int) -> Submission | None:
        """The chip or strip from which a result came, unless its pixels have been evicted."""
        return self._submission(self._one("SELECT chip FROM results WHERE sequence = ?", sequence))

    def submission(self, identity: str) -> Submission | None:
        """The latest chip of that id, unless its pixels have been evicted."""
        return self._submission(self._one("SELECT max(number) FROM chips WHERE id = ?", identity))

    def contact(self, identity: str) -> Record | None:
        """The result of an object that was found in the latest strip of its id."""
        strip = identity.rpartition("@")[0]
        if (chip := self._one("SELECT max(number) FROM chips WHERE id = ?", strip)) is None:
            return None
        query = (
            "SELECT sequence FROM results WHERE chip = ? AND instr(record, ?) "
            "ORDER BY sequence DESC LIMIT 1"
        )
        sequence = self._one(query, chip, f'"id":{msgspec.json.encode(identity).decode()},')
        return self.results(sequence - 1, 1)[0] if sequence else None

    def gallery(self) -> "Gallery | None":
        """The last gallery that was in service, with what it was taught in the field."""
        from echosight_runtime.recognition.gallery import Gallery

        content = self.note("gallery")
        return Gallery.from_bytes(content) if content else None

    def field_galleries(self) -> list[Path]:
        """The file of every gallery that was ever extended in the field."""
        from echosight_runtime.daemon.field_galleries import FieldGalleries

        return FieldGalleries(self.path.with_name(GALLERY_FOLDER)).files()

    def unmarked_examples(self) -> list[str]:
        """Version 1 did not mark examples. They are the chips in its gallery that have no place."""
        if self.note("gallery replaces") is None:
            return msgspec.json.decode(self.note("unmarked examples") or "[]", type=list[str])
        gallery = self.gallery()
        taught = {example.id for example in gallery.examples} if gallery else set()
        return [
            record.id
            for record in self.all_results()
            if record.id in taught and not (record.position or record.detection)
        ]

    def sensor(self) -> Sensor:
        return msgspec.json.decode(self.note("sensor") or "{}", type=Sensor)

    def detector(self) -> "Detector":
        from echosight_runtime.detection.scene import Detector

        return msgspec.json.decode(self.note("detector") or "{}", type=Detector)

    def note(self, name: str) -> Any:
        return self._one("SELECT value FROM notes WHERE name = ?", name)

    def _results_with_chips(self, mission: Mission | None) -> Iterator[tuple[int, Record]]:
        after = mission.after if mission else 0
        while page := self._page(after, PAGE_RESULTS):
            for chip, record in page:
                if mission is None or mission.name == (record.mission or FIRST_MISSION):
                    yield chip, record
            after = record.sequence or 0

    def _page(self, after: int, limit: int) -> list[tuple[int, Record]]:
        query = (
            "SELECT sequence, chip, CAST(record AS BLOB) FROM results "
            "WHERE sequence > ? ORDER BY sequence LIMIT ?"
        )
        rows = self._all(query, after, limit)
        return [(chip, _decoded(sequence, text)) for sequence, chip, text in rows]

    def _submission(self, number: int) -> Submission | None:
        query = f"SELECT {STORED_CHIP} WHERE number = ?"
        rows = self._all(query, number)
        return self._loaded(StoredChip(*rows[0]), verify=True) if rows else None

    def _loaded(self, chip: StoredChip, verify: bool) -> Submission | None:
        content = (
            self._one("SELECT content FROM pixels WHERE chip = ?", chip.number)
            if chip.file is None
            else read_pixels(self._pixel_folder, Extent(chip.file, chip.start, chip.size))
        )
        if not isinstance(content, bytes):  # evicted, or garbled
            return None
        if verify and checksum(content) != chip.checksum:
            raise InputError("its pixels were damaged in the mission log")
        return Submission(decoded_header(chip.header), content, chip.source)

    def _all(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error) from error

    def _one(self, query: str, *values: Any) -> Any:
        return next((value for (value,) in self._all(query, *values)), None)

    def _explained(self, error: sqlite3.Error) -> StoreError:
        explanation = database.explained(error)
        if isinstance(explanation, DamagedLogError):
            self.damage = str(explanation)
            return DamagedLogError(f"{self.path} is damaged ({explanation})")
        return explanation


def decoded_header(text: bytes) -> ChipHeader:
    try:
        return _HEADER.decode(text)
    except (msgspec.MsgspecError, TypeError, UnicodeDecodeError) as error:
        raise InputError(f"what is stored of it cannot be used: {error}") from error


def _decoded(sequence: int, text: bytes) -> Record:
    """One garbled result must not hide those after it."""
    try:
        record = _RECORD.decode(text)
    except (msgspec.MsgspecError, TypeError, UnicodeDecodeError) as error:
        record = failure_record(f"result {sequence}", "", f"unreadable in the mission log: {error}")
    if record.sequence == sequence:
        return record
    return msgspec.structs.replace(record, sequence=sequence)
