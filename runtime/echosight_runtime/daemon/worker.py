"""Handing claimed chips to the worker's process, and what it does with them."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec

from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.remote import ask, reply
from echosight_runtime.daemon.store import BATCH_CHIPS, Job, Outcome
from echosight_runtime.daemon.submission import MAX_PIXEL_BYTES, ChipHeader, Submission
from echosight_runtime.data.records import Record
from echosight_runtime.errors import BackendError, EchoSightError, describe

# A chip that was in hand at a crash is tried alone this often. Power cuts hit the innocent too.
MAX_ATTEMPTS = 4
BATCHES_IN_HAND = 2  # one at work, and one ready
ALIGNMENT_BYTES = 64
SLOT_BYTES = MAX_PIXEL_BYTES + BATCH_CHIPS * ALIGNMENT_BYTES
SHARED_BYTES = BATCHES_IN_HAND * SLOT_BYTES
"""Each batch in hand has a slot of shared memory. Only the pages that are used cost anything."""
_RESULTS = msgspec.json.Decoder(list[list[Record]])
log = logging.getLogger("echosight.daemon")


class SharedJob(NamedTuple):
    """A job as it goes through the pipe, with its pixels left in shared memory."""

    id: str
    source: str
    error: str | None
    header: ChipHeader | None = None
    """None if it has an error."""
    start: int = 0
    stop: int = 0


class _Batch(NamedTuple):
    jobs: list[Job]
    records: "Future[list[list[Record]]]"


class Worker:
    """Batches stay in hand, in order, until their results have been stored."""

    def __init__(self, pipe: Connection, pixels: memoryview, when_done: Callable[[], None]) -> None:
        self._pipe, self._pixels, self._when_done = pipe, pixels, when_done
        self._slots = cycle(range(0, SHARED_BYTES, SLOT_BYTES))
        self._listener = ThreadPoolExecutor(1, "worker")
        self._batches: deque[_Batch] = deque()

    @property
    def jobs(self) -> list[Job]:
        return [job for batch in self._batches for job in batch.jobs]

    @property
    def has_room(self) -> bool:
        """Nothing joins a suspect, or another crash would count against that too."""
        suspect = any(batch.jobs[0].attempts > 1 for batch in self._batches)
        return len(self._batches) < BATCHES_IN_HAND and not suspect

    def take(self, jobs: list[Job]) -> None:
        ask(self._pipe, "process", self._shared(jobs))
        future = self._listener.submit(reply, self._pipe)
        self._batches.append(_Batch([job._replace(submission=None) for job in jobs], future))
        future.add_done_callback(lambda _: self._when_done())

    def hand_over(self, store: Callable[[list[Outcome]], object]) -> bool:
        """Pass on the oldest batch, if it is done. Should `store` fail, the batch is kept."""
        if not (self._batches and self._batches[0].records.done()):
            return False
        jobs, records = self._batches[0]
        store(list(zip(jobs, records.result(), strict=True)))
        self._batches.popleft()
        return True

    def finish_work(self) -> None:
        self._listener.shutdown()

    def _shared(self, jobs: list[Job]) -> list[SharedJob]:
        shared, start = [], next(self._slots)
        for job in jobs:
            if job.attempts > MAX_ATTEMPTS:
                error = "set aside: the daemon kept dying on this chip"
                shared.append(SharedJob(job.id, job.source, error))
            elif job.submission is None:
                shared.append(SharedJob(job.id, job.source, job.error))
            else:
                stop = start + len(job.submission.pixels)
                self._pixels[start:stop] = job.submission.pixels
                shared.append(
                    SharedJob(job.id, job.source, None, job.submission.header, start, stop)
                )
                start = stop + -stop % ALIGNMENT_BYTES
        return shared


def process_jobs(jobs: list[SharedJob], pixels: memoryview, models: Models) -> list[list[Record]]:
    """The records of each: together if that works, and otherwise one by one."""
    first = jobs[0]
    error = first.error
    submissions = [
        Submission(each.header, pixels[each.start : each.stop], each.source)
        for each in jobs
        if each.header
    ]
    if len(submissions) == len(jobs):
        try:
            # A result that could not be stored and read back must fail here, as its chip's.
            return _RESULTS.decode(msgspec.json.encode(models.records(submissions)))
        except BackendError:
            raise  # the device is at fault and not the chip, so start afresh
        except Exception as problem:
            error = describe(problem)
            if not isinstance(problem, EchoSightError):
                log.exception("processing failed")
    if len(jobs) == 1:
        return [[models.failure(first.id, first.source, error or "")]]
    return [records for each in jobs for records in process_jobs([each], pixels, models)]
