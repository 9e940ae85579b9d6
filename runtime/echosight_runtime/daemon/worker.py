"""Processing claimed chips in a thread that never waits for the disk."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from echosight_runtime.daemon.health import Tally
from echosight_runtime.daemon.model_manager import ModelManager
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.store import Job, Outcome
from echosight_runtime.data.records import Record
from echosight_runtime.errors import BackendError, EchoSightError, describe

# A chip that was in hand at a crash is tried alone this often. Power cuts hit the innocent too.
MAX_ATTEMPTS = 4
BATCHES_IN_HAND = 2  # one at work, and one ready
_RESULTS = msgspec.json.Decoder(list[list[Record]])
log = logging.getLogger("echosight.daemon")


class _Batch(NamedTuple):
    jobs: list[Job]
    outcomes: "Future[list[Outcome]]"


class Worker:
    """Batches stay in hand, in order, until their results have been stored."""

    def __init__(self, manager: ModelManager, tally: Tally, when_done: Callable[[], None]) -> None:
        self._manager, self._tally, self._when_done = manager, tally, when_done
        self._thread = ThreadPoolExecutor(1, "worker")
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
        future = self._thread.submit(self._process, jobs)
        self._batches.append(_Batch(jobs, future))
        future.add_done_callback(lambda _: self._when_done())

    def hand_over(self, store: Callable[[list[Outcome]], object]) -> bool:
        """Pass on the oldest batch, if it is done. Should `store` fail, the batch is kept."""
        if not (self._batches and self._batches[0].outcomes.done()):
            return False
        store(self._batches[0].outcomes.result())
        self._batches.popleft()
        return True

    def finish_work(self) -> None:
        self._thread.shutdown()

    def _process(self, jobs: list[Job]) -> list[Outcome]:
        with self._manager.in_use:
            return self._outcomes(jobs, self._manager.models)

    def _outcomes(self, jobs: list[Job], models: Models) -> list[Outcome]:
        """Together if that works, and otherwise one by one."""
        first = jobs[0]
        error, submissions = first.error, [job.submission for job in jobs if job.submission]
        if first.attempts > MAX_ATTEMPTS:
            self._tally.counts["set aside"] += 1
            error = "set aside: the daemon kept dying on this chip"
        elif len(submissions) == len(jobs):
            try:
                # A result that could not be stored and read back must fail here, as its chip's.
                records = _RESULTS.decode(msgspec.json.encode(models.records(submissions)))
                return list(zip(jobs, records, strict=True))
            except BackendError:
                raise  # the device is at fault and not the chip, so start afresh
            except Exception as problem:
                error = describe(problem)
                if not isinstance(problem, EchoSightError):
                    log.exception("processing failed")
        if len(jobs) == 1:
            return [(first, [models.failure(first.id, first.source, error or "")])]
        return [outcome for job in jobs for outcome in self._outcomes([job], models)]
