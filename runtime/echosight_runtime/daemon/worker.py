"""Processing claimed chips in a thread that never waits for the disk."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from echosight_runtime.daemon.health import Tally
from echosight_runtime.daemon.models import Models
from echosight_runtime.daemon.steward import Steward
from echosight_runtime.daemon.store import Job, Outcome
from echosight_runtime.errors import BackendError

# A chip that was in hand at a crash is tried alone this often. Power cuts hit the innocent too.
MAX_ATTEMPTS = 4
BATCHES_IN_HAND = 2  # one at work, and one ready
log = logging.getLogger("echosight.daemon")


class Worker:
    """Batches stay in hand, in order, until their results have been stored."""

    def __init__(self, steward: Steward, tally: Tally, when_done: Callable[[], None]) -> None:
        self._steward, self._tally, self._when_done = steward, tally, when_done
        self._thread = ThreadPoolExecutor(1, "worker")
        self._batches: deque[tuple[list[Job], Future[list[Outcome]]]] = deque()

    @property
    def jobs(self) -> list[Job]:
        return [job for jobs, _ in self._batches for job in jobs]

    @property
    def has_room(self) -> bool:
        """Nothing joins a suspect, or another crash would count against that too."""
        suspect = any(jobs[0].attempts > 1 for jobs, _ in self._batches)
        return len(self._batches) < BATCHES_IN_HAND and not suspect

    def take(self, jobs: list[Job]) -> None:
        future = self._thread.submit(self._process, jobs)
        self._batches.append((jobs, future))
        future.add_done_callback(lambda _: self._when_done())

    def hand_over(self, store: Callable[[list[Outcome]], None]) -> bool:
        """Pass on the oldest batch, if it is done. Should `store` fail, the batch is kept."""
        if not (self._batches and self._batches[0][1].done()):
            return False
        store(self._batches[0][1].result())
        self._batches.popleft()
        return True

    def finish_work(self) -> None:
        self._thread.shutdown()

    def _process(self, jobs: list[Job]) -> list[Outcome]:
        with self._steward.in_use:
            return self._outcomes(jobs, self._steward.models)

    def _outcomes(self, jobs: list[Job], models: Models) -> list[Outcome]:
        first = jobs[0]
        if first.attempts > MAX_ATTEMPTS:
            self._tally.counts["set aside"] += 1
            reason = "set aside: the daemon kept dying on this chip"
            return [(first, [models.failure(first.submission, reason)])]
        try:
            return list(zip(jobs, models.records([job.submission for job in jobs]), strict=True))
        except BackendError:
            raise  # the device is at fault and not the chip, so start afresh
        except Exception as error:
            log.exception("processing failed")
            if len(jobs) == 1:
                return [(first, [models.failure(first.submission, f"internal error: {error!r}")])]
        return [outcome for job in jobs for outcome in self._outcomes([job], models)]
