from itertools import count, islice
from threading import Barrier, active_count

import pytest

from echosight_runtime.streaming import alongside, map_ahead, read_ahead, shared_cache

STREAMS = [
    lambda items, threads: map_ahead(abs, items, threads),
    lambda items, threads: read_ahead(items, 4, threads),
]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_keeps_its_order_reads_little_ahead_and_leaves_no_thread(stream, threads):
    assert list(stream(range(50), threads)) == list(range(50))
    before, endless = active_count(), count()
    assert list(islice(stream(endless, threads), 20)) == list(range(20))
    assert next(endless) <= 26
    assert active_count() == before


@pytest.mark.parametrize("stream", STREAMS)
def test_what_a_source_raises_reaches_the_reader(stream):
    with pytest.raises(ZeroDivisionError):
        list(stream((1 / (9 - n) for n in range(20)), 2))


@pytest.mark.parametrize("threads", [1, 2])
def test_items_do_not_end_well_if_the_task_alongside_them_fails(threads):
    done = []
    assert (list(alongside(lambda: done.append(1), "abc", threads)), done) == (list("abc"), [1])
    with pytest.raises(ZeroDivisionError):
        list(alongside(lambda: 1 / 0, "abc", threads))


def test_threads_that_want_the_same_thing_make_it_once():
    made, together = [], Barrier(4, timeout=60)

    def make(key):
        made.append(key)
        return sum(range(10**6))  # long enough for the others to ask

    def ask(_):
        together.wait()
        return cached("a")

    cached = shared_cache(2, make)
    assert len(set(map_ahead(ask, range(4), 4))) == 1
    assert made == ["a"]
