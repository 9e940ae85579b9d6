"""What the detector's network sees: each pixel's contrast with the ground round it.

Pictures here hold *roots*: the square root of amplitude, in which a glint does not drown its
surroundings. A negative root marks a pixel without data.
"""

from dataclasses import dataclass

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.pixels import decibel_scale, often_negative, to_amplitude

NO_DATA = -1.0
BLOCK_PX = 16
BLOCKS_EACH_WAY = 4
CONTEXT_PX = BLOCK_PX * (BLOCKS_EACH_WAY + 2)
"""No pixel farther away than this changes a pixel's contrast."""


@dataclass(frozen=True)
class Radiometry:
    """What a scene's values mean. It is settled once, so that every band is read alike."""

    scale: str | None
    decibels: tuple[float, float] | None = None

    @classmethod
    def of(cls, sample: Array, scale: str | None) -> "Radiometry":
        if sample.dtype.kind != "c" and (scale == "decibels" or often_negative(sample, scale)):
            return cls("decibels", decibel_scale(sample))
        return cls(scale)

    def amplitude(self, values: Array) -> FloatArray:
        """Up to a gain. Pixels without data are not finite."""
        values = unmasked(values)
        if values.dtype.kind == "c":
            return np.abs(values)
        return to_amplitude(values, self.scale, self.decibels)

    def roots(self, values: Array) -> FloatArray:
        roots = np.sqrt(self.amplitude(values)).astype(np.float32, "C", copy=False)
        if not np.isfinite(roots.max()):
            roots[~np.isfinite(roots)] = NO_DATA
        return roots


def unmasked(values: Array) -> Array:
    """With NaN in place of whatever is masked."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return values


def local_contrast(roots: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """(root - ground) / (root + ground), where the ground is the mean root nearby.

    It runs from -1 to 1 whatever the gain. It is 0 where there is no data, which includes the
    padding that brings it up to `shape`.
    """
    contrast = np.zeros(shape, np.float32)
    roots = np.ascontiguousarray(roots, np.float32)
    _compare(roots, _ground(roots), contrast)
    return contrast


@kernel
def halved(roots: FloatArray) -> FloatArray:
    """The mean of each 2 x 2 pixels that have data. An odd last row or column is left out."""
    half = np.empty((roots.shape[0] // 2, roots.shape[1] // 2), np.float32)
    zero = np.float32(0)
    for row in range(len(half)):
        upper, lower, line = roots[2 * row], roots[2 * row + 1], half[row]
        for column in range(len(line)):
            a, b = upper[2 * column], upper[2 * column + 1]
            c, d = lower[2 * column], lower[2 * column + 1]
            count = np.float32((a >= 0) + (b >= 0) + (c >= 0) + (d >= 0))
            total = max(a, zero) + max(b, zero) + max(c, zero) + max(d, zero)
            line[column] = total / count if count else np.float32(NO_DATA)
    return half


@kernel
def _ground(roots: FloatArray) -> FloatArray:
    """The mean root round each block, under a triangular window."""
    height, width = roots.shape
    rows, columns = -(-height // BLOCK_PX), -(-width // BLOCK_PX)
    totals, counts = np.zeros((rows, columns)), np.zeros((rows, columns))
    for row in range(rows):
        total, count = np.zeros(width, np.float32), np.zeros(width, np.float32)
        for y in range(row * BLOCK_PX, min((row + 1) * BLOCK_PX, height)):
            for x in range(width):
                total[x] += max(roots[y, x], np.float32(0))
                count[x] += np.float32(roots[y, x] >= 0)
        for x in range(width):
            totals[row, x // BLOCK_PX] += total[x]
            counts[row, x // BLOCK_PX] += count[x]
    ground, reach = np.empty((rows, columns), np.float32), BLOCKS_EACH_WAY
    for row in range(rows):
        for column in range(columns):
            level, weights = 0.0, 1e-9
            for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
                for x in range(max(column - reach, 0), min(column + reach + 1, columns)):
                    weight = (reach + 1 - abs(y - row)) * (reach + 1 - abs(x - column))
                    level += weight * totals[y, x]
                    weights += weight * counts[y, x]
            ground[row, column] = level / weights
    return ground


@kernel
def _compare(roots: FloatArray, ground: FloatArray, contrast: FloatArray) -> None:
    """Fill `contrast`, with the ground interpolated between the centres of its blocks."""
    (height, width), (rows, columns) = roots.shape, ground.shape
    across = np.empty((rows, width), np.float32)
    for x in range(width):
        place = min(max((x + 0.5) / BLOCK_PX - 0.5, 0.0), columns - 1.0)
        left, right, share = int(place), min(int(place) + 1, columns - 1), place % 1
        for row in range(rows):
            across[row, x] = ground[row, left] * (1 - share) + ground[row, right] * share
    one, tiny = np.float32(1), np.float32(1e-30)
    for y in range(height):
        place = min(max((y + 0.5) / BLOCK_PX - 0.5, 0.0), rows - 1.0)
        above, below = across[int(place)], across[min(int(place) + 1, rows - 1)]
        lower = np.float32(place % 1)
        for x in range(width):
            root, level = roots[y, x], above[x] * (one - lower) + below[x] * lower
            value = (root + root) / (abs(root) + level + tiny) - one
            contrast[y, x] = value if root >= 0 else np.float32(0)
