"""The daemon over 100,000 chips, and through 200 kills."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from benchmarks.daemon import rigged
from benchmarks.meters import Row

CHIPS = 100_000
KILLS = 200


def soak() -> Row:
    with rigged(threads=2) as rig:
        memory = []
        for start in range(0, CHIPS, CHIPS // 5):
            rig.deliver(start, start + CHIPS // 5)
            memory.append(round(rig.memory_mb()))
        health = rig.client.status()
        return {
            "results": health.results,
            "mb_at_each_fifth": memory,
            "peak_mb": rig.peak_mb(),
            "log_mb": health.used_mb,
        }


def kills() -> Row:
    """Each kill falls at a random moment while chips are being stored and processed."""
    rng, acknowledged, delays = np.random.default_rng(7), set(), []
    with rigged(threads=1) as rig:
        countdown = 5
        for ack in rig.client.send(takewhile(lambda _: len(delays) < KILLS, rig.chips(0, 10**9))):
            acknowledged.add(ack.id)
            if (countdown := countdown - 1) == 0 and len(delays) < KILLS:
                delays.append(rng.uniform(0, 0.06))
                time.sleep(delays[-1])
                rig.daemon.kill()
                rig.daemon.start()
                countdown = rng.integers(34, 50)
        rig.deliver(0, 0)
        records = list(rig.client.results())
    stored = Counter(record.id for record in records)
    return {
        "kills": len(delays),
        "acknowledged": len(acknowledged),
        "lost": len(acknowledged - set(stored)),
        "doubled": sum(count > 1 for count in stored.values()),
        "set_aside": sum(bool(record.error) for record in records),
    }


def measure(data: Path | None) -> Iterator[Row]:
    yield soak()
    yield kills()
