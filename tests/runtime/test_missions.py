import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from echosight import Chip, Gallery, InputError, Ping, Sonar
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.model_manager import ModelManager
from echosight_runtime.daemon.ping_batch import PingBatch
from echosight_runtime.daemon.ping_store import PingStore
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.records import Record

FROZEN = ROOT / "tests/frozen"


def chip(identity, value=1, **facts):
    return Submission.of(Chip(np.full((8, 8), value, "f4"), id=identity, **facts))


def finish(store):
    return store.finish([(job, [Record(1, job.id, "")]) for job in store.claim()])


def opened(folder):
    return closing(Store(folder / "mission.sqlite", 2**30, 100))


@pytest.fixture
def started(state, pipeline):
    """Starts as a daemon does, runs an action, stops, and gives the classes in service."""

    def start(gallery="", action=lambda manager, store: None):
        with opened(state) as store:
            settings = DaemonSettings(gallery=str(gallery))
            manager = ModelManager(settings, store, lambda _: pipeline.chain)
            action(manager, store)
            return set(manager.models.gallery.classes) if manager.models.gallery else set()

    return start


@pytest.fixture
def teach(fleet, rng):
    def action(label):
        def teaching(manager, store):
            example = Chip(fleet.chip("stranger", rng), id=label, range_direction="up")
            store.accept([Submission.of(example)])
            manager.enrol([label], label)

        return teaching

    return action


@pytest.fixture
def other_file(state, pipeline, fleet, rng):
    pipeline.enroll([fleet.chip("dozer", rng)], ["other"], range_direction="up").save(state / "o")
    return state / "o"


def test_ids_are_unique_within_a_mission_and_numbers_run_on(state):
    with opened(state) as store:
        store.accept([chip("a")])
        finish(store)
        store.accept([chip("b")])  # still waiting when the mission ends
        assert store.start_mission("dive 2").name == "dive 2"
        acks = store.accept([chip("a", 2), chip("a", 2), chip("a", 3)])
        assert [ack.status for ack in acks] == ["stored", "duplicate", "refused"]
        finish(store)
    with MissionLog.open(state) as log:
        assert [
            [(record.id, record.sequence) for record in log.all_results(mission)]
            for mission in log.missions()
        ] == [[("a", 1), ("b", 2)], [("a", 3)]]
        assert [each.submission.chip().image[0, 0] for each in log.inputs()] == [1, 1, 2]
        assert log.submission_of(1).chip().image[0, 0] == 1
        with pytest.raises(InputError, match="it has 1, dive 2"):
            log.mission("dive 3")


def test_a_request_for_a_mission_may_be_repeated_but_a_name_may_not(state):
    with opened(state) as store:
        store.accept([chip("a")])
        assert [store.start_mission(name).name for name in (None, None, "4", "4")] == list("2244")
        store.accept([chip("a")])
        assert store.start_mission(None).name == "5"
        with pytest.raises(InputError, match="already been a mission '2'"):
            store.start_mission("2")
    with opened(state) as store:
        assert store.committed.current.name == "5"


def test_a_mission_that_has_taken_anything_gives_way_to_the_next(state):
    with opened(state) as store:
        PingStore(store, Sonar()).accept(PingBatch.of([Ping(1, 20, np.ones(16), None)], "s"))
        assert store.start_mission(None).name == "2"
        store.accept([chip("a")])
        with store.transaction(synced=False):  # the end of a line, which keeps its own mission
            store.insert(chip("s/0/0"), "1")
        assert store.start_mission(None).name == "3"


def test_the_same_pixels_described_differently_are_no_duplicate(state):
    first = chip("a", range_direction="up", pixel_spacing=0.2, time=1)
    again = chip("a", range_direction="up", pixel_spacing=(0.2, 0.2), time=2)
    corrected = chip("a", range_direction="left", pixel_spacing=0.2)
    with opened(state) as store:
        acks = store.accept([first, again, corrected])
    assert [ack.status for ack in acks] == ["stored", "duplicate", "refused"]
    assert "described differently" in acks[2].detail
    assert "another time" in acks[1].detail
    with opened(state) as store:
        same, steeper = store.accept([first, Submission.of(replace(first.chip(), grazing_deg=40))])
    assert (same.detail, steeper.status) == (None, "refused")


