"""Arithmetic on phases: radians a bin, in FFT order."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray


@inner_no_alloc
def signed_bin(index: int, bins: int) -> int:
    return index - bins if 2 * index >= bins else index


@inner_no_alloc
def dot(first: FloatArray, second: FloatArray) -> float:
    result = np.float32(0)
    for index in range(len(first)):
        result += first[index] * second[index]
    return float(result)


@inner_no_alloc
def weighted_square(values: FloatArray, weight: FloatArray) -> float:
    """The sum of weight * values ** 2."""
    result = np.float32(0)
    for index in range(len(values)):
        result += weight[index] * values[index] * values[index]
    return float(result)


@inner_no_alloc
def distance(first: FloatArray, second: FloatArray, weight: FloatArray) -> float:
    """The root mean square of the difference."""
    square = np.float32(0)
    for index in range(len(weight)):
        square += weight[index] * (first[index] - second[index]) * (first[index] - second[index])
    return np.sqrt(square)


@inner_no_alloc
def phase_at(phase: FloatArray, frequency: float) -> float:
    """Interpolated at any cycles a pixel, but never across the two ends of the spectrum."""
    half = len(phase) // 2
    place = min((frequency - np.floor(frequency + 0.5)) * len(phase), half - 1.0)
    below = integer(np.floor(place))  # negative bins count from the end by themselves
    return phase[below] + (place - below) * (phase[below + 1] - phase[below])


@kernel
def spread_phase(phase: FloatArray, bins: int) -> FloatArray:
    """The same phase on another number of bins."""
    spread = zeros(bins, np.float32)
    for index in range(bins):
        spread[index] = phase_at(phase, index / bins)
    return spread


@kernel
def without_shift(phase: FloatArray, weight: FloatArray) -> FloatArray:
    """Take out the constant and linear parts, which only move the image."""
    bins, mean = len(phase), dot(weight, phase)
    centre = square = moment = 0.0
    for index in range(bins):
        place = signed_bin(index, bins)
        centre += weight[index] * place
        square += weight[index] * place * place
        moment += weight[index] * place * (phase[index] - mean)
    slope, result = moment / (abs(square - centre * centre) + 1e-9), zeros(bins, np.float32)
    for index in range(bins):
        result[index] = phase[index] - mean - slope * (signed_bin(index, bins) - centre)
    return result
