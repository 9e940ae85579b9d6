"""The files that `run --out` and `log --out` both write."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from echosight.batch.journal import Journal
from echosight.report import page
from echosight.report.scenes import view_of
from echosight.report.tiles import scene_tiles
from echosight_runtime.data.chip import Chip, why_unlocated
from echosight_runtime.data.coverage import Coverage
from echosight_runtime.data.merging import Contact, merge_sightings
from echosight_runtime.data.records import Record, printable
from echosight_runtime.data.swath import Swath
from echosight_runtime.files import record_files
from echosight_runtime.files.atomic import begins_with, refuse_overwriting, whole_file
from echosight_runtime.files.kml import is_our_kml, write_kml
from echosight_runtime.files.labels import Origin
from echosight_runtime.files.map_files import footprint, is_our_geotiff, write_geotiff
from echosight_runtime.files.readers.stored import Choice
from echosight_runtime.recognition.gallery import Gallery
from echosight_runtime.streaming import alongside

REPORT_FILE = "report.html"
LINES_FOLDER = "lines"
_KINDS: dict[str, Callable[[Path], bool]] = {
    "results.jsonl": begins_with(rb'{"version":\d+,"id":"'),
    "results.csv": record_files.is_our_csv,
    "results.geojson": record_files.is_our_geojson,
    "results.kml": is_our_kml,
    "coverage.geojson": record_files.is_our_geojson,
    REPORT_FILE: page.is_our_report,
}
log = logging.getLogger("echosight.results")


class Finding(NamedTuple):
    """A record, and where the journal has its pictures."""

    record: Record
    key: str
    journal_id: str
    """Its id before a number was added to make that unique."""
    sequence: int | None = None
    """In a mission log, that of the chip or strip from which it came."""


class ResultsFolder:
    def __init__(self, path: Path, inputs: Sequence[Path]) -> None:
        """Refuses at once a folder in which something else would be replaced."""
        for name, is_ours in _KINDS.items():
            refuse_overwriting(path / name, inputs, is_ours)
        self.path, self._inputs = path, inputs
        self.journal = Journal(path)

    def close(self) -> None:
        self.journal.close()

    def add_scene(
        self, key: str, scene: Chip, name: str, sequence: int | None = None, threads: int = 1
    ) -> None:
        """Keep what the files will show of a scene. A sonar line also goes to `name`.tif."""
        outlines, geotiff = footprint(scene), None
        tiles = scene_tiles(scene, threads)
        if outlines and isinstance(scene.geometry, Swath):
            geotiff = f"{LINES_FOLDER}/{name}.tif"
            refuse_overwriting(self.path / geotiff, self._inputs, is_our_geotiff)
            # Side by side, the two also share the rendering of the line's rows.
            mapping = partial(write_geotiff, scene, self.path / geotiff, threads)
            tiles = alongside(mapping, tiles, threads)
        coverage = Coverage(
            printable(scene.id or ""),
            printable(scene.source or ""),
            time=scene.time,
            footprint=outlines,
            unlocated=None if outlines else why_unlocated(scene),
            geotiff=geotiff,
        )
        self.journal.add_scene(key, coverage, view_of(scene, sequence), tiles)

    def is_whole(self, key: str) -> bool:
        """Whether an earlier run finished this input, and nothing of it has been removed since."""
        named = (coverage.geotiff for coverage, _ in self.journal.scenes(key))
        return self.journal.is_finished(key) and all((self.path / n).exists() for n in named if n)

    def write(
        self,
        findings: Sequence[Finding],
        sources: Mapping[str, str],
        merge_m: float,
        gallery: Gallery | None,
        choice: Choice = Choice(),
    ) -> None:
        """`sources` has the key of every input, with the file in which `enroll` will find it."""
        records = [finding.record for finding in findings]
        contacts = merge_sightings(records, merge_m)
        rows, scenes = record_files.contact_rows(contacts), dict(self._scenes(findings, sources))
        coverage = [scene.coverage for scene in scenes.values()]
        errors = [each.error for each in records] + [each.error for each in coverage]
        if errors and all(errors) and self._has_results():
            log.warning("nothing could be read, so %s keeps its earlier results", self.path)
            return
        with whole_file(self.path / "results.jsonl") as draft:
            draft.write_bytes(msgspec.json.Encoder().encode_lines(records))
        record_files.write_csv(self.path / "results.csv", rows)
        record_files.write_geojson(self.path / "results.geojson", rows)
        record_files.write_coverage(self.path / "coverage.geojson", coverage)
        write_kml(self.path / "results.kml", rows, coverage)
        shown = list(self._shown(contacts, rows, findings, sources, scenes))
        page.write_report(self.path / REPORT_FILE, shown, list(scenes.values()), gallery, choice)
        self.journal.keep_only(sources)
        log.info("report: %s", self.path / REPORT_FILE)

    def _has_results(self) -> bool:
        return any((self.path / name).exists() for name in _KINDS)

    def _scenes(
        self, findings: Sequence[Finding], sources: Mapping[str, str]
    ) -> Iterator[tuple[tuple[str, str], page.ShownScene]]:
        """Each scene with its outcome, and each input that failed before it gave one."""
        counts = Counter(map(_scene_of, findings))
        failures: dict[str, dict[str, Record]] = {key: {} for key in sources}
        for record, key, identity, _ in findings:
            if record.error and not record.detection:
                failures[key][identity] = record
        for key, source in sources.items():
            for coverage, view in self.journal.scenes(key):
                failure = failures[key].pop(coverage.id, None)
                outcome = msgspec.structs.replace(
                    coverage, contacts=counts[key, coverage.id], error=failure and failure.error
                )
                sizes = self.journal.level_bytes(key, coverage.id)
                tiles = partial(self.journal.tiles, key, coverage.id)
                yield (key, coverage.id), page.ShownScene(outcome, source, view, sizes, tiles)
            for identity, failure in failures[key].items():
                outcome = Coverage(failure.id, failure.source, error=failure.error)
                yield (key, identity), page.ShownScene(outcome, source, None, [], lambda _: ())

    def _shown(
        self,
        contacts: Iterable[Contact],
        rows: Iterable[record_files.Row],
        findings: Sequence[Finding],
        sources: Mapping[str, str],
        scenes: Mapping[tuple[str, str], page.ShownScene],
    ) -> Iterator[page.ShownContact]:
        finding_of = {id(finding.record): finding for finding in findings}
        numbers = {scene: number for number, scene in enumerate(scenes)}

        def sighting(finding: Finding) -> page.Sighting:
            record, source = finding.record, sources[finding.key]
            # With no pixels left, a mission's result must still be named in a labels file.
            gone = Origin(record.scene_id or record.id, sequence=finding.sequence)
            if record.detection:
                scene = scenes.get(_scene_of(finding))
                origin = None if scene and scene.view else gone
                number = numbers.get(_scene_of(finding))
                return page.Sighting(record.id, source, number, record.detection.bounds, origin)
            card = self.journal.card(finding.key, finding.journal_id)
            return page.Sighting(record.id, source, origin=card.origin if card else gone)

        for number, (contact, row) in enumerate(zip(contacts, rows, strict=True)):
            seen = [finding_of[id(record)] for record in contact.sightings]
            pictured = number < page.MAX_PICTURED
            yield page.ShownContact(
                {name: value for name, value in row.items() if value is not None},
                list(map(sighting, seen)),
                self.journal.card(seen[0].key, seen[0].journal_id) if pictured else None,
                contact.record.focus.reason if contact.record.focus else None,
            )


def is_map_in(folder: Path, path: Path) -> bool:
    """Whether `path` is a sonar line that an earlier run wrote into `folder`."""
    inside = path.parent.name == LINES_FOLDER and path.parent.parent.resolve() == folder.resolve()
    return inside and is_our_geotiff(path)


def _scene_of(finding: Finding) -> tuple[str, str]:
    return finding.key, finding.journal_id.rpartition("@")[0] if finding.record.detection else ""
