"""The main job: every chip or detection in some files, refocused and named."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from echosight.batch.inputs import Reading, failure, processed
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import SideLooking, is_two_sided
from echosight_runtime.data.lazy_image import RowConsumer
from echosight_runtime.data.records import Record, printable, result_record
from echosight_runtime.data.results import Result
from echosight_runtime.defaults import MERGE_M
from echosight_runtime.errors import BackendError, InputError, OutputError, describe
from echosight_runtime.files.names import DistinctNames
from echosight_runtime.files.readers.files import files_behind
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.recognition.gallery import Gallery
from echosight_train.progress import progress

if TYPE_CHECKING:
    from echosight.batch.given_boxes import GivenBoxes
    from echosight.batch.results_folder import ResultsFolder
    from echosight_runtime.detection.scene import Detector


class _Filing(NamedTuple):
    """Where one input's work is kept."""

    folder: "ResultsFolder"
    key: str
    name: str
    """For its maps: no other input has the same."""


@dataclass(frozen=True)
class Run:
    chain: Chain
    gallery: Gallery | None
    reading: Reading
    detector: "Detector | None" = None
    two_sided: bool = False
    merge_m: float = MERGE_M
    boxes: "GivenBoxes | None" = None

    @property
    def _takes_scenes(self) -> bool:
        return bool(self.detector or self.boxes)

    def records(self, files: Sequence[Path], out: Path | None) -> Iterator[Record]:
        """Yield a record a chip. With `out`, go on from an earlier run and then write its files."""
        if out is None:
            items = (item for path in _counted(files) for item in self._items(path, None))
            yield from map(
                UniqueIds(), map(self._record, processed(items, self.chain, self.gallery))
            )
            return
        from echosight.batch.results_folder import Finding, ResultsFolder

        findings, numbered, names = [], UniqueIds(), DistinctNames()
        with closing(ResultsFolder(out, files)) as folder:
            named = ((path, names(path.stem)) for path in files)
            filings = {path: _Filing(folder, self._key(path, name), name) for path, name in named}
            for key, record in self._journalled(filings):
                findings.append(Finding(numbered(record), key, record.id))
                yield findings[-1].record
            sources = {filing.key: printable(str(path)) for path, filing in filings.items()}
            # Ready-cut chips keep a row each, wherever they lie.
            merge_m = self.merge_m if self._takes_scenes else 0
            folder.write(findings, sources, merge_m, self.gallery, self.reading.choice)

    def _journalled(self, filings: dict[Path, _Filing]) -> Iterator[tuple[str, Record]]:
        """Each record with the key of its input, once the journal has it."""
        from echosight.report.cards import make_card

        # Chips are processed in batches, so reading runs some files ahead of the results.
        begun: deque[_Filing] = deque()
        owners: deque[_Filing] = deque()
        failed: set[str] = set()

        def items() -> Iterator[Chip | Record]:
            for path in _counted(list(filings)):
                begun.append(filings[path])
                for item in self._items(path, filings[path]):
                    owners.append(filings[path])
                    yield item

        def finish_until(current: _Filing | None) -> None:
            while begun and begun[0] is not current:
                folder, key, _ = begun.popleft()
                if key not in failed:
                    folder.journal.finish(key)

        for outcome in processed(items(), self.chain, self.gallery):
            filing, record = owners.popleft(), self._record(outcome)
            finish_until(filing)
            if record.error:
                failed.add(filing.key)
            elif not isinstance(outcome, Record):
                chip, result = outcome
                filing.folder.journal.add(filing.key, record, make_card(chip, result.focused))
            yield filing.key, record
        finish_until(None)

    def _record(self, outcome: tuple[Chip, Result] | Record) -> Record:
        if isinstance(outcome, Record):
            return outcome
        gallery_id = self.gallery.id if self.gallery else None
        return result_record(*outcome, self.chain.bundle.id, gallery_id)

    def _items(self, path: Path, filing: _Filing | None) -> Iterator[Chip | Record]:
        """What is still to do in a file, with the records of what is done in their places."""
        # The key knows nothing of the files that boxes come from, so those are always done again.
        done = filing.folder.journal.records(filing.key) if filing and not self.boxes else None
        if filing and done is not None and filing.folder.is_whole(filing.key):
            yield from done.values()
            return
        recorded = self.gallery.sensor if self.gallery else Sensor()
        reading = replace(self.reading, sensor=self.reading.sensor.over(recorded))
        try:
            items = reading.chips(path)
            if self._takes_scenes:
                geometry = SideLooking(side="both") if self.two_sided else None
                items = self._found(reading.open(path, geometry, self._row_consumer()), filing)
            for item in items:
                yield (done or {}).get(printable(item.id or ""), item)
        except (BackendError, OutputError):
            raise  # the device or the disk is at fault, and not this input
        except Exception as error:
            yield failure(path, describe(error))

    def _row_consumer(self) -> RowConsumer | None:
        return (
            self.detector.row_consumer(self.chain.search(self.gallery)) if self.detector else None
        )

    def _found(self, scenes: Sequence[Chip], filing: _Filing | None) -> Iterator[Chip | Record]:
        for number, scene in enumerate(scenes):
            try:
                if self.two_sided and not is_two_sided(Ground.of(scene).geometry):
                    raise InputError("its own geometry contradicts --two-sided")
                if self.boxes and len(scenes) > 1:
                    raise InputError("is one of a stack, and --boxes cannot say which it means")
                prepared = self.chain.prepare(scene, self.gallery)
                if self.boxes:
                    yield from self.chain.cut(prepared, self.boxes.of(scene))
                elif self.detector:
                    yield from self.chain.detect(prepared, self.detector, self.gallery)
                if filing:
                    name = f"{filing.name}#{number}" if len(scenes) > 1 else filing.name
                    filing.folder.add_scene(
                        filing.key, prepared.scene, name, threads=self.chain.threads
                    )
            except InputError as error:
                yield failure(Path(scene.source or ""), error, scene.id)

    def _key(self, path: Path, name: str) -> str:
        """Changes with the file, the name of its maps, the models and the options."""
        states = []
        with suppress(OSError, InputError):  # reading it will fail too, and say why
            for found in map(Path.stat, files_behind(path)):
                states.append((found.st_size, found.st_mtime_ns, found.st_ctime_ns))
        return hashlib.sha256(ascii((str(path), name, states, self._setup)).encode()).hexdigest()

    @cached_property
    def _setup(self) -> str:
        """The models and options, which are the same for every file."""
        bundle = self.chain.bundle
        models = bundle.id, *map(bundle.network_id, bundle.networks), self.chain.estimators
        gallery_id = self.gallery and self.gallery.id
        options = self.reading, self.detector, self.two_sided, bool(self.boxes)
        return ascii((models, gallery_id, options))


class UniqueIds:
    """Sidecars can give two chips one id, so a repeat gets a number."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, record: Record) -> Record:
        identity = record.id
        while identity in self._uses:
            self._uses[record.id] += 1
            identity = f"{record.id}~{self._uses[record.id]}"
        self._uses[identity] = 1
        return msgspec.structs.replace(record, id=identity)


def _counted(files: Sequence[Path]) -> Iterable[Path]:
    return progress(files, "files", len(files))
