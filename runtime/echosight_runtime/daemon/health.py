"""How the daemon is doing."""

import logging
import time
from collections import Counter, deque
from typing import Literal

import msgspec
import numpy as np

State = Literal["ok", "degraded", "busy", "full"]
"""`degraded` means that it takes chips, but that one of its links is not as it should be."""
STUCK_S = 60.0
log = logging.getLogger("echosight.daemon")


class LinkState(msgspec.Struct, frozen=True, omit_defaults=True):
    ok: bool
    detail: str
    """A few words, such as "no heartbeat". Each change is logged, so leave numbers to `figures`."""
    figures: dict[str, float] = {}


class Health(msgspec.Struct, frozen=True, tag="health", tag_field="type"):
    state: State
    received: int
    waiting: int
    """These two count the chips of the whole mission log."""
    results: int
    """The sequence number of the latest."""
    since_start: dict[str, int]
    """How many chips got each answer, and how many results were errors or set aside."""
    latency_ms: dict[str, float]
    """From arrival to a stored result, over the latest chips."""
    used_mb: float
    uptime_s: float
    backend: str
    bundle: str
    gallery: str | None
    classes: list[str]
    pings_held: int = 0
    """Stored, but not yet wholly in strips."""
    mission: str = ""
    mission_after: int = 0
    """This mission's results have sequence numbers above this."""
    setup: str = ""
    """An id of all that decides a chip's result: the release, the models and the settings."""
    links: dict[str, LinkState] = {}
    warnings: list[str] = []
    request: int = 0


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.latencies_s: deque[float] = deque(maxlen=2000)

    def percentiles_ms(self) -> dict[str, float]:
        recent = np.sort(self.latencies_s.copy()).tolist()
        return {
            f"p{p}": round(1e3 * recent[len(recent) * p // 100], 2) for p in (50, 95, 99) if recent
        }


class LinkStates:
    """What each link last said of itself. One that has stopped saying anything is stuck."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[LinkState, float]] = {}

    def report(self, link: str, ok: bool, detail: str, **figures: float) -> None:
        """Call this every few seconds, or oftener."""
        earlier, _ = self._latest.get(link, (None, 0))
        self._latest[link] = LinkState(ok, detail, figures), time.monotonic()
        if earlier is None or (earlier.ok, earlier.detail) != (ok, detail):
            facts = {"link": link, "ok": ok, "detail": detail} | figures
            log.log(logging.INFO if ok else logging.WARNING, "link", extra={"facts": facts})

    def now(self) -> dict[str, LinkState]:
        states = {}
        for link, (state, at) in self._latest.copy().items():
            silent_s = round(time.monotonic() - at)
            stuck = LinkState(False, "stuck", {"silent_s": silent_s})
            states[link] = stuck if silent_s > STUCK_S else state
        return states
