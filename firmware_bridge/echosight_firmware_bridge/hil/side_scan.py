"""Playing a line of pings to a daemon, and checking its contacts against what lay on the seabed."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echosight_firmware_bridge.client import RESEND_S, Client
from echosight_firmware_bridge.hil.scenario import Limits, SideScan
from echosight_runtime.daemon.submission import Ack
from echosight_runtime.data.geometry import Position
from echosight_runtime.data.records import Record
from echosight_runtime.selftest import Check
from echosight_runtime.sonar.pings import Ping, Sonar
from echosight_runtime.sonar.strips import StripBuilder
from echosight_simulation.sidescan import Body, Dive, scatter_bodies, simulate_pings

PINGS_A_REQUEST = 12
SAME_OBJECT_M = 3.0


@dataclass(frozen=True)
class Line:
    dive: Dive
    speed_up: float
    pings: list[Ping]
    bodies: list[Body]
    truths: list[Position]
    strips: int
    """How many the pings should come to."""

    @classmethod
    def simulated(cls, plan: SideScan, seed: int) -> "Line":
        dive = Dive(
            duration_s=plan.duration_s,
            range_m=plan.range_m,
            altitude_m=plan.range_m / 6,
            crab_deg=plan.crab_deg,
            weave_deg=plan.weave_deg,
        )
        rng, builder = np.random.default_rng(seed), StripBuilder(Sonar())
        bodies = scatter_bodies(dive, plan.objects, rng)
        pings = list(simulate_pings(dive, bodies, rng))
        strips = sum(len(builder.add(ping)) for ping in pings) + len(builder.finish())
        truths = [dive.position(body.place) for body in bodies]
        return cls(dive, plan.speed_up, pings, bodies, truths, strips)


class LinePlayer:
    """Pings go in order, so one request is out at a time. With no line, it has nothing to do."""

    def __init__(self, line: Line | None, stream: str) -> None:
        self._line, self._stream = line, stream
        self._stored, self._due_at = 0, 0.0
        self._client: Client | None = None
        self._requests: set[int] = set()
        self._earlier: set[int] = set()
        self._strips: set[str] = set()

    @property
    def progress(self) -> int:
        return self._stored + len(self._strips)

    @property
    def is_done(self) -> bool:
        line = self._line
        return not line or (self._stored >= len(line.pings) and len(self._strips) >= line.strips)

    def send(self, client: Client, elapsed_s: float) -> None:
        if not (line := self._line) or self._stored >= len(line.pings):
            return
        if client is not self._client:  # a new connection numbers its requests afresh
            self._client, self._requests, self._earlier, self._due_at = client, set(), set(), 0
        stop = min(self._stored + PINGS_A_REQUEST, len(line.pings))
        if time.monotonic() < self._due_at or elapsed_s * line.speed_up * line.dive.rate_hz < stop:
            return
        request, message = client.encode_pings(
            line.pings[self._stored : stop], self._stream, stop == len(line.pings)
        )
        self._requests.add(request)
        self._due_at = time.monotonic() + (RESEND_S if client.post(message) else 0.02)

    def acknowledged(self, ack: Ack) -> bool:
        """Whether it answers a request of pings."""
        if ack.request not in self._requests:
            return ack.request in self._earlier
        if ack.is_safe:
            self._stored, self._due_at = self._stored + PINGS_A_REQUEST, 0
            self._earlier, self._requests = self._earlier | self._requests, set()
        elif ack.retry_after_s is not None:
            self._due_at = time.monotonic() + ack.retry_after_s
        return True

    def made(self, record: Record) -> bool:
        return record.id.startswith(f"{self._stream}/")

    def answered(self, record: Record) -> None:
        if self.made(record) and record.detection is None:
            self._strips.add(record.id)


@dataclass(frozen=True)
class BodyMatch:
    """A simulated object, and the contacts that were reported near it."""

    body: Body
    truth: Position
    contacts: list[Record]
    """Nearest first."""

    @property
    def off_m(self) -> float:
        place = self.contacts[0].position if self.contacts else None
        return place.distance_m(self.truth) if place else math.inf

    @property
    def height_m(self) -> float | None:
        found = self.contacts[0].detection if self.contacts else None
        return found.height_m if found else None


def body_matches(line: Line, records: Sequence[Record]) -> list[BodyMatch]:
    def near(truth: Position) -> list[Record]:
        apart = [(each.position.distance_m(truth), each) for each in records if each.position]
        return [each for m, each in sorted(apart, key=lambda pair: pair[0]) if m <= SAME_OBJECT_M]

    return [BodyMatch(b, t, near(t)) for b, t in zip(line.bodies, line.truths, strict=True)]


def judge_line(line: Line, records: Sequence[Record], limits: Limits) -> list[Check]:
    strips = Counter(each.id for each in records if each.contacts is not None)
    contacts = [each for each in records if each.detection]
    seen = [each for each in body_matches(line, contacts) if each.contacts]
    once = sum(len(each.contacts) == 1 for each in seen)
    false = len(contacts) - len({id(record) for each in seen for record in each.contacts})
    off_m = max((each.off_m for each in seen), default=0.0)
    wrong = max((abs((each.height_m or 0) / each.body.height_m - 1) for each in seen), default=0.0)
    return [
        Check(
            "strips",
            len(strips) == strips.total() >= line.strips,
            f"{strips.total()} results for {len(strips)} strips, of {line.strips} expected",
        ),
        Check(
            "contacts",
            once == len(line.bodies),
            f"{len(seen)} of {len(line.bodies)} objects found, {len(seen) - once} more than once",
        ),
        Check(
            "false contacts",
            false <= limits.false_contacts,
            f"{false}, of {limits.false_contacts} allowed",
        ),
        Check(
            "contact positions",
            off_m <= limits.contact_m,
            f"at worst {off_m:.2f} m off, of {limits.contact_m:g} allowed",
        ),
        Check(
            "contact heights",
            wrong <= limits.height_share,
            f"at worst {wrong:.0%} off, of {limits.height_share:.0%} allowed",
        ),
    ]
