"""Sending a scenario's chips and faults on time, and noting what comes back."""

import secrets
import time
from collections import deque
from dataclasses import dataclass, field

import msgspec
import numpy as np
import zmq

from echosight_firmware_bridge import wire
from echosight_firmware_bridge.client import RESEND_S, WINDOW, Client
from echosight_firmware_bridge.endpoints import Endpoint
from echosight_firmware_bridge.hil.daemon_process import DaemonProcess
from echosight_firmware_bridge.hil.scenario import Fault, Scenario
from echosight_firmware_bridge.hil.side_scan import Line, LinePlayer
from echosight_firmware_bridge.hil.vehicle import Pass, Vehicle
from echosight_runtime.daemon.submission import Ack
from echosight_runtime.data.records import Record


@dataclass
class Trace:
    """One chip's fate. Times are seconds into the run."""

    sent: Pass
    imaged_s: float
    excused: bool = False
    """A fault delayed it, so no deadline applies."""
    acknowledged: bool = False
    answered_s: float | None = None
    records: list[Record] = field(default_factory=list)


@dataclass
class Observations:
    traces: list[Trace] = field(default_factory=list)
    bad_sent: int = 0
    bad_refused: int = 0
    bad_accepted: int = 0
    line_records: list[Record] = field(default_factory=list)
    """Of the side-scan line's strips and contacts."""


