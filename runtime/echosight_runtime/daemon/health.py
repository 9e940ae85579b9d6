"""How the daemon is doing."""

from collections import Counter, deque
from typing import Literal

import msgspec
import numpy as np

State = Literal["ok", "busy", "full"]


class Health(msgspec.Struct, frozen=True, tag="health", tag_field="type"):
    state: State
    received: int
    waiting: int
    results: int
    """These three count the whole mission log."""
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