def test_field_examples_return_with_the_gallery_that_they_extended(
    state, started, teach, gallery, gallery_file, other_file
):
    taught = {*gallery.classes, "crate"}
    assert started(gallery_file, teach("crate")) == taught
    assert started("", teach("alone")) == {"alone"}
    with pytest.raises(InputError):
        started(state / "typo.gallery")
    assert started(other_file) == {"other"}
    warned, [saved] = [], state.glob(f"galleries/extends-{gallery.id}.gallery")
    started(shutil.copy(saved, state), lambda manager, _: warned.extend(manager.warnings()))
    assert [warning.rpartition("/")[2] for warning in warned] == ["extends-none.gallery"]
    assert (started(gallery_file), started()) == (taught, {"alone"})
    with MissionLog.open(state) as log:
        assert {frozenset(Gallery.load(path).classes) for path in log.field_galleries()} == {
            frozenset(taught),
            frozenset({"alone"}),
        }
    (state / "mission.sqlite").unlink()
    assert started(gallery_file) == taught


def test_a_reload_destroys_no_field_examples(
    state, started, teach, gallery, gallery_file, other_file
):
    def reloading(path, as_saved=False):
        return lambda manager, _: manager.reload(path, None, as_saved)

    started(gallery_file, teach("crate"))
    assert started(gallery_file, reloading(other_file)) == {"other"}
    assert started(gallery_file, teach("drum")) == {"other", "drum"}
    assert started(gallery_file, reloading(gallery_file)) == {*gallery.classes, "crate"}
    assert started(other_file) == {"other", "drum"}
    assert started(gallery_file, reloading(gallery_file, as_saved=True)) == set(gallery.classes)
    assert started(gallery_file) == set(gallery.classes)
    with MissionLog.open(state) as log:
        assert any("crate" in Gallery.load(path).classes for path in log.field_galleries())


def test_a_log_of_version_1_is_read_whole_and_unchanged(state):
    shutil.copy(FROZEN / "mission-1/mission.sqlite", state)
    printed = (FROZEN / "mission-1/log.jsonl").read_text().splitlines()
    with MissionLog.open(state) as log:
        records = list(log.all_results(log.mission("1")))
        for record, line in zip(records, map(json.loads, printed), strict=True):
            today = json.loads(record.json())
            assert today.pop("detection", {}).items() >= line.pop("detection", {}).items()
            assert today == line
        assert [record.sequence for record in log.sightings()] == [*range(1, 7), *range(9, 14)]
        shapes = [each.submission.chip().shape for each in log.inputs()]
        assert shapes == [(128, 128)] * 8 + [(224, 400)]
        assert log.gallery().classes["crate"] == 2
    original = (FROZEN / "mission-1/mission.sqlite").read_bytes()
    assert (state / "mission.sqlite").read_bytes() == original


def test_a_log_of_version_2_opens_whole_with_its_waiting_chip_and_pings(state):
    shutil.copy(FROZEN / "mission-2/mission.sqlite", state)
    with opened(state) as store:
        assert [mission.name for mission in store.missions()] == ["1", "dive"]
        assert [(r.id, r.mission, r.is_example) for r in store.all_results()] == [
            ("a", "1", False),
            ("a", "dive", True),
        ]
        [job] = store.claim()
        np.testing.assert_array_equal(job.submission.chip().image, np.eye(16))
        pings = PingStore(store, Sonar())
        [stored] = pings.unread()
        assert [ping.fix.latitude for ping in stored.batch().pings()] == [50, 50.0001]
        assert pings.navigation.at(0.5).latitude == pytest.approx(50.00005)


def test_a_daemon_goes_on_in_a_log_of_version_1_and_loses_nothing(state, started):
    shutil.copy(FROZEN / "mission-1/mission.sqlite", state)
    with MissionLog.open(state) as log:
        before = list(log.all_results()), list(log.sightings())
        first = next(log.inputs()).submission
    assert started() == set()  # with the wrong gallery, as if by mistake
    assert "crate" in started(FROZEN / "mission-1/fleet.gallery")
    with opened(state) as store:
        assert (list(store.all_results()), list(store.sightings())) == before
        assert store.accept([first])[0].status == "duplicate"
        store.start_mission(None)
        assert store.accept([replace(first, source="again")])[0].status == "stored"
        assert [(record.sequence, record.mission) for record in finish(store)] == [(14, "2")]
