import os
import shutil
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest

from echosight import Chip
from echosight_runtime.daemon.database import DamagedLogError
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.records import Record

PAGE = 16384
RESULTS = 600


def chip(number):
    return Submission.of(Chip(np.full((8, 8), number, "f4"), id=str(number)))


def opened(folder):
    return closing(Store(folder / "mission.sqlite", 2**30, 1000))


def process(store, numbers):
    assert {ack.status for ack in store.accept([chip(n) for n in numbers])} == {"stored"}
    records = []
    while jobs := store.claim():
        records += store.finish([(job, [Record(1, job.id, "x" * 100)]) for job in jobs])
    return records


def overwrite(path, offset, size):
    with path.open("rb+") as stream:
        stream.seek(offset)
        stream.write(np.random.default_rng(0).bytes(size))


def page_of(path, text):
    return path.read_bytes().rindex(text) // PAGE * PAGE


@contextmanager
def unable_to_write(folder):
    folder.chmod(0o555)
    for path in folder.iterdir():
        path.chmod(0o444)
    user = os.geteuid()
    os.seteuid(user or 65534)  # permissions do not bind root
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o700)


@pytest.fixture
def log(state):
    """With finished chips, and one that was acknowledged but is still waiting."""
    with opened(state) as store:
        store.start_mission("dive")
        store.set_notes({"bookmark": 7})
        process(store, range(RESULTS))
        store.accept([chip(RESULTS)])
    return state / "mission.sqlite"


@pytest.mark.parametrize(
    ("damage", "fewest"),
    [
        (lambda path: overwrite(path, 0, 100), RESULTS),
        (lambda path: overwrite(path, 68, 4), RESULTS),
        (lambda path: overwrite(path, 0, PAGE), RESULTS),
        (lambda path: overwrite(path, page_of(path, b'"sequence":300,'), PAGE), RESULTS - 120),
        (lambda path: os.truncate(path, page_of(path, b'"sequence":600,') + 9), RESULTS - 120),
    ],
    ids=["header", "application id", "first page", "a page of results", "truncated"],
)
def test_a_damaged_log_is_set_aside_untouched_and_salvaged(state, log, damage, fewest):
    damage(log)
    content = log.read_bytes()
    with MissionLog.open(state) as damaged:
        salvaged = list(damaged.all_results(damaged.mission("dive")))
        assert f"{len(salvaged)} results could be salvaged" in damaged.damage
    assert fewest <= len(salvaged) <= RESULTS
    assert all(record.id == str(record.sequence - 1) for record in salvaged)
    with opened(state) as store:
        [aside] = store.damaged_logs()
        assert (list(store.all_results()), store.committed.current.name) == (salvaged, "dive")
        assert process(store, [9999])[0].sequence == RESULTS + 1
    assert (aside / log.name).read_bytes() == content


def test_the_new_log_takes_over_waiting_chips_notes_and_ids(state, log):
    overwrite(log, page_of(log, b'"sequence":300,'), PAGE)
    with opened(state) as store:
        [job] = store.claim()
        assert (job.submission.chip().image[0, 0], store.note("bookmark")) == (RESULTS, 7)
        assert store.submission("5").chip().image[0, 0] == 5
        kept, lost = store.accept([chip(1), chip(299)])
        assert (kept.status, lost.status) == ("duplicate", "stored")
    with MissionLog.open(state / "damaged-1") as aside:
        assert aside.submission("5").chip().image[0, 0] == 5


def test_random_damage_never_keeps_a_log_from_going_on(state, log, rng):
    content = log.read_bytes()
    for trial in range(15):
        (folder := state / str(trial)).mkdir()
        (folder / log.name).write_bytes(content)
        shutil.copy(state / "mission.sqlite.sequence", folder)
        for page in rng.integers(len(content) // PAGE, size=2):
            overwrite(folder / log.name, page * PAGE + rng.choice([0, 8, 9000]), 300)
        with opened(folder) as store:
            assert len(list(store.all_results())) > RESULTS / 2
            assert process(store, [9999])[-1].sequence > RESULTS


def test_damage_that_comes_while_it_is_open_is_mended_without_a_gap(state, log):
    offset = page_of(log, b'"sequence":300,')
    with opened(state) as store:
        [job] = store.claim()
        overwrite(log, offset, PAGE)
        store.execute("PRAGMA shrink_memory")
        with pytest.raises(DamagedLogError):
            store.results(290)
        [ack] = store.accept([chip(9999)])
        assert (ack.status, "damaged" in ack.detail) == ("busy", True)
        content = log.read_bytes()
        store.replace_damaged()
        [record] = store.finish([(job, [Record(1, job.id, "")])])
        assert (record.sequence, record.mission, store.committed.waiting) == (
            RESULTS + 1,
            "dive",
            0,
        )
    assert (state / "damaged-1" / log.name).read_bytes() == content


def test_a_locked_log_is_not_taken_for_a_full_disk(state, log):
    with opened(state) as store, closing(sqlite3.connect(log)) as other:
        other.execute("BEGIN IMMEDIATE")
        [ack] = store.accept([chip(9999)])
        assert (ack.status, "locked" in ack.detail) == ("busy", True)
        assert store.submission("0")  # nothing was evicted to make room


def test_a_stored_chip_that_cannot_be_used_is_its_own_error(state):
    with opened(state) as store:
        store.accept([chip(1), chip(2), chip(3)])
        dated_1900 = b'{"type":"chip","id":"1","rows":8,"columns":8,"dtype":"float32","time":-2e9}'
        store.execute("UPDATE chips SET header = ? WHERE id = '1'", dated_1900)
    overwrite(state / "mission.sqlite.pixels/1", 300, 9)
    with opened(state) as store:
        dated, garbled, sound = store.claim()
    assert ("$.time" in dated.error, "damaged" in garbled.error, sound.error) == (True, True, None)


@pytest.mark.parametrize("garbled", ["start = -1", "size = 1e15", "size = 'x'", "file = NULL"])
def test_a_garbled_place_of_pixels_is_its_chips_own_error(state, garbled):
    with opened(state) as store:
        store.accept([chip(1), chip(2)])
        store.execute(f"UPDATE extents SET {garbled} WHERE chip = 1")
        [first, *rest] = store.claim()
        [second] = rest or store.claim(first.number)
    assert ("damaged" in first.error, second.submission.chip().image[0, 0]) == (True, 2)


@pytest.mark.parametrize("loss", ["deleted", "emptied", "older copy", "older copy after a kill"])
def test_sequence_numbers_never_start_again(state, log, loss):
    older, numbering = log.read_bytes(), state / "mission.sqlite.sequence"
    with opened(state) as store:
        last = process(store, [7000, 7001])[-1].sequence
        as_at_a_kill = numbering.read_bytes()
    log.unlink()
    if loss != "deleted":
        log.write_bytes(older if "older" in loss else b"")
    if "kill" in loss:
        numbering.write_bytes(as_at_a_kill)
    with opened(state) as store:
        assert store.committed.sequence >= last
        assert last in store.skipped


@pytest.mark.parametrize("left", [[""], ["", "-wal"], ["", "-wal", "-shm"]], ids="+".join)
def test_a_stopped_daemons_log_is_read_from_read_only_media(state, log, left):
    state.chmod(0o755)
    (media := state / "media").mkdir()
    with opened(state) as store:
        process(store, [9999])  # this result is only in the write-ahead file
        for suffix in left:
            shutil.copy(f"{log}{suffix}", media)
    with unable_to_write(media), MissionLog.open(media) as copy:
        assert len(list(copy.all_results())) == RESULTS + 2 * ("-wal" in left)
        assert copy.damage is None
