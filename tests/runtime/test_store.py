import shutil
import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pytest
from support import ROOT

from echosight import Chip, InputError
from echosight_runtime.daemon.mission_log import MissionLog
from echosight_runtime.daemon.store import Store
from echosight_runtime.daemon.submission import Submission
from echosight_runtime.data.records import Record


def chip(number, value=1):
    return Submission.of(Chip(np.full((128, 128), value, "c8"), id=str(number)))


def finish(store):
    store.finish([(job, [Record(1, job.submission.id, "")]) for job in store.claim()])


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "log", 2**20, most_waiting=5)) as opened:
        yield opened


def test_a_resent_id_is_a_duplicate_and_a_reused_one_is_refused(store):
    acks = store.accept([chip(1), chip(1), chip(1, value=2)])
    assert [ack.status for ack in acks] == ["stored", "duplicate", "refused"]
    assert store.committed.waiting == 1


def test_a_full_queue_asks_senders_to_wait(store):
    acks = store.accept([chip(number) for number in range(7)])
    assert [ack.status for ack in acks] == ["stored"] * 5 + ["busy"] * 2
    assert acks[-1].retry_after_s > 0


def test_the_quota_evicts_old_pixels_and_keeps_every_result(store):
    for number in range(60):
        assert store.accept([chip(number)])[0].status == "stored"
        finish(store)
    assert store.committed.used_bytes < 1.1 * 2**20
    assert [record.sequence for record in store.all_results()] == list(range(1, 61))
    assert store.submission("0") is None
    assert store.submission("59").chip().image.shape == (128, 128)
    assert store.accept([chip(0)])[0].status == "duplicate"


@pytest.mark.parametrize("begun_by", [None, "mission-1", "mission-2"])
def test_the_disk_holds_no_more_than_the_quota_whichever_release_began_the_log(tmp_path, begun_by):
    if begun_by:
        shutil.copy(ROOT / "tests/frozen" / begun_by / "mission.sqlite", tmp_path / "log")
    for life in range(3):
        with closing(Store(tmp_path / "log", 2**22, most_waiting=5)) as store:
            for number in range(40 * life, 40 * life + 40):
                assert store.accept([chip(number, number)])[0].status == "stored"
                finish(store)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 1.1 * 2**22
    with MissionLog.open(tmp_path / "log") as log:
        kept = [n for n in range(120) if log.submission(str(n))]
        assert [log.submission(str(n)).chip().image[0, 0] for n in kept] == kept
    assert kept == list(range(kept[0], 120))
    assert len(kept) > 16


def test_an_evicted_chip_is_never_given_the_pixels_of_a_later_one(tmp_path):
    for number in range(2):
        shutil.rmtree(tmp_path / "log.pixels", ignore_errors=True)
        with closing(Store(tmp_path / "log", 2**20, most_waiting=5)) as store:
            store.accept([chip(number, number)])
            assert (store.submission("0") is None) == bool(number)


def test_the_checksum_is_the_one_that_earlier_logs_hold():
    assert chip(1).checksum == zlib.crc32(chip(1).pixels)


def test_an_example_sent_again_as_a_chip_is_processed_as_one(store):
    example = Submission.of(chip(1).chip(), example=True)
    acks = store.accept([example, example, chip(1), chip(1), example])
    assert [ack.status for ack in acks] == ["stored", "duplicate", "stored"] + ["duplicate"] * 2
    headers = [job.submission.header for job in store.claim()]
    assert [(header.id, header.example) for header in headers] == [("1", True), ("1", False)]


def test_waiting_chips_are_never_evicted(tmp_path):
    with closing(Store(tmp_path / "log", 2**20, most_waiting=99)) as store:
        stored = [ack.id for ack in store.accept([chip(n) for n in range(12)]) if ack.is_safe]
        assert 0 < len(stored) < 12
        assert [job.submission.id for job in store.claim()] == stored


def test_chips_that_were_in_hand_at_a_crash_come_back_one_at_a_time(store):
    store.accept([chip(1), chip(2)])
    assert len(store.claim()) == 2
    assert [(job.submission.id, job.attempts) for job in store.claim()] == [("1", 2)]


def test_a_second_batch_is_claimed_beyond_the_first(store):
    store.accept([chip(1), chip(2)])
    first = store.claim()
    store.accept([chip(3)])
    assert [(job.submission.id, job.attempts) for job in store.claim(first[-1].number)] == [
        ("3", 1)
    ]


def test_a_log_has_one_owner_and_refuses_strangers_and_newer_versions(store, tmp_path):
    with pytest.raises(InputError, match="another daemon"):
        Store(store.path, 2**20, 5)
    with closing(sqlite3.connect(store.path)) as other:
        other.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        MissionLog(store.path)
    (tmp_path / "text").write_text("not a database, but long enough to be taken for one" * 9)
    with pytest.raises(InputError, match="not a mission log"), MissionLog.open(tmp_path / "text"):
        pass
