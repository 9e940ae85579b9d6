import sqlite3
from contextlib import closing

import numpy as np
import pytest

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
    assert store.waiting == 1


def test_a_full_queue_asks_senders_to_wait(store):
    acks = store.accept([chip(number) for number in range(7)])
    assert [ack.status for ack in acks] == ["stored"] * 5 + ["busy"] * 2
    assert acks[-1].retry_after_s > 0


def test_the_quota_evicts_old_pixels_and_keeps_every_result(store):
    for number in range(60):
        assert store.accept([chip(number)])[0].status == "stored"
        finish(store)
    assert store.used_bytes < 1.1 * 2**20
    assert [record.sequence for record in store.all_results()] == list(range(1, 61))
    assert store.submission("0") is None
    assert store.submission("59").chip().image.shape == (128, 128)
    assert store.accept([chip(0)])[0].status == "duplicate"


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
