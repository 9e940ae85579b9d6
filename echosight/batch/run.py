"""The main job: every chip or detection in some files, refocused and named."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from echosight.batch.inputs import Reading, failure, processed
from echosight.batch.journal import Journal
from echosight.report.cards import make_card, make_overview
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import SideLooking
from echosight_runtime.data.records import Record, printable, result_record
from echosight_runtime.errors import InputError
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.record_files import flat, write_csv, write_geojson
from echosight_runtime.recognition.gallery import Gallery
from echosight_train.progress import progress

if TYPE_CHECKING:
    from echosight_runtime.detection.scene import Detector

REPORT_FILE = "report.html"


@dataclass(frozen=True)
class Run:
    chain: Chain
    gallery: Gallery | None
    reading: Reading
    detector: "Detector | None" = None
    two_sided: bool = False

    @property
    def _reading(self) -> Reading:
        """With what the gallery recorded standing for whatever is still unstated."""
        recorded = self.gallery.sensor if self.gallery else Sensor()
        return replace(self.reading, sensor=self.reading.sensor.over(recorded))

    def records(self, files: Sequence[Path], out: Path | None) -> Iterator[Record]:
        """Yield a record a chip. With `out`, go on from an earlier run and then write its files."""
        if out is None:
            yield from unique_ids(self._records(files, None))
            return
        models = (self.chain.bundle.id, self.chain.estimators, self.gallery and self.gallery.id)
        settings = repr((models, self.reading, self.detector, self.two_sided))
        with closing(Journal(out, settings)) as journal:
            given: list[Record] = []
            named = []
            for record in unique_ids(_noting(self._records(files, journal), given)):
                named.append(record)
                yield record
            self._write(out, files, given, named, journal)
            journal.forget_others()

    def _records(self, files: Sequence[Path], journal: Journal | None) -> Iterator[Record]:
        gallery_id = self.gallery.id if self.gallery else None
        items = (
            item
            for path in progress(files, "files", len(files))
            for item in self._items(path, journal)
        )
        failed, current = set(), None
        for outcome in processed(items, self.chain, self.gallery):
            source = outcome.source if isinstance(outcome, Record) else outcome[0].source or ""
            record = (
                outcome
                if isinstance(outcome, Record)
                else result_record(*outcome, self.chain.bundle.id, gallery_id)
            )
            if record.error:
                failed.add(source)
            if journal:
                if current and current != source and current not in failed:
                    journal.finish(current)
                if not isinstance(outcome, Record) and not record.error:
                    journal.add(source, record, make_card(*outcome))
            current = source
            yield record
        if journal and current and current not in failed:
            journal.finish(current)

    def _items(self, path: Path, journal: Journal | None) -> Iterator[Chip | Record]:
        """What is still to do in a file, with the records of what is done in their places."""
        done = journal.records(str(path)) if journal else {}
        if journal and journal.is_finished(str(path)):
            yield from done.values()
            return
        for item in self._detections(path, journal) if self.detector else self._reading.chips(path):
            yield done.get(printable(item.id or ""), item)

    def _detections(self, path: Path, journal: Journal | None) -> Iterator[Chip | Record]:
        assert self.detector
        try:
            for scene in self._reading.open(path):
                if self.two_sided:
                    scene = scene.with_defaults(geometry=SideLooking(side="both"))
                    if getattr(scene.geometry, "side", None) != "both":
                        raise InputError("its own geometry contradicts --two-sided")
                survey = self.detector.survey(scene)
                if journal:
                    journal.add_scene(str(path), make_overview(scene, survey.levels))
                yield from self.detector.chips(scene, survey)
        except InputError as error:
            yield failure(path, error)

    def _write(
        self,
        out: Path,
        files: Sequence[Path],
        given: list[Record],
        named: list[Record],
        journal: Journal,
    ) -> None:
        from echosight.report.page import write_report

        with whole_file(out / "results.jsonl") as draft:
            draft.write_text("".join(record.json() + "\n" for record in named), "utf-8")
        write_csv(out / "results.csv", map(flat, named))
        write_geojson(out / "results.geojson", map(flat, named))
        cards = (journal.card(record.source, record.id) for record in given)
        overviews = (overview for path in files for overview in journal.overviews(str(path)))
        write_report(out / REPORT_FILE, named, cards, overviews, self.gallery, self.reading.choice)


def unique_ids(records: Iterator[Record]) -> Iterator[Record]:
    """Sidecars can give two chips one id, so a repeat gets a number."""
    uses: Counter[str] = Counter()
    for record in records:
        identity = record.id
        while identity in uses:
            uses[record.id] += 1
            identity = f"{record.id}~{uses[record.id]}"
        uses[identity] = 1
        yield msgspec.structs.replace(record, id=identity)


def _noting(records: Iterator[Record], noted: list[Record]) -> Iterator[Record]:
    for record in records:
        noted.append(record)
        yield record
