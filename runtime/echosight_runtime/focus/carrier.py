"""Where the azimuth spectrum is centred, and how that centre drifts along the chip."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray
from echosight_runtime.compiled import kernel

MOST_LINES = 64
LEAST_DRIFT = 0.22  # cycles a pixel, end to end; a scene's own objects can mimic less than this
LEAST_COHERENCE = 0.13


@dataclass(frozen=True)
class Carrier:
    centre: float
    """Cycles a pixel, in the middle of the chip."""
    drift: float
    """The change in the centre from one pixel to the next."""

    def phasors(self, length: int) -> ComplexArray:
        """Multiplying by these along azimuth centres the spectrum."""
        position = np.arange(length) - (length - 1) / 2
        angle = (-2 * np.pi * self.centre - np.pi * self.drift * position) * position
        return np.exp(1j * angle).astype(np.complex64)


def measure_carrier(image: ComplexArray) -> Carrier:
    """Measure the carrier of a contiguous (range, azimuth) image from its phase steps."""
    steps, energetic = _phase_steps(image, -(-len(image) // MOST_LINES))
    count = len(steps)
    coherence = np.abs(fft.fft(steps, 8 * fft.next_fast_len(count))) / count
    peak = int(coherence.argmax())
    before, top, after = (
        coherence[peak - 1],
        coherence[peak],
        coherence[(peak + 1) % len(coherence)],
    )
    offset = 0.5 * (before - after) / min(before - 2 * top + after, -1e-9)
    drift = float(((peak + offset) / len(coherence) + 0.5) % 1 - 0.5)
    chance = 3.5 / np.sqrt(count * min(len(image), MOST_LINES))
    if abs(drift) * count < LEAST_DRIFT or top < max(LEAST_COHERENCE, chance):
        return Carrier(float(np.angle(energetic.sum())) / (2 * np.pi), 0.0)
    steady = energetic @ np.exp(-2j * np.pi * drift * (np.arange(count) - (count - 1) / 2))
    return Carrier(float(np.angle(steady)) / (2 * np.pi), drift)


@kernel
def _phase_steps(image: ComplexArray, skip: int) -> tuple[ComplexArray, ComplexArray]:
    """The step from each column to the next, averaged over clutter and weighted by energy.

    A blurred bright point is a chirp itself, so only the clutter can be trusted to show drift.
    """
    count, rows = image.shape[1] - 1, range(0, len(image), skip)
    powers = np.zeros(len(image), np.float32)
    inverse_sum = filled = 1e-30
    for row in rows:
        power = np.float32(0)
        for column in range(count + 1):
            power += image[row, column].real ** 2 + image[row, column].imag ** 2
        powers[row] = power / count
        if power > 0:
            inverse_sum, filled = inverse_sum + 1 / np.sqrt(powers[row]), filled + 1
    quiet = np.float32((filled / inverse_sum) ** 2)
    sums = np.zeros((5, count), np.float32)
    for row in rows:
        trust = np.float32(min(1.0, quiet / (powers[row] + 1e-30)) ** 2)
        for column in range(count):
            step = image[row, column + 1] * np.conj(image[row, column])
            size = np.sqrt(step.real * step.real + step.imag * step.imag) + np.float32(1e-18)
            excess = size / (np.float32(3) * quiet)
            weight = trust / (np.float32(1) + excess * excess)
            sums[0, column] += step.real / size * weight
            sums[1, column] += step.imag / size * weight
            sums[2, column] += step.real
            sums[3, column] += step.imag
            sums[4, column] += weight
    steps, trusted = np.empty((2, count), np.complex64), 1e-30
    for column in range(count):
        trusted += sums[4, column] / count
    for column in range(count):
        steps[0, column] = complex(sums[0, column], sums[1, column]) / trusted
        steps[1, column] = complex(sums[2, column], sums[3, column])
    return steps[0], steps[1]
