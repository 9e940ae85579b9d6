"""The smooth functions that a phase error is made of: in frequency, range and along the track."""

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, integer
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray

OUT_OF_BAND = 0.0005  # of the energy, at each end of the spectrum
KNOT_PX = 32


def polynomials(place: FloatArray, count: int) -> FloatArray:
    """(places, count): Chebyshev's, which are held level outside -1 to 1."""
    return np.cos(np.arccos(np.clip(place, -1, 1))[:, None] * np.arange(count))


@gil_kernel
def frequency_terms(energy: FloatArray, count: int) -> FloatArray:
    """(2 + count, bins): polynomials from the constant up, orthonormal under `energy`.

    So a coefficient is in radians rms, and only the first two terms move the image.
    """
    bins, low, high, below = len(energy), 0, 0, 0.0
    for index in range(bins):
        below += energy[index]
        low, high = low + (below < OUT_OF_BAND), high + (below < 1 - OUT_OF_BAND)
    terms, place = zeros((count + 2, bins), np.float64), zeros(bins, np.float64)
    for index in range(bins):  # well beyond the band they are held level, or they would explode
        terms[0, index] = 1
        place[index] = min(max((2 * index - low - high) / max(high - low, 1), -1.1), 1.1)
    for order in range(1, count + 2):
        term, last, earlier = terms[order], terms[order - 1], terms[max(order - 2, 0)]
        on_last = on_earlier = square = 0.0
        for index in range(bins):
            term[index] = last[index] * place[index]
            on_last += energy[index] * term[index] * last[index]
            on_earlier += energy[index] * term[index] * earlier[index] * (order > 1)
        for index in range(bins):
            term[index] -= on_last * last[index] + on_earlier * earlier[index]
            square += energy[index] * term[index] * term[index]
        for index in range(bins):
            term[index] /= np.sqrt(square + 1e-12)
    return terms


def track_terms(columns: FloatArray, width: int) -> FloatArray:
    """(columns, knots): cubic B-splines that sum to one all along the track."""
    intervals = max(round(width / KNOT_PX), 1)
    place = np.clip(columns / width, 0, 1) * intervals
    distance = np.abs(place[:, None] - np.arange(-1, intervals + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def swapped_halves(values: FloatArray) -> FloatArray:
    """From rising frequency to FFT order or back, along an even last axis. fftshift is slower."""
    half = values.shape[-1] // 2
    return np.concatenate([values[..., half:], values[..., :half]], axis=-1, dtype=np.float32)


@gil_kernel
def without_shift(phase: FloatArray, energy: FloatArray) -> FloatArray:
    """Less the constant and linear parts, as weighted by shares of the energy."""
    line, result = frequency_terms(energy, integer(0))[1], zeros(len(phase), np.float32)
    level = slope = 0.0
    for index in range(len(phase)):
        level += energy[index] * phase[index]
        slope += energy[index] * phase[index] * line[index]
    for index in range(len(phase)):
        result[index] = phase[index] - level - slope * line[index]
    return result


@gil_kernel
def group_delay_px(phase: FloatArray, energy: FloatArray) -> float:
    """How far the phase moves a point's energy, as a root mean square."""
    square = 0.0
    for index in range(1, len(phase)):
        square += energy[index] * (phase[index] - phase[index - 1]) ** 2
    return np.sqrt(square) * len(phase) / (2 * np.pi)


@gil_kernel
def interpolated(phase: FloatArray, bins: int) -> FloatArray:
    """An unwrapped phase on another number of bins."""
    given, result = len(phase), zeros(bins, np.float32)
    for index in range(bins):
        place = min(max((index - bins // 2) * given / bins + given // 2, 0), given - 1)
        below = min(integer(place), given - 2)
        result[index] = phase[below] + (place - below) * (phase[below + 1] - phase[below])
    return result


def each_interpolated(phases: FloatArray, bins: int) -> FloatArray:
    return np.array([interpolated(phase, bins) for phase in phases], np.float32).reshape(-1, bins)