class Player:
    def __init__(
        self,
        scenario: Scenario,
        vehicle: Vehicle,
        line: Line | None,
        endpoint: Endpoint,
        daemon: DaemonProcess | None,
    ) -> None:
        self._scenario, self._vehicle = scenario, vehicle
        self._endpoint, self._daemon = endpoint, daemon
        self._seen, self._prefix = Observations(), f"hil-{secrets.token_hex(4)}-"
        self._sonar = LinePlayer(line, f"{self._prefix}sonar")
        self._traces: dict[str, Trace] = {}
        self._unacknowledged: dict[str, float] = {}
        self._bad: deque[bytes] = deque()
        self._clock_s, self._ahead, self._open, self._back_at_s = time.time(), 0, 0, 0.0
        self._disturbed, self._client = False, self._connect()

    def play(self) -> Observations:
        scenario, faults = (
            self._scenario,
            deque(sorted(self._scenario.faults, key=lambda fault: fault.at_s)),
        )
        first = self._sequence = self._client.status().results
        self._feed.poll(3000)  # health shows that the subscription is live
        self._began = last_progress = time.monotonic()
        while (
            now := time.monotonic()
        ) - last_progress < scenario.limits.patience_s + 1 / scenario.rate_hz:
            elapsed, before = now - self._began, self._progress()
            while faults and faults[0].at_s <= elapsed:
                self._inject(faults.popleft(), elapsed)
            while len(self._traces) < min(scenario.chips, elapsed * scenario.rate_hz + self._ahead):
                self._image(elapsed)
            if elapsed < self._back_at_s:
                time.sleep(0.005)
                continue
            self._sonar.send(self._client, elapsed)
            self._exchange()
            if faults or before != self._progress():
                last_progress = now
            self._disturbed &= bool(self._open) or self._client.socket.poll(0, zmq.POLLOUT) == 0
            settled = self._seen.bad_refused + self._seen.bad_accepted >= self._seen.bad_sent
            if (
                len(self._traces) == scenario.chips
                and not (faults or self._open or self._bad)
                and settled
                and self._sonar.is_done
            ):
                break
        return self._audit(first)

    def _progress(self) -> tuple[int, ...]:
        return len(self._traces), self._open, self._sonar.progress

    def _connect(self) -> Client:
        client = Client(
            self._endpoint.address, self._endpoint.keys, self._scenario.limits.patience_s
        )
        self._feed = client.subscriber(b"result", b"health")
        return client

    def _image(self, elapsed: float) -> None:
        identity = f"{self._prefix}{len(self._traces)}"
        sent = self._vehicle.passing(len(self._traces), identity, max(self._clock_s + elapsed, 0))
        self._traces[identity], self._unacknowledged[identity] = (
            Trace(sent, elapsed, self._disturbed),
            0,
        )
        self._open += 1

    def _inject(self, fault: Fault, elapsed: float) -> None:
        if fault.kind == "clock-jump":
            self._clock_s += fault.amount
            return
        if fault.kind == "corrupt":
            self._bad.extend(self._corrupted(n) for n in range(int(fault.amount)))
            self._seen.bad_sent += int(fault.amount)
            return
        self._disturbed = True
        for trace in self._traces.values():
            trace.excused |= trace.answered_s is None
        if fault.kind == "burst":
            self._ahead += int(fault.amount)
        elif fault.kind == "link-loss":
            self._client.close()
            self._client, self._back_at_s = self._connect(), elapsed + fault.amount
        elif fault.kind == "kill" and self._daemon:
            self._daemon.kill()
            self._daemon.start()
        elif fault.kind == "oversized":
            # The daemon hangs up on such a sender, so it gets a connection of its own.
            with Client(self._endpoint.address, self._endpoint.keys) as other:
                other.socket.poll(5000, zmq.POLLOUT)
                other.post(self._corrupted(0).ljust(wire.MAX_MESSAGE_BYTES + 1, b"\0"))
                self._seen.bad_accepted += any(
                    getattr(reply, "is_safe", False) for reply in other.replies(0.3)
                )

    def _corrupted(self, number: int) -> bytes:
        """A real message, damaged in one of several ways."""
        chip = self._vehicle.passing(0, f"bad-{self._prefix}{self._seen.bad_sent + number}", 0).chip
        good = self._client.encode(chip)[1]
        noise = np.random.default_rng(number).bytes(64)
        return (
            good[:-7],
            noise,
            good[:3] + b"\x09" + good[4:],
            good[:20] + b"\xff" + good[21:],
            b"",
        )[number % 5]

    def _exchange(self) -> None:
        now, client = time.monotonic(), self._client
        while self._bad and client.post(self._bad[0]):
            self._bad.popleft()
        for identity, due in list(self._unacknowledged.items())[:WINDOW]:
            if due <= now and client.socket.poll(0, zmq.POLLOUT):
                client.post(client.encode(self._traces[identity].sent.chip)[1])
                self._unacknowledged[identity] = now + RESEND_S
        self._feed.poll(1)
        for reply in client.replies(0):
            if isinstance(reply, Ack):
                self._acknowledged(reply, now)
            elif isinstance(reply, wire.Results):
                self._answered(reply.records)
        while self._feed.poll(0):
            topic, body = self._feed.recv_multipart()
            if topic == b"result":
                self._answered([msgspec.json.decode(body, type=Record)])
            elif msgspec.json.decode(body)["results"] > self._sequence:  # some were missed
                client.post(wire.encode(wire.Fetch(after=self._sequence)))

    def _acknowledged(self, ack: Ack, now: float) -> None:
        if self._sonar.acknowledged(ack):
            return
        if (trace := self._traces.get(ack.id or "")) is None:
            self._seen.bad_refused += ack.status == "refused"
            self._seen.bad_accepted += ack.is_safe
        elif ack.retry_after_s is None:
            trace.acknowledged |= ack.is_safe
            self._unacknowledged.pop(ack.id or "", None)
        elif ack.id in self._unacknowledged:
            self._unacknowledged[ack.id or ""] = now + ack.retry_after_s

    def _answered(self, records: list[Record]) -> None:
        for record in records:
            self._sonar.answered(record)
            self._sequence += record.sequence == self._sequence + 1
            if (trace := self._traces.get(record.id)) and trace.answered_s is None:
                trace.answered_s, self._open = time.monotonic() - self._began, self._open - 1

    def _audit(self, first: int) -> Observations:
        """What counts is what the daemon has stored."""
        with self._client:
            for record in self._client.results(first):
                if record.id in self._traces:
                    self._traces[record.id].records.append(record)
                elif self._sonar.made(record):
                    self._seen.line_records.append(record)
                self._seen.bad_accepted += record.id.startswith(f"bad-{self._prefix}")
        self._seen.traces = list(self._traces.values())
        return self._seen
