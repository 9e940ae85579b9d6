"""From a chip's amplitude to the fixed window that the extractor sees.

Amplitudes are (range, azimuth) with shadows pointing up, and zero where there is no data.
"""

import math
from functools import lru_cache

import msgspec
import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner, kernel, stage
from echosight_runtime.acceleration.vector import LANES, load, logarithm, store, where_above, zeros
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.recognition.clutter import for_kernels, level_in
from echosight_runtime.recognition.locating import ANYWHERE, Field, Point, place_field
from echosight_runtime.recognition.regions import Region, centre_of, grown, inside
from echosight_runtime.recognition.surroundings import with_more_ground, without_neighbours

SPECKLE_FLOOR = 0.7  # added before the logarithm, so that the nulls of speckle do not dominate
CEILING_TONE = 2.5  # clutter maps to 0, and the framing's ceiling to this
OBJECT_ROW = 0.62  # leaves room for the shadow
BOX_MARGIN = 1.2  # a box's window shows this many times its sides
SHORT_SHARE = 0.85  # a chip with less of a field's side than this is given more ground


class Framing(msgspec.Struct, frozen=True, omit_defaults=True):
    """How every chip of one gallery is cut and toned."""

    field_px: tuple[float, float] | None
    """The field of view in (range, azimuth), or None when each chip is a tight box."""
    ceiling: float
    """The amplitude, in clutter medians, above which everything looks the same."""
    object_row: float = OBJECT_ROW
    """How far down their windows the examples' objects sit, as a share of the height."""
    any_way_up: bool = False
    """Whether the direction of range is unknown, so that shadows may point any way."""

    def field_for(self, amplitude: Array) -> Field:
        return _field(self, *(self.field_px or amplitude.shape))

    def with_field(self, field_px: tuple[float, float] | None) -> "Framing":
        return msgspec.structs.replace(self, field_px=field_px)

    @property
    def bright(self) -> float:
        """The amplitude whose tone is halfway from the clutter's to the ceiling's."""
        return math.sqrt((1 + SPECKLE_FLOOR) * (self.ceiling + SPECKLE_FLOOR)) - SPECKLE_FLOOR


@lru_cache(maxsize=64)
def _field(framing: Framing, rows: float, columns: float) -> Field:
    return Field(max(1, round(rows)), max(1, round(columns)), framing.object_row, framing.bright)


def cut_window(
    amplitude: Array, framing: Framing, side: int, box: Region | None = None
) -> FloatArray:
    """Return the (side, side) window round the object, free of gain and of the look's side.

    The object is the one in `box`, or else the brightest.
    """
    return window_and_field(amplitude, framing, side, box)[0]


def window_and_field(
    amplitude: Array, framing: Framing, side: int, box: Region | None = None
) -> tuple[FloatArray, FloatArray]:
    """The window, and the amplitude that it shows."""
    amplitude, start = for_kernels(amplitude), ANYWHERE
    field = framing.field_for(amplitude)
    if box is not None:
        _, _, rows, columns = box
        if framing.field_px is None or rows > field.rows or columns > field.columns:
            whole = inside(amplitude, grown(box, BOX_MARGIN, amplitude.shape))
            return window_and_field(whole, framing.with_field(None), side)
        amplitude, start = without_neighbours(amplitude, box, field), centre_of(box)
    rows, columns = amplitude.shape
    if rows < SHORT_SHARE * field.rows or columns < SHORT_SHARE * field.columns:
        row, column = place_field(amplitude, field, start)[1]
        more = max(field.rows - rows, 0), max(field.columns - columns, 0)
        amplitude, start = with_more_ground(amplitude, *more), (row + more[0], column + more[1])
    window, region = _window(amplitude, field, start, float(framing.ceiling), side)
    return window, inside(amplitude, region)


def field_of_view(amplitude: Array, framing: Framing, box: Region | None = None) -> Array:
    """The part of a chip that its window shows, or near enough for statistics."""
    if framing.field_px is None:
        return inside(amplitude, grown(box, BOX_MARGIN, amplitude.shape)) if box else amplitude
    start = centre_of(box) if box else ANYWHERE
    region, _ = place_field(for_kernels(amplitude), framing.field_for(amplitude), start)
    return inside(amplitude, region)


