"""The daemon: store, process, publish."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import NamedTuple, Protocol

import msgspec

from echosight_runtime.daemon import systemd
from echosight_runtime.daemon.database import StoreError
from echosight_runtime.daemon.health import STUCK_S, Health, LinkStates, State, Tally
from echosight_runtime.daemon.model_manager import ModelManager
from echosight_runtime.daemon.ping_batch import PingBatch
from echosight_runtime.daemon.ping_store import PingStore
from echosight_runtime.daemon.settings import DaemonSettings
from echosight_runtime.daemon.store import RESULT_BYTES, Outcome, Store
from echosight_runtime.daemon.strip_maker import StripMaker
from echosight_runtime.daemon.submission import Ack, Submission, with_defaults
from echosight_runtime.daemon.worker import MAX_ATTEMPTS, Worker
from echosight_runtime.daemon.worker_process import WorkerProcess
from echosight_runtime.data.records import Record, printable

HEALTH_PERIOD_S = 1.0
log = logging.getLogger("echosight.daemon")


class Link(Protocol):
    def run(self, service: "Service") -> None:
        """Serve in a thread of its own until `service.stopping` is set.

        It shows its state by `service.links.report`, and keeps what must outlive a restart by
        `service.store.set_notes`. Whatever it asks of the store may raise `StoreError`.
        """


class _Refusal(NamedTuple):
    at: float
    detail: str


class Service:
    def __init__(self, settings: DaemonSettings, store: Store, process: WorkerProcess) -> None:
        self.settings, self.store, self._process = settings, store, process
        self.stopping = Event()
        self.listeners: list[Callable[[Sequence[Record | Health]], None]] = []
        self.pings = PingStore(store, settings.sonar)
        self.navigation = self.pings.navigation
        """Links add fixes to it, for the chips and pings that do not say where they were."""
        self.tally, self.links = Tally(), LinkStates()
        self._work, self._changes = Event(), ThreadPoolExecutor(1, "changes")
        self._strips = StripMaker(
            store, self.pings, settings.line_idle_s, self._work.set, self.fail
        )
        self._arrivals: dict[str, float] = {}
        self._started = self._last_progress = time.monotonic()
        self._refusals: dict[State, _Refusal] = {}
        self._in_order = Lock()
        """Held from storing results to publishing them."""
        self._reviewing, self._failed = Lock(), False
        self._review()

    def run(self, links: Sequence[Link]) -> bool:
        """Serve until `stopping` is set. Returns False if a thread failed, which stops the rest."""
        tasks: list[Callable[[Service], None]] = [
            Service._process_forever,
            lambda _: self._strips.run(self.stopping),
            *(link.run for link in links),
        ]
        threads = [Thread(target=self._guarded, args=[task]) for task in tasks]
        self._process.warm_up()
        for thread in threads:
            thread.start()
        systemd.notify("READY=1")
        log.info("ready", extra={"facts": msgspec.to_builtins(self.health())})
        self._guarded(Service._report_forever)
        systemd.notify("STOPPING=1")
        self._work.set()
        self._strips.arrived.set()
        for thread in threads:
            thread.join()
        self._changes.shutdown()
        log.info("stopped", extra={"facts": {"waiting": self.store.committed.waiting}})
        return not self._failed

    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        now = time.monotonic()
        for each in submissions:  # before the commit, or the result could come first
            self._arrivals.setdefault(each.id, now)
        acks = self.store.accept([self._completed(each) for each in submissions])
        for ack in acks:
            if ack.status != "stored":
                self._arrivals.pop(ack.id or "", None)
        return self.answered(acks)

    def submit_pings(self, batch: PingBatch) -> Ack:
        """Raises `InputError` for pings that make no sense."""
        batch.pings()
        try:
            ack = self.pings.accept(batch)
        except StoreError as error:
            self.store.after_failure(error, len(batch.samples))
            ack = Ack(error.status, batch.header.stream, str(error), 1.0)
        self._strips.arrived.set()
        return self.answered([ack])[0]

    def answered(self, acks: list[Ack]) -> list[Ack]:
        """Count what senders are told, and set to work on what was stored."""
        for ack in acks:
            self.tally.counts[ack.status] += 1
            if ack.status in ("busy", "full"):
                self._refuse(ack.status, ack.detail or "")
        self._work.set()
        return acks

    def fail(self, failure: Record, mission: str | None = None) -> None:
        """Give a result to something that never became a chip."""
        with self._in_order:
            self._announce([self.store.add_failure(failure, mission)])

    def start_mission(self, name: str | None) -> None:
        earlier = self.store.committed.current
        if (mission := self.store.start_mission(name)) != earlier:
            log.info("mission started", extra={"facts": {"mission": mission.name}})

    def change(self, action: Callable[[ModelManager], None]) -> "Future[None]":
        """Reload or enrol, one change at a time, without holding up the link that asked."""

        def changing() -> None:
            action(self._process.changer)
            self._review()

        return self._changes.submit(changing)

    def publish(self, messages: Sequence[Record | Health]) -> None:
        for listener in self.listeners:
            listener(messages)

    def health(self) -> Health:
        models, totals, links = self._models, self.store.committed, self.links.now()
        now = time.monotonic()
        refusals = {
            state: refusal.detail
            for state, refusal in self._refusals.copy().items()
            if now - refusal.at < 2 * HEALTH_PERIOD_S
        }
        otherwise: State = "ok" if all(link.ok for link in links.values()) else "degraded"
        return Health(
            state=max(refusals, default=otherwise),
            pings_held=totals.pings_held,
            received=totals.received,
            waiting=totals.waiting,
            results=totals.sequence,
            since_start=dict(self.tally.counts),
            latency_ms=self.tally.percentiles_ms(),
            used_mb=round(totals.used_bytes / 2**20, 1),
            uptime_s=round(now - self._started, 1),
            backend=models.backend,
            bundle=models.bundle,
            gallery=models.gallery,
            classes=models.classes,
            mission=totals.current.name,
            mission_after=totals.current.after,
            setup=models.setup,
            links=links,
            warnings=[*refusals.values(), *self._warnings],
        )

    def _review(self) -> None:
        """List what the operator should know. This reads folders, so not for every `status`."""
        damaged = [
            f"a damaged mission log was set aside in {folder}; `echosight log` can salvage it"
            for folder in self.store.damaged_logs()
        ]
        if skipped := self.store.skipped:
            damaged.append(
                f"sequence numbers {skipped[0]} to {skipped[-1]} were passed over, because the "
                "mission log was replaced or has lost its latest results"
            )
        with self._reviewing:  # or an older answer could replace that from after a change
            self._models = self._process.reviewer.in_service()
            self._warnings = [printable(each) for each in (*damaged, *self._models.warnings)]

    def _guarded(self, task: Callable[["Service"], None]) -> None:
        try:
            task(self)
        except Exception:
            log.exception("a thread failed, so the daemon stops")
            self._failed = True
            self.stopping.set()

    def _report_forever(self) -> None:
        while not self.stopping.wait(min(HEALTH_PERIOD_S, systemd.watchdog_period_s())):
            self._review()
            self.publish([self.health()])
            if time.monotonic() - self._last_progress < STUCK_S:
                systemd.notify("WATCHDOG=1")

    def _process_forever(self) -> None:
        worker = Worker(self._process.work, self._process.pixels, self._work.set)
        try:
            while not self.stopping.is_set():
                self._work.clear()
                try:
                    if not self._advance(worker):
                        self._work.wait(0.5)
                except StoreError as error:  # the results are kept in hand until they fit
                    self._refuse(error.status, str(error))
                    self.store.after_failure(error, RESULT_BYTES * len(worker.jobs))
                    self.stopping.wait(0.5)
                    self._last_progress = time.monotonic()
        finally:
            worker.finish_work()
        with suppress(StoreError):  # they are then worked out again at the next start
            while worker.hand_over(self._finish):
                pass

    def _advance(self, worker: Worker) -> bool:
        """Store one batch's results and claim another, as far as either is due."""
        if self.store.damage:
            self.store.replace_damaged()
            self._process.reviewer.note_models()
            self._review()
        finished, in_hand = worker.hand_over(self._finish), worker.jobs
        if finished or not in_hand:
            self._last_progress = time.monotonic()
        wanted = worker.has_room and self.store.committed.waiting > len(in_hand)
        if jobs := self.store.claim(in_hand[-1].number if in_hand else 0) if wanted else []:
            worker.take(jobs)
        return finished or bool(jobs)

    def _finish(self, outcomes: list[Outcome]) -> None:
        with self._in_order:
            records, now = self.store.finish(outcomes), time.monotonic()
            for job, _ in outcomes:
                if job.attempts > MAX_ATTEMPTS:
                    self.tally.counts["set aside"] += 1
                if arrived := self._arrivals.pop(job.id, None):
                    self.tally.latencies_s.append(now - arrived)
            self._announce(records)

    def _announce(self, records: list[Record]) -> None:
        for record in records:
            if record.error:
                self.tally.counts["errors"] += 1
                facts = {"id": record.id, "error": record.error}
                log.warning("a chip failed", extra={"facts": facts})
        self.publish(records)

    def _completed(self, submission: Submission) -> Submission:
        """With what the profile says of every chip, and where the vehicle was."""
        header = with_defaults(submission.header, self.settings.sensor)
        if header.geometry and not header.geometry.navigation and header.time is not None:
            navigation = self.navigation.at(header.time)
            geometry = msgspec.structs.replace(header.geometry, navigation=navigation)
            header = msgspec.structs.replace(header, geometry=geometry)
        return submission.with_header(header)

    def _refuse(self, state: State, detail: str) -> None:
        earlier = self._refusals.get(state)
        if not earlier or time.monotonic() - earlier.at > 10:
            facts = {"state": state, "detail": detail}
            log.warning("asking senders to wait", extra={"facts": facts})
        self._refusals[state] = _Refusal(time.monotonic(), detail)
