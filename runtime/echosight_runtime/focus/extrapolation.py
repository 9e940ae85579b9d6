"""Continuing lines a little past their ends, by linear prediction.

A correction draws on pixels beyond the edge of a chip. An image is oversampled, so the nearest
of them can be foretold from its spectrum, which is better than taking them for zero.
"""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, stage
from echosight_runtime.acceleration.tile import Tile, read, write
from echosight_runtime.acceleration.tile_fft import phasor
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import ComplexArray, FloatArray

ORDER = 8
EXTRAPOLATED_PX = 6
NOISE_SHARE = 1e-3  # keeps the prediction stable, however narrow the spectrum


@stage
def linear_predictor(weight: FloatArray) -> ComplexArray:
    """The factors of the last ORDER pixels, nearest first, whose sum best foretells the next.

    `weight` is the power spectrum. This is Levinson's recursion on its autocorrelation.
    """
    correlation, bins = zeros(ORDER + 1, np.complex128), len(weight)
    for lag in range(ORDER + 1):
        for index in range(bins):
            correlation[lag] += weight[index] * phasor(np.float32(lag * index / bins))
    predictor, earlier = zeros(ORDER, np.complex64), zeros(ORDER, np.complex64)
    variance = correlation[0].real * (1 + NOISE_SHARE)
    for order in range(ORDER):
        unexplained = correlation[order + 1]
        for lag in range(order):
            earlier[lag] = predictor[lag]
            unexplained -= earlier[lag] * correlation[order - lag]
        predictor[order] = reflection = unexplained * (1 / variance)
        for lag in range(order):
            predictor[lag] -= reflection * earlier[order - 1 - lag].conjugate()
        variance *= 1 - (reflection * reflection.conjugate()).real
    return predictor


@inner_no_alloc
def extrapolate(tile: Tile, width: int, predictor: ComplexArray) -> None:
    """Fill the rows from `width` on. The last of them come, cyclically, before the first."""
    zero, length = read(tile, 0) * 0, len(tile)
    for row in range(width, length):
        write(tile, row, zero)
    for beyond in range(EXTRAPOLATED_PX):
        after, before = zero, zero
        for lag in range(ORDER):
            after = after + read(tile, width + beyond - 1 - lag) * predictor[lag]
            source = lag - beyond + length * (lag < beyond)
            before = before + read(tile, source) * predictor[lag].conjugate()
        write(tile, width + beyond, after)
        write(tile, length - 1 - beyond, before)