def tone(amplitude: Array, ceiling: float) -> FloatArray:
    """Map amplitude to a logarithmic scale on which clutter is 0."""
    rows, columns = amplitude.shape
    return _tones(for_kernels(amplitude), (0, 0, rows, columns), rows, columns, float(ceiling))


def untone(tones: FloatArray, ceiling: float) -> FloatArray:
    """The amplitude, in clutter medians, that has these tones."""
    return np.maximum(
        np.exp(tones / _tone_gain(ceiling)) * (1 + SPECKLE_FLOOR) - SPECKLE_FLOOR, 0.01
    )


@kernel
def _window(
    amplitude: FloatArray, field: Field, start: Point, ceiling: float, side: int
) -> tuple[FloatArray, Region]:
    region = 0, 0, len(amplitude), amplitude.shape[1]
    if len(amplitude) > field.rows or amplitude.shape[1] > field.columns:
        region, _ = place_field(amplitude, field, start)
    window = _tones(amplitude, region, field.rows, field.columns, ceiling)
    if window.shape != (side, side):
        window = _resampled_and_transposed(_resampled_and_transposed(window, side), side)
    if _lean(window) < 0:  # so that a chip and its mirror image get the same window
        for line in window:
            for column in range(side // 2):
                line[column], line[side - 1 - column] = line[side - 1 - column], line[column]
    return window, region


@gil_kernel
def _tone_gain(ceiling: float) -> float:
    return CEILING_TONE / math.log((ceiling + SPECKLE_FLOOR) / (1 + SPECKLE_FLOOR))


@stage
def _tones(
    amplitude: FloatArray, region: Region, height: int, width: int, ceiling: float
) -> FloatArray:
    """The region's tones, in the middle of (height, width). Missing data become plain clutter."""
    top, left, rows, columns = region
    padded, level = zeros(height * width + LANES, np.float32), level_in(amplitude, region)
    tones = padded[: height * width].reshape(height, width)
    # Zeros inside a picture are deep shadow; only whole lines of them are missing data.
    filled = zeros(columns, np.float32)
    for row in range(rows):
        line = amplitude[top + row, left:]
        for column in range(columns):
            filled[column] = max(filled[column], np.float32(line[column] > 0))
    per_level, floor = np.float32(1 / max(level, 1e-38)), np.float32(SPECKLE_FLOOR)
    for row in range(rows):
        line = amplitude[top + row, left : left + columns]
        raised = tones[(height - rows) // 2 + row, (width - columns) // 2 :]
        for column in range(columns if line.any() else 0):
            clipped = min(line[column] * per_level, np.float32(ceiling))
            raised[column] = (clipped + floor) / (floor + np.float32(1)) * filled[column]
    gain = _tone_gain(ceiling)
    for at in range(0, height * width, LANES):
        values = load(padded, at)
        store(padded, at, where_above(values, 0, logarithm(values) * gain, 0))
    return tones


@inner
def _resampled_and_transposed(image: FloatArray, count: int) -> FloatArray:
    """`count` rows by cubic convolution, with a kernel that widens when it shrinks the image.

    Pillow gives the same in three times as long, and from outside the kernel.
    """
    rows, columns = image.shape
    step = rows / count
    width = max(step, 1.0)
    result, line = np.empty((columns, count), np.float32), np.empty(columns, np.float32)
    for index in range(count):
        centre, total = (index + 0.5) * step, np.float32(0)
        line[:] = 0
        for row in range(
            max(int(centre - 2 * width + 0.5), 0), min(int(centre + 2 * width + 0.5), rows)
        ):
            off = abs(row + 0.5 - centre) / width
            near, far = (1.5 * off - 2.5) * off**2 + 1, ((2.5 - 0.5 * off) * off - 4) * off + 2
            weight = np.float32(near if off < 1 else far)
            total += weight
            for column in range(columns):
                line[column] += weight * image[np.uint64(row), column]
        for column in range(columns):
            result[column, index] = line[column] / total
    return result


@inner
def _lean(window: FloatArray) -> float:
    """The covariance of the bright pixels' rows and columns: a mirror changes its sign."""
    total = row_sum = column_sum = product_sum = 0.0
    for row in range(window.shape[0]):
        for column in range(window.shape[1]):
            weight = (max(window[row, column], 0.0) ** 2) ** 2
            total += weight
            row_sum += weight * row
            column_sum += weight * column
            product_sum += weight * row * column
    return product_sum * total - row_sum * column_sum
