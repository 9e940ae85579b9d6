"""The samples of a run of pings, and their resampling in range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echosight_runtime.acceleration.compiled import inner, kernel
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.sonar.pings import Ping

FAINTEST_SHARE = 1e-3
"""Of a ping's mean. Zero stands for no data, so a black shadow is raised to this."""


@dataclass(frozen=True)
class Echoes:
    """Here and in all of this package, side 0 is port and side 1 starboard."""

    samples: FloatArray
    """(pings, sides, samples), from near to far."""
    counts: IntArray
    """(pings, sides): how many samples are in use."""
    start_m: FloatArray
    range_m: FloatArray

    @classmethod
    def of(cls, pings: Sequence[Ping]) -> "Echoes":
        sides = [side for ping in pings for side in (ping.port, ping.starboard)]
        counts = np.array([0 if side is None else len(side) for side in sides], np.int64)
        samples = np.zeros((len(sides), counts.max()), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for row, side in zip(samples, sides, strict=True):
                if side is not None:
                    row[: len(side)] = side
        if any(side is not None and side.dtype.kind != "u" for side in sides):
            np.abs(samples, out=samples)
            if not math.isfinite(samples.max()):
                samples[~np.isfinite(samples)] = 0
        return cls(
            samples.reshape(len(pings), 2, -1),
            counts.reshape(-1, 2),
            np.array([ping.start_m for ping in pings], float),
            np.array([ping.range_m for ping in pings], float),
        )

    def resampled(self, altitude_m: FloatArray, step_m: float) -> FloatArray:
        """(pings, sides, steps): the mean amplitude in steps of ground range, 0 for no data.

        At an altitude of zero, that is slant range.
        """
        steps = math.ceil(self.range_m.max() / step_m - 1e-3)
        result = np.zeros((len(self.samples), 2, steps), np.float32)
        _resample(self.samples, self.counts, self.start_m, self.range_m, altitude_m, step_m, result)
        return result


def logarithm(amplitude: FloatArray) -> FloatArray:
    """NaN where there is no data."""
    return np.log(np.where(amplitude > 0, amplitude, np.float32(np.nan)))


def joined(parts: Sequence[FloatArray], fill: float) -> FloatArray:
    """Along the first axis. The last, which is range, is filled out to the longest."""
    steps = max(part.shape[-1] for part in parts)
    whole, top = np.full((sum(map(len, parts)), *parts[0].shape[1:-1], steps), fill, np.float32), 0
    for part in parts:
        whole[top : top + len(part), ..., : part.shape[-1]] = part
        top += len(part)
    return whole


@kernel
def _resample(
    samples: FloatArray,
    counts: IntArray,
    start_m: FloatArray,
    range_m: FloatArray,
    altitude_m: FloatArray,
    step_m: float,
    result: FloatArray,
) -> None:
    steps = result.shape[2]
    sums, edges = np.zeros(samples.shape[2] + 1), np.empty(steps + 1)
    whole, part = np.empty((2, steps), np.uint32), np.empty((2, steps))
    weights = np.empty(steps)
    for ping in range(len(samples)):
        start, span, altitude = start_m[ping], range_m[ping] - start_m[ping], altitude_m[ping]
        for step in range(steps + 1):
            edges[step] = (math.sqrt((step * step_m) ** 2 + altitude**2) - start) / span
        for side in range(2):
            count, row, total = counts[ping, side], samples[ping, side], 0.0
            if not side or count != counts[ping, 0]:
                _place_windows(edges, count, whole, part, weights)
            for index in range(count):
                total += row[index]
                sums[index + 1] = total
            if total <= 0:
                continue
            faintest, means = FAINTEST_SHARE * total / count, result[ping, side]
            for step in range(steps):
                first, last = whole[0, step], whole[1, step]
                area = sums[last] - sums[first]
                area += part[1, step] * row[last] - part[0, step] * row[first]
                means[step] = max(area * weights[step], faintest) if weights[step] else 0


@inner
def _place_windows(
    edges: FloatArray, count: int, whole: IntArray, part: FloatArray, weights: FloatArray
) -> None:
    """For each step: in which samples it begins and ends, how far into them, and 1 / its length.

    edges: as shares of the ping. A step whose middle lies beyond the samples has no weight.
    """
    for step in range(len(weights)):
        middle = 0.5 * count * (edges[step] + edges[step + 1])
        # Averaging over no less than one sample interpolates where steps are finer.
        half = max(0.5 * count * (edges[step + 1] - edges[step]), 0.5)
        near, far = min(max(middle - half, 0.0), count), min(max(middle + half, 0.0), count)
        first, last = np.int32(min(near, count - 0.5)), np.int32(min(far, count - 0.5))
        whole[0, step], whole[1, step] = first, last
        part[0, step], part[1, step] = near - first, far - last
        weights[step] = 1 / (far - near) if (middle >= 0) & (middle <= count) else 0
