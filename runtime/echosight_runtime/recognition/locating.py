"""Where the object is in a chip."""

import math
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, kernel
from echosight_runtime.arrays import FloatArray
from echosight_runtime.recognition.clutter import clutter_level, for_kernels, level_in
from echosight_runtime.recognition.regions import Region

Point = tuple[float, float]
"""Row and column."""
ANYWHERE: Point = (-1.0, -1.0)


class Field(NamedTuple):
    """A field of view, and how it is put on an object."""

    rows: int
    columns: int
    object_row: float
    """How far down the field the object sits, as a share of its height."""
    bright: float
    """The amplitude, in clutter medians, from which a pixel belongs to an object."""


def object_centre(amplitude: FloatArray) -> Point:
    """The row and column of the brightest object, or the chip's middle if nothing stands out."""
    amplitude, (rows, columns) = for_kernels(amplitude), amplitude.shape
    cell, level = max(1, min(rows, columns, 128) // 16), clutter_level(amplitude)
    cells = amplitude[: rows // cell * cell, : columns // cell * cell]
    cells = cells.reshape(rows // cell, cell, -1, cell).mean(axis=(1, 3))
    # Where most of a chip lies in a hill's shadow, the ground that is lit is no object.
    if len(lit := cells[cells > 2 * level]) > 0.12 * cells.size:
        level = float(np.median(lit))
        if lit.max() < 4 * level:
            return (rows - 1) / 2, (columns - 1) / 2
    if amplitude.max() <= 4.5 * level:  # speckle alone seldom passes this
        return (rows - 1) / 2, (columns - 1) / 2
    bright = max(3 * level, math.sqrt(level * float(amplitude.max())))
    return _centroid(
        amplitude, *_brightest_cell(amplitude, cell, cell), 4.0 * cell, 4.0 * cell, bright
    )


@kernel
def place_field(amplitude: FloatArray, field: Field, start: Point) -> tuple[Region, Point]:
    """Put a field on an object, as far as the chip's edges allow. Also returns the object's centre.

    The object is the one at `start`, or the brightest if that is `ANYWHERE`.
    """
    height, width = min(field.rows, len(amplitude)), min(field.columns, amplitude.shape[1])
    row, column = start
    if row < 0:
        row, column = _brightest_cell(amplitude, max(1, height // 10), max(1, width // 8))
    # Twice, so that the clutter level is taken round the object, wherever the search began.
    for _ in range(2):
        bright = field.bright * level_in(amplitude, _around(amplitude, row, column, field))
        row, column = _centroid(amplitude, row, column, 0.36 * height, 0.45 * width, bright)
    return _around(amplitude, row, column, field), (row, column)


@inner
def _around(amplitude: FloatArray, row: float, column: float, field: Field) -> Region:
    height, width = min(field.rows, len(amplitude)), min(field.columns, amplitude.shape[1])
    top = min(max(round(row + 0.5 - field.object_row * height), 0), len(amplitude) - height)
    left = min(max(round(column + 0.5 - width / 2), 0), amplitude.shape[1] - width)
    return top, left, height, width


@kernel
def _brightest_cell(amplitude: FloatArray, height: int, width: int) -> tuple[float, float]:
    """The centre of the brightest 3 x 3 group of cells, slightly favouring the chip's middle."""
    rows, columns = amplitude.shape[0] // height, amplitude.shape[1] // width
    top, left = amplitude.shape[0] % height // 2, amplitude.shape[1] % width // 2
    cells = np.zeros((rows, columns), np.float32)
    strip = np.empty(columns * width, np.float32)
    for row in range(rows):
        strip[:] = 0
        for line in range(top + row * height, top + (row + 1) * height):
            pixels = amplitude[line, left:]
            for column in range(len(strip)):
                strip[column] += np.sqrt(pixels[column])
        for column in range(columns):
            for offset in range(width):
                cells[row, column] += strip[column * width + offset]
    best, best_row, best_column = -1.0, 0, 0
    for row in range(rows):
        for column in range(columns):
            total = 0.0
            for near_row in range(row - 1, row + 2):
                for near_column in range(column - 1, column + 2):
                    total += cells[
                        min(max(near_row, 0), rows - 1), min(max(near_column, 0), columns - 1)
                    ]
            off_centre = ((row + 0.5) / rows - 0.5) ** 2 + ((column + 0.5) / columns - 0.5) ** 2
            if total * (1 - 0.4 * off_centre) > best:
                best, best_row, best_column = total * (1 - 0.4 * off_centre), row, column
    return top + (best_row + 0.5) * height - 0.5, left + (best_column + 0.5) * width - 0.5


@kernel
def _centroid(
    amplitude: FloatArray, row: float, column: float, height: float, width: float, bright: float
) -> tuple[float, float]:
    """Shift (row, column) to the centroid of the bright pixels within the given radii."""
    zero, one, per_bright = np.float32(0), np.float32(1), np.float32(1 / max(bright, 1e-30))
    for _ in range(3):
        total = row_sum = column_sum = 0.0
        left = max(0, int(column - width))
        first, per_pixel = np.float32((left - column) / width), np.float32(1 / width)
        for y in range(max(0, int(row - height)), min(len(amplitude), int(row + height) + 2)):
            pixels = amplitude[y, left : int(column + width) + 2]
            room, weights, moment = np.float32(1 - ((y - row) / height) ** 2), zero, zero
            for x in range(len(pixels)):  # in single precision throughout, so that it vectorises
                place = np.float32(np.int32(x))
                across = first + place * per_pixel
                reach = min(max(np.float32(3) * (room - across * across), zero), one)
                weight = reach * min(max(pixels[x] * per_bright - one, zero), np.float32(0.7))
                weights, moment = weights + weight, moment + weight * place
            total += float(weights)
            row_sum += float(weights) * y
            column_sum += float(moment) + float(weights) * left
        if total > 0:
            row, column = row_sum / total, column_sum / total
    return row, column
