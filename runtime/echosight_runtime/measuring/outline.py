"""The bright part of an object, and the smallest rectangle round it.

These run for every detection, on a few thousand pixels, where numpy's calls would cost the most.
"""

import math
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, kernel
from echosight_runtime.arrays import BoolArray, FloatArray

FAINTEST_PEAK, BRIGHT = 1.6, 2.2
"""Against the ground's level, in a mean of 3 x 3 pixels."""
EDGE_SHARE = 0.45
"""Smoothing spreads a strong echo, so its edge is taken at about half its height."""
LEAST_PART = 0.08
"""A separate part with less than this share of the largest one's brightness is speckle."""
ANGLE_STEP_DEG = 2


class Rectangle(NamedTuple):
    length: float
    width: float
    bearing_deg: float
    """Of its length, from the first axis toward the second."""
    middle: FloatArray


def smallest_rectangle(points: FloatArray, scale: FloatArray) -> Rectangle:
    """Round (row, column) points that `scale` maps to another plane. Its middle is in pixels."""
    length, width, bearing_deg, row, column = _smallest_rectangle(points, scale)
    return Rectangle(round(length, 3), round(width, 3), bearing_deg, np.array([row, column]))


@kernel
def highlight(contrast: FloatArray, top: int, left: int, bottom: int, right: int) -> BoolArray:
    """Which pixels are an object's, of those within a box. contrast: over the ground's level."""
    rows, columns = bottom - top, right - left
    smooth, peak = np.zeros((rows + 4, columns + 4), np.float32), 0.0
    for row in range(rows):
        for near in range(top + row - 1, top + row + 2):
            line = contrast[min(max(near, 0), len(contrast) - 1)]
            for column in range(columns):
                at = left + column
                total = line[max(at - 1, 0)] + line[at] + line[min(at + 1, len(line) - 1)]
                smooth[row + 2, column + 2] += total * np.float32(1 / 9)
        for column in range(columns):
            peak = max(peak, smooth[row + 2, column + 2])
    threshold = min(max(BRIGHT, peak**0.4), 0.5 * (1 + peak)) if peak >= FAINTEST_PEAK else peak
    bright, masses = np.zeros(contrast.shape, np.bool_), np.zeros((rows // 2 + 1, columns // 2 + 1))
    for row in range(rows):
        for column in range(columns):
            value = strongest = smooth[row + 2, column + 2]
            if value <= threshold:
                continue
            for near in range(row, row + 5):
                for beside in range(column, column + 5):
                    strongest = max(strongest, smooth[near, beside])
            if value >= EDGE_SHARE * (1 + strongest):
                bright[top + row, left + column] = True
                masses[row // 2, column // 2] += math.log(value)
    heaviest = _join_parts(masses)
    for row in range(rows):
        for column in range(columns):
            bright[top + row, left + column] &= (
                masses[row // 2, column // 2] >= LEAST_PART * heaviest
            )
    return bright


@kernel
def line_ends(cells: BoolArray) -> FloatArray:
    """(points, 2): the first and last of the cells on each row, which is all that a hull needs."""
    ends, count = np.empty((2 * len(cells), 2)), 0
    for row in range(len(cells)):
        first = last = -1
        for column in range(cells.shape[1]):
            if cells[row, column]:
                first, last = column if first < 0 else first, column
        if first >= 0:
            ends[count, 0], ends[count + 1, 0] = row, row
            ends[count, 1], ends[count + 1, 1] = first, last
            count += 2
    return ends[:count]


@inner
def _join_parts(masses: FloatArray) -> float:
    """Give each cell the mass of its whole part, across gaps of one cell; return the largest."""
    rows, columns = masses.shape
    seen, queue, heaviest = np.zeros(masses.shape, np.bool_), np.empty(masses.size, np.int64), 0.0
    for seed in range(masses.size):
        if masses[seed // columns, seed % columns] <= 0 or seen[seed // columns, seed % columns]:
            continue
        queue[0], seen[seed // columns, seed % columns] = seed, True
        done, count, mass = 0, 1, 0.0
        while done < count:
            row, column = queue[done] // columns, queue[done] % columns
            done, mass = done + 1, mass + masses[row, column]
            for near in range(max(row - 2, 0), min(row + 3, rows)):
                for beside in range(max(column - 2, 0), min(column + 3, columns)):
                    if masses[near, beside] > 0 and not seen[near, beside]:
                        queue[count], seen[near, beside] = near * columns + beside, True
                        count += 1
        for member in queue[:count]:
            masses[member // columns, member % columns] = mass
        heaviest = max(heaviest, mass)
    return heaviest


@kernel
def _smallest_rectangle(
    points: FloatArray, scale: FloatArray
) -> tuple[float, float, float, float, float]:
    a, b, c, d = scale[0, 0], scale[0, 1], scale[1, 0], scale[1, 1]
    pixel, least, best = min(math.hypot(a, b), math.hypot(c, d)), 1e300, (0.0, 0.0, 0.0, 0.0, 0.0)
    for degrees in range(0, 90, ANGLE_STEP_DEG):
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        low, high, near, far = 1e300, -1e300, 1e300, -1e300
        for point in range(len(points)):
            x = points[point, 0] * a + points[point, 1] * c
            y = points[point, 0] * b + points[point, 1] * d
            along, across = x * cos + y * sin, y * cos - x * sin
            low, high, near, far = (
                min(low, along),
                max(high, along),
                min(near, across),
                max(far, across),
            )
        first, second = max(high - low, pixel), max(far - near, pixel)
        if first * second < least:
            along, across, least = (low + high) / 2, (near + far) / 2, first * second
            x, y = along * cos - across * sin, along * sin + across * cos
            row, column = (x * d - y * c) / (a * d - b * c), (y * a - x * b) / (a * d - b * c)
            bearing = degrees + 90.0 * (second > first)
            best = (max(first, second), min(first, second), bearing, row, column)
    return best
