"""Enrolment, with and without an archive."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import echosight
from benchmarks.meters import Row, memory_mb, seconds
from echosight_simulation.survey import CLASSES, Fleet


def measure(data: Path | None) -> Iterator[Row]:
    rng, fleet = np.random.default_rng(7), Fleet()
    stock = [np.abs(fleet.chip(name, rng)) for name in [*CLASSES] * 200]

    def chips(count: int) -> Iterator[np.ndarray]:
        grain = rng.lognormal(0, 0.1, (97, 128, 128)).astype(np.float32)
        return (stock[index % len(stock)] * grain[index % 97] for index in range(count))

    with echosight.Pipeline() as pipeline:
        pipeline.enroll(chips(9), "abc" * 3, chips(20), range_direction="up")
        for examples, archived in ((100, 0), (1000, 0), (30, 3000), (30, 30_000)):
            labels = np.arange(examples) % (3 if archived else 10)
            taken = seconds(
                pipeline.enroll, chips(examples), labels, chips(archived), range_direction="up"
            )
            peak_mb = memory_mb(Path("/proc/self/status"), "VmHWM")
            yield {
                "examples": examples,
                "archive": archived,
                "s": taken,
                "process_peak_mb": peak_mb,
            }
