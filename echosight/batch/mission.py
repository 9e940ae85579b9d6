"""A mission log's results as the files of a run, with pictures of what the vehicle saw."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from echosight.batch.results_folder import Finding, ResultsFolder
from echosight.report.cards import Card, make_card
from echosight_runtime.chain import Chain
from echosight_runtime.daemon.mission_log import Mission, MissionLog
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.coverage import Coverage
from echosight_runtime.data.records import Record, printable
from echosight_runtime.detection.cutting import cut_chip
from echosight_runtime.files.names import DistinctNames
from echosight_runtime.focus.chips import unchanged
from echosight_train.progress import progress

EVICTED = "its pixels, and its geometry with them, are no longer in the mission log"


def write_mission(
    log: MissionLog, mission: Mission | None, out: Path, chain: Chain, merge_m: float
) -> None:
    """The results are those that were stored. `chain` only makes the refocused pictures again."""
    gallery, names = log.gallery(), DistinctNames()
    sensor = log.sensor().over(gallery.sensor if gallery else Sensor())
    wanted = {record.sequence for record in log.sightings(mission)}
    findings: list[Finding] = []
    sources = {}
    with closing(ResultsFolder(out, [log.path])) as folder:
        folder.journal.keep_only(())  # pixels may have been evicted, or the log replaced, since
        for stored in progress(log.inputs(mission), "stored images"):
            if (own := stored.records[-1]).sequence not in wanted:
                continue
            key, image = str(own.sequence), _image(stored.submission, own, sensor)
            sources[key] = printable(str(log.path))
            if image and stored.submission and stored.submission.header.detect:
                image = chain.prepare(image).scene
                folder.add_scene(key, image, names(own.id), own.sequence, chain.threads)
            elif own.contacts is not None:
                coverage = Coverage(own.id, own.source, time=own.time, unlocated=EVICTED)
                folder.journal.add_scene(key, coverage, None, ())
            records = [record for record in stored.records if record.contacts is None]
            findings += [Finding(record, key, record.id, own.sequence) for record in records]
            for record, card in _cards(image, records, chain) if image else ():
                folder.journal.add(key, record, card)
        folder.write(findings, sources, merge_m, gallery)


def _image(submission: Submission | None, own: Record, sensor: Sensor) -> Chip | None:
    """None for one that could not be used on the vehicle either."""
    if submission is None or own.error:
        return None
    return submission.chip().with_defaults(**sensor.facts())


def _cards(image: Chip, records: list[Record], chain: Chain) -> Iterator[tuple[Record, Card]]:
    for record in records:
        if record.focus is None:
            continue
        chip = _round_detection(image, record) if record.detection else image
        focused = chain.process([chip], None)[0].focused if record.focus.rounds else unchanged(chip)
        yield record, make_card(chip, focused, record.sequence)


def _round_detection(scene: Chip, record: Record) -> Chip:
    assert record.detection
    return cut_chip(scene, record.detection.shifted(-scene.origin[0], -scene.origin[1]).bounds)
