"""The daemon: store, process, publish."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from threading import Event, Thread
from typing import Protocol

import msgspec

from echosight_runtime.daemon import systemd
from echosight_runtime.daemon.health import Health, State, Tally
from echosight_runtime.daemon.steward import Steward
from echosight_runtime.daemon.store import DiskFullError, Outcome, Store
from echosight_runtime.daemon.submission import Ack, Submission
from echosight_runtime.daemon.worker import Worker
from echosight_runtime.data.geometry import Navigation
from echosight_runtime.data.records import Record

HEALTH_PERIOD_S = 1.0
STUCK_S = 60.0
log = logging.getLogger("echosight.daemon")


class Link(Protocol):
    def run(self, service: "Service") -> None:
        """Serve in a thread of its own until `service.stopping` is set."""


class Service:
    def __init__(self, store: Store, steward: Steward) -> None:
        self.store, self.steward = store, steward
        self.stopping = Event()
        self.listeners: list[Callable[[Sequence[Record | Health]], None]] = []
        self.navigator: Callable[[float], Navigation | None] = lambda _: None
        """Where the vehicle was at a time, for chips that do not say."""
        self.tally = Tally()
        self._work, self._changes = Event(), ThreadPoolExecutor(1, "changes")
        self._arrivals: dict[str, float] = {}
        self._started = self._last_progress = time.monotonic()
        self._refusals: dict[State, float] = {}
        self._failed = False

    def run(self, links: Sequence[Link]) -> bool:
        """Serve until `stopping` is set. Returns False if a thread failed, which stops the rest."""
        tasks: list[Callable[[Service], None]] = [
            Service._process_forever,
            *(link.run for link in links),
        ]
        threads = [Thread(target=self._guarded, args=[task]) for task in tasks]
        for thread in threads:
            thread.start()
        systemd.notify("READY=1")
        log.info("ready", extra={"facts": msgspec.to_builtins(self.health())})
        while not self.stopping.wait(min(HEALTH_PERIOD_S, systemd.watchdog_period_s())):
            self.publish([self.health()])
            if time.monotonic() - self._last_progress < STUCK_S:
                systemd.notify("WATCHDOG=1")
        systemd.notify("STOPPING=1")
        self._work.set()
        for thread in threads:
            thread.join()
        self._changes.shutdown()
        log.info("stopped", extra={"facts": {"waiting": self.store.waiting}})
        return not self._failed

    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        now = time.monotonic()
        for each in submissions:  # before the commit, or the result could come first
            self._arrivals.setdefault(each.id, now)
        acks = self.store.accept([self._navigated(each) for each in submissions])
        for ack in acks:
            self.tally.counts[ack.status] += 1
            if ack.status != "stored":
                self._arrivals.pop(ack.id or "", None)
            if ack.status in ("busy", "full"):
                self._refuse(ack.status, ack.detail)
        self._work.set()
        return acks

    def change(self, action: Callable[[Steward], None]) -> "Future[None]":
        """Reload or enrol, one change at a time, without holding up the link that asked."""
        return self._changes.submit(action, self.steward)

    def publish(self, messages: Sequence[Record | Health]) -> None:
        for listener in self.listeners:
            listener(messages)

    def health(self) -> Health:
        models, store, now = self.steward.models, self.store, time.monotonic()
        recent = [
            state for state, at in self._refusals.copy().items() if now - at < 2 * HEALTH_PERIOD_S
        ]
        return Health(
            state=max(recent, default="ok"),
            received=store.received,
            waiting=store.waiting,
            results=store.sequence,
            since_start=dict(self.tally.counts),
            latency_ms=self.tally.percentiles_ms(),
            used_mb=round(store.used_bytes / 2**20, 1),
            uptime_s=round(now - self._started, 1),
            backend=models.chain.backend.name,
            bundle=models.chain.bundle.id,
            gallery=models.gallery_id,
            classes=list(models.gallery.classes) if models.gallery else [],
        )

    def _guarded(self, task: Callable[["Service"], None]) -> None:
        try:
            task(self)
        except Exception:
            log.exception("a thread failed, so the daemon stops")
            self._failed = True
            self.stopping.set()

    def _process_forever(self) -> None:
        worker = Worker(self.steward, self.tally, self._work.set)
        try:
            while not self.stopping.is_set():
                self._work.clear()
                try:
                    if not self._advance(worker):
                        self._work.wait(0.5)
                except DiskFullError as error:  # the results are kept in hand until they fit
                    self._refuse("full", str(error))
                    self.stopping.wait(0.5)
                    self._last_progress = time.monotonic()
        finally:
            worker.finish_work()
        with suppress(DiskFullError):  # they are then worked out again at the next start
            while worker.hand_over(self._finish):
                pass

    def _advance(self, worker: Worker) -> bool:
        """Store one batch's results and claim another, as far as either is due."""
        finished, in_hand = worker.hand_over(self._finish), worker.jobs
        if finished or not in_hand:
            self._last_progress = time.monotonic()
        wanted = worker.has_room and self.store.waiting > len(in_hand)
        if jobs := self.store.claim(in_hand[-1].number if in_hand else 0) if wanted else []:
            worker.take(jobs)
        return finished or bool(jobs)

    def _finish(self, outcomes: list[Outcome]) -> None:
        records, now = self.store.finish(outcomes), time.monotonic()
        for job, _ in outcomes:
            if arrived := self._arrivals.pop(job.submission.id, None):
                self.tally.latencies_s.append(now - arrived)
        for record in records:
            if record.error:
                self.tally.counts["errors"] += 1
                log.warning(
                    "a chip failed", extra={"facts": {"id": record.id, "error": record.error}}
                )
        self.publish(records)

    def _navigated(self, submission: Submission) -> Submission:
        header = submission.header
        if not header.geometry or header.geometry.navigation or header.time is None:
            return submission
        geometry = msgspec.structs.replace(header.geometry, navigation=self.navigator(header.time))
        return replace(submission, header=msgspec.structs.replace(header, geometry=geometry))

    def _refuse(self, state: State, detail: str | None) -> None:
        if time.monotonic() - self._refusals.get(state, -60) > 10:
            log.warning(
                "asking senders to wait", extra={"facts": {"state": state, "detail": detail}}
            )
        self._refusals[state] = time.monotonic()
