"""From a chip's amplitude to the fixed window that the extractor sees.

Amplitudes are (range, azimuth) with shadows pointing up, and zero where there is no data.
"""

import math

import msgspec
import numpy as np
from PIL import Image

from echosight_runtime.arrays import FloatArray
from echosight_runtime.compiled import kernel

SPECKLE_FLOOR = 0.7  # added before the logarithm, so that the nulls of speckle do not dominate
CEILING_TONE = 2.5  # clutter maps to 0, and the framing's ceiling to this
OBJECT_ROW = 0.62  # an object sits this far down its window, leaving room for the shadow

Region = tuple[slice, slice]


class Framing(msgspec.Struct, frozen=True):
    """How every chip of one gallery is cut and toned."""

    field_px: tuple[float, float] | None
    """The field of view in (range, azimuth), or None when each chip is a tight box."""
    ceiling: float
    """The amplitude, in clutter medians, above which everything looks the same."""


def cut_window(amplitude: FloatArray, framing: Framing, side: int) -> FloatArray:
    """Return the (side, side) window round the object, free of gain and of the look's side."""
    return face_forward(resize(framed_tones(amplitude, framing), side))


def framed_tones(amplitude: FloatArray, framing: Framing) -> FloatArray:
    """Return the toned field of view at the chip's own resolution."""
    tones = tone(amplitude[find_region(amplitude, framing)], framing.ceiling)
    if framing.field_px is None:
        return tones
    lacking = [round(want) - have for want, have in zip(framing.field_px, tones.shape, strict=True)]
    if any(lacking):
        tones = np.pad(tones, [(count // 2, count - count // 2) for count in lacking])
    return tones


def clutter_level(amplitude: FloatArray) -> float:
    """The median of the pixels that hold data, or 0 when none does."""
    pixels = amplitude.ravel()
    empty = pixels.size - np.count_nonzero(pixels)
    if empty == pixels.size:
        return 0.0
    middle = (pixels.size + empty) // 2
    return float(np.partition(pixels, middle)[middle])


def tone(amplitude: FloatArray, ceiling: float) -> FloatArray:
    """Map amplitude to a logarithmic scale on which clutter is 0."""
    level = clutter_level(amplitude)
    if level == 0:
        return np.zeros(amplitude.shape, np.float32)
    ratio = _relative(np.ascontiguousarray(amplitude, np.float32), level, ceiling)
    return np.log(ratio) * _tone_gain(ceiling)


def untone(tones: FloatArray, ceiling: float) -> FloatArray:
    """The amplitude, in clutter medians, that has these tones."""
    return np.maximum(
        np.exp(tones / _tone_gain(ceiling)) * (1 + SPECKLE_FLOOR) - SPECKLE_FLOOR, 0.01
    )


def _tone_gain(ceiling: float) -> float:
    return CEILING_TONE / math.log((ceiling + SPECKLE_FLOOR) / (1 + SPECKLE_FLOOR))


def resize(tones: FloatArray, side: int) -> FloatArray:
    return np.asarray(Image.fromarray(tones).resize((side, side), Image.Resampling.BICUBIC))


def face_forward(window: FloatArray) -> FloatArray:
    """Mirror in azimuth if need be, so that a window and its mirror image become the same."""
    return np.ascontiguousarray(window if _lean(window) >= 0 else window[:, ::-1])


def find_region(amplitude: FloatArray, framing: Framing) -> Region:
    """Place the field of view on the brightest object, as far as the chip's edges allow."""
    rows, columns = amplitude.shape
    if framing.field_px is None:
        return slice(0, rows), slice(0, columns)
    height = max(1, min(rows, round(framing.field_px[0])))
    width = max(1, min(columns, round(framing.field_px[1])))

    def around(row: float, column: float) -> Region:
        top = min(max(round(row + 0.5 - OBJECT_ROW * height), 0), rows - height)
        left = min(max(round(column + 0.5 - width / 2), 0), columns - width)
        return slice(top, top + height), slice(left, left + width)

    if (height, width) == (rows, columns):
        return around(0, 0)
    row, column = _brightest_cell(amplitude, max(1, height // 10), max(1, width // 8))
    # Twice, so that the clutter level is taken round the object, wherever the search began.
    for _ in range(2):
        level = clutter_level(amplitude[around(row, column)])
        bright = math.sqrt((1 + SPECKLE_FLOOR) * (framing.ceiling + SPECKLE_FLOOR)) - SPECKLE_FLOOR
        row, column = _centroid(amplitude, row, column, 0.36 * height, 0.45 * width, bright * level)
    return around(row, column)


def object_centre(amplitude: FloatArray) -> tuple[float, float]:
    """The row and column of the brightest object, or the chip's middle if nothing stands out."""
    rows, columns = amplitude.shape
    cell, level = max(1, min(rows, columns, 128) // 16), clutter_level(amplitude)
    if amplitude.max() <= 4.5 * level:  # speckle alone seldom passes this
        return (rows - 1) / 2, (columns - 1) / 2
    bright = max(3 * level, math.sqrt(level * float(amplitude.max())))
    return _centroid(
        amplitude, *_brightest_cell(amplitude, cell, cell), 4.0 * cell, 4.0 * cell, bright
    )


@kernel
def _relative(amplitude: FloatArray, level: float, ceiling: float) -> FloatArray:
    """Amplitude over the clutter's, floored and clipped. Blank areas become plain clutter."""
    rows, columns = amplitude.shape
    ratio = np.empty((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            clipped = min(amplitude[row, column] / level, ceiling)
            ratio[row, column] = (clipped + SPECKLE_FLOOR) / (1 + SPECKLE_FLOOR)
    # Zeros inside a picture are deep shadow; only whole lines of them are missing data.
    blank_column = np.ones(columns, np.bool_)
    for row in range(rows):
        blank_row = True
        for column in range(columns):
            if amplitude[row, column] > 0:
                blank_row = blank_column[column] = False
        if blank_row:
            for column in range(columns):
                ratio[row, column] = 1
    for column in range(columns):
        if blank_column[column]:
            for row in range(rows):
                ratio[row, column] = 1
    return ratio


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
        for column in range(len(strip)):
            cells[row, column // width] += strip[column]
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


@kernel
def _lean(window: FloatArray) -> float:
    """The covariance of the bright pixels' rows and columns: a mirror changes its sign."""
    total = row_sum = column_sum = product_sum = 0.0
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            weight = max(window[row, column], 0.0) ** 4
            total += weight
            row_sum += weight * row
            column_sum += weight * column
            product_sum += weight * row * column
    return product_sum * total - row_sum * column_sum
