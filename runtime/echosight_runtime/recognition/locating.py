"""Where the object is in a chip."""

import math

import numpy as np

from echosight_runtime.acceleration.compiled import inner, kernel
from echosight_runtime.arrays import FloatArray
from echosight_runtime.recognition.clutter import Box, clutter_level, level_in, plain

OBJECT_ROW = 0.62  # an object sits this far down its field, leaving room for the shadow


def object_centre(amplitude: FloatArray) -> tuple[float, float]:
    """The row and column of the brightest object, or the chip's middle if nothing stands out."""
    amplitude, (rows, columns) = plain(amplitude), amplitude.shape
    cell, level = max(1, min(rows, columns, 128) // 16), clutter_level(amplitude)
    if amplitude.max() <= 4.5 * level:  # speckle alone seldom passes this
        return (rows - 1) / 2, (columns - 1) / 2
    bright = max(3 * level, math.sqrt(level * float(amplitude.max())))
    return _centroid(
        amplitude, *_brightest_cell(amplitude, cell, cell), 4.0 * cell, 4.0 * cell, bright
    )


@kernel
def place_field(amplitude: FloatArray, height: int, width: int, bright: float) -> Box:
    """Put a field on the brightest object, as far as the chip's edges allow.

    bright: the amplitude, in clutter medians, from which a pixel belongs to an object.
    """
    height, width = min(height, len(amplitude)), min(width, amplitude.shape[1])
    if (height, width) == amplitude.shape:
        return 0, 0, height, width
    row, column = _brightest_cell(amplitude, max(1, height // 10), max(1, width // 8))
    # Twice, so that the clutter level is taken round the object, wherever the search began.
    for _ in range(2):
        level = level_in(amplitude, _around(amplitude, row, column, height, width))
        row, column = _centroid(amplitude, row, column, 0.36 * height, 0.45 * width, bright * level)
    return _around(amplitude, row, column, height, width)


@inner
def _around(amplitude: FloatArray, row: float, column: float, height: int, width: int) -> Box:
    top = min(max(round(row + 0.5 - OBJECT_ROW * height), 0), len(amplitude) - height)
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
    for _ in range(3):
        total = row_sum = column_sum = 0.0
        left = max(0, int(column - width))
        for y in range(max(0, int(row - height)), min(len(amplitude), int(row + height) + 2)):
            pixels = amplitude[y, left : int(column + width) + 2]
            room = 1 - ((y - row) / height) ** 2
            for x in range(len(pixels)):
                if pixels[x] > bright:
                    reach = min(max(3 * (room - ((left + x - column) / width) ** 2), 0.0), 1.0)
                    weight = reach * min(pixels[x] / bright - 1, 0.7)
                    total += weight
                    row_sum += weight * y
                    column_sum += weight * (left + x)
        if total > 0:
            row, column = row_sum / total, column_sum / total
    return row, column
