"""The level of a chip's clutter, by which everything in it is measured."""

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.recognition.regions import Region

_DIGIT_BITS = 11


def for_kernels(amplitude: Array) -> FloatArray:
    """The one kind of array that kernels are compiled for."""
    return np.require(amplitude, np.float32, ["C", "W"])


def clutter_level(amplitude: Array) -> float:
    """The median of the pixels that hold data, or 0 when none does."""
    return level_in(for_kernels(amplitude), (0, 0, len(amplitude), amplitude.shape[1]))


@kernel
def level_in(amplitude: FloatArray, region: Region) -> float:
    """Positive floats sort as their bits do, so the median is found a digit at a time.

    numba's own median takes nine times as long, which would be half of the time to name a chip.
    """
    top, left, height, width = region
    values, count = np.zeros(height * width + 1, np.float32), np.uint64(0)
    for row in range(top, top + height):
        for value in amplitude[row, left : left + width]:
            values[count] = value
            count += np.uint64(value > 0)
    keys, rank = values.view(np.uint32), int(count) // 2
    for shift in range(31 - _DIGIT_BITS, -_DIGIT_BITS, -_DIGIT_BITS):
        tally, digit = np.zeros(2**_DIGIT_BITS, np.int32), 0
        for key in keys[:count]:
            tally[(key >> max(shift, 0)) & (2**_DIGIT_BITS - 1)] += 1
        while count and rank >= tally[digit]:
            rank, digit = rank - tally[digit], digit + 1
        candidates, count = keys[:count], np.uint64(0)
        for key in candidates:
            keys[count] = key
            count += np.uint64((key >> max(shift, 0)) & (2**_DIGIT_BITS - 1) == digit)
        if count < 2:
            break
    return float(values[0]) if count else 0.0
