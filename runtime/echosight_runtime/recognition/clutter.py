"""The level of a chip's clutter, by which everything in it is measured."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.arrays import Array, FloatArray, IntArray
from echosight_runtime.recognition.regions import Region


def for_kernels(amplitude: Array) -> FloatArray:
    """The one kind of array that kernels are compiled for."""
    if amplitude.dtype == np.float32 and amplitude.flags.carray:
        return amplitude
    return np.array(amplitude, np.float32, order="C")


def clutter_level(amplitude: Array) -> float:
    """The median of the pixels that hold data, or 0 when none does."""
    return level_in(for_kernels(amplitude), (0, 0, len(amplitude), amplitude.shape[1]))


@kernel
def level_in(amplitude: FloatArray, region: Region) -> float:
    """Positive floats sort as their bits do, so the median is found by halving a range of those.

    Counting vectorises. numba's own median would take half of the time to name a chip.
    """
    top, left, height, width = region
    keys, bits = np.empty(height * width, np.int32), amplitude.view(np.int32)
    for row in range(height):
        source, target = bits[top + row, left:], keys[row * width :]
        for column in range(width):
            target[column] = source[column]
    low, high = 1, 2**31 - 1  # the median is at least `low`, and less than `high`
    below = _count_below(keys, low)
    if below == len(keys):
        return 0.0
    rank = below + (len(keys) - below) // 2
    while below < rank and high - low > 1:
        middle = (low + high) // 2
        count = _count_below(keys, middle)
        if count <= rank:
            low, below = middle, count
        else:
            high = middle
    median = np.int32(high)
    for index in range(len(keys)):
        median = min(median, keys[index] if keys[index] >= np.int32(low) else np.int32(high))
    return float(np.int32(median).view(np.float32))


@inner_no_alloc
def _count_below(keys: IntArray, bound: int) -> int:
    count, narrow = np.int32(0), np.int32(bound)
    for index in range(len(keys)):
        count = np.int32(count + np.int32(keys[index] < narrow))
    return int(count)
