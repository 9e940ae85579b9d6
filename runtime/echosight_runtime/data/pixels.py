"""Turns whatever array a chip holds into the one form that everything else works on.

That form is upright: (range, azimuth), with shadows pointing up.
"""

import math

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.acceleration.transposing import SQUARE_PX, copy_square
from echosight_runtime.arrays import Array, BoolArray, ComplexArray, FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.errors import InputError

BLOCK_PX = 64
FAINTEST = 1e-30  # the reciprocal of a smaller peak may not fit single precision
WIDEST_DECIBELS = 300.0
SPECKLE_STEP_DB = 4.77  # the median difference between two independent samples of speckle
_FAINTEST_BITS, _BRIGHTEST_BITS = np.array([FAINTEST, 1 / FAINTEST], "f4").view("i4").tolist()
_WHOLE = slice(None), slice(None)


class Pixels(msgspec.Struct, frozen=True):
    values: Array
    """Upright, complex64 or float32 amplitude, at most 1, and zero for no data.

    It is contiguous, though after refocusing its lines may run backwards in memory.
    """
    direction: Direction
    """Where range pointed in the chip's own array."""
    gain: float
    """What `values` were divided by."""
    missing: BoolArray | None
    """Which pixels of the chip's own array hold no data, if any."""
    misstated: bool = False
    """Whether the values cannot be of the scale that the chip states, or is assumed to have."""

    @property
    def amplitude(self) -> FloatArray:
        values = self.values
        if values.dtype.kind != "c":
            return values
        backwards, amplitude = values.strides[1] < 0, np.empty(values.shape, np.float32)
        _magnitudes(values[:, ::-1] if backwards else values, backwards, amplitude)
        return amplitude

    @property
    def amplitude_as_given(self) -> FloatArray:
        """Turned back to the orientation of the chip's own array."""
        return np.ascontiguousarray(as_given(self.amplitude, self.direction))


def upright(image: Array, direction: Direction) -> Array:
    """A view, so writing to it writes to `image`. Azimuth keeps its order."""
    lines = image.T if direction in ("left", "right") else image
    return lines[::-1] if direction in ("down", "right") else lines


def as_given(values: Array, direction: Direction) -> Array:
    """The view that undoes `upright`."""
    lines = values[::-1] if direction in ("down", "right") else values
    return lines.T if direction in ("left", "right") else lines


def clean_pixels(chip: Chip, direction: Direction) -> Pixels:
    image, missing = chip.image, None
    if type(image) is np.ndarray and image.dtype == np.complex64:
        lines = upright(image, direction)
        values = np.empty(lines.shape, np.complex64)
        if gain := _normalise(image.ravel("K"), lines, values):
            return Pixels(values, direction, gain, None)
    refuse_inverted(chip)
    if np.ma.isMaskedArray(image):
        image = np.ma.filled(image.astype(np.result_type(image.dtype, np.float32)), np.nan)
    misstated = (
        not chip.is_complex and chip.scale != "decibels" and often_negative(image, chip.scale)
    )
    if chip.scale == "decibels" and image.dtype.kind == "u":
        inside, levels = data_bounds(image), image
        image = np.zeros(levels.shape, np.float32)  # a border of zeros is no faint echo
        image[inside] = to_amplitude(levels[inside], "decibels")
    elif not chip.is_complex:
        image = to_amplitude(image, "decibels" if misstated else chip.scale)
    gain = float(np.abs(image).max())
    if not math.isfinite(gain):
        missing = ~np.isfinite(image)
        if missing.all():
            raise InputError("every pixel is NaN or infinite")
        image = np.where(missing, 0, image)
        gain = float(np.abs(image).max())
    lines, dtype = upright(image, direction), np.complex64 if chip.is_complex else np.float32
    if gain > FAINTEST:
        values = scaled(lines, 1 / gain, dtype)
    else:
        values = (lines.astype(np.result_type(image, float)) / (gain or 1)).astype(dtype, "C")
    return Pixels(values, direction, gain, missing, misstated)


def refuse_inverted(chip: Chip) -> None:
    """Decibels look the same, so this waits until the chip's scale is settled."""
    if chip.seems_inverted and chip.scale != "decibels":
        raise InputError(
            "the picture's strong specks are dark, as in inverted grey, decibels or an overexposed "
            "picture, and its pixels cannot say which; say --echoes dark if strong echoes are dark "
            "in it, --scale decibels if that is its scale, and otherwise --echoes bright"
        )


@kernel
def _normalise(flat: ComplexArray, lines: ComplexArray, values: ComplexArray) -> float:
    """Fill `values` with `lines` over their peak, and return that; or 0 if they need more care.

    `flat` holds the same pixels in the order of memory.
    """
    peak = np.int32(0)
    for index in range(len(flat)):
        power = flat[index].real * flat[index].real + flat[index].imag * flat[index].imag
        # As integers, powers keep their order, and infinity and NaN come above them all.
        peak = max(peak, np.int32(np.float32(power).view(np.int32) & np.int32(2**31 - 1)))
    if not _FAINTEST_BITS < peak < _BRIGHTEST_BITS:
        return 0.0
    gain = np.sqrt(np.float64(np.int32(peak).view(np.float32)))
    _copy_scaled(lines, 1 / gain, values)
    return gain


def scaled(source: Array, gain: float, dtype: DTypeLike) -> Array:
    """A contiguous copy, times `gain`."""
    target = np.empty(source.shape, dtype)
    if source.dtype == target.dtype == np.complex64:
        _copy_scaled(source, gain, target)
    else:
        wider = np.result_type(source, target)
        np.multiply(source, gain, out=target, dtype=wider, casting="same_kind")
    return target


@kernel
def _copy_scaled(source: ComplexArray, gain: float, target: ComplexArray) -> None:
    """A transposed source goes a block at a time, so that it stays in the cache."""
    (height, width), factor = source.shape, np.float32(gain)
    if abs(source.strides[0]) == source.itemsize and min(height, width) >= SQUARE_PX:
        lowest, last = height - SQUARE_PX, width - SQUARE_PX  # the last squares overlap others
        for down in range(0, height, BLOCK_PX):
            for along in range(0, width, BLOCK_PX):
                for top in range(down, min(down + BLOCK_PX, height), SQUARE_PX):
                    for left in range(along, min(along + BLOCK_PX, width), SQUARE_PX):
                        copy_square(source, min(top, lowest), min(left, last), factor, target)
        return
    for row in range(height):
        for column in range(width):
            pixel = source[row, column]
            target[row, column] = complex(pixel.real * factor, pixel.imag * factor)


@kernel
def _magnitudes(values: ComplexArray, backwards: bool, amplitude: FloatArray) -> None:
    """Values are at most 1, so this needs none of numpy's slow care against overflow."""
    last = values.shape[1] - 1
    for row in range(len(values)):
        for column in range(last + 1):
            pixel = values[row, column]
            size = np.sqrt(pixel.real * pixel.real + pixel.imag * pixel.imag)
            if backwards:
                amplitude[row, np.uintp(last - column)] = size
            else:
                amplitude[row, column] = size


def to_amplitude(
    image: Array, scale: str | None, decibels: tuple[float, float] | None = None
) -> FloatArray:
    """Amplitude from a magnitude image, up to a gain. NaN and infinity stay no data."""
    values = np.asarray(image, np.result_type(image.dtype.newbyteorder("="), np.float32))
    if scale == "decibels":
        peak, per_level = decibels or decibel_scale(values)
        below_peak = (values - peak) * per_level
        with np.errstate(over="ignore"):
            amplitude = np.exp(below_peak * float(np.log(10) / 20))
        return np.where(below_peak < -WIDEST_DECIBELS, 0, amplitude)
    if not values.min() >= 0:
        values = np.where(np.isneginf(values), np.nan, np.maximum(values, 0))
    return np.sqrt(values) if scale == "power" else values


def decibel_scale(image: Array) -> tuple[float, float]:
    """The highest value, and how many decibels one unit stands for.

    A picture's grey levels are seldom whole decibels, but speckle shows how many make one.
    Values with fractions are no grey levels, and are taken as they are.
    """
    values = np.asarray(image[:, :: image.size // 100_000 + 1], float)
    with np.errstate(invalid="ignore"):
        steps = np.abs(values[3:] - values[:-3])
    steps = steps[np.isfinite(steps) & (steps > 0)]
    spread = float(np.median(steps)) if steps.size else 0.0
    finite = values[np.isfinite(values)]
    are_levels = spread > 1.6 * SPECKLE_STEP_DB and not (finite % 1).any()
    per_level = SPECKLE_STEP_DB / spread if are_levels else 1.0
    return float(finite.max()) if finite.size else 0.0, per_level


def often_negative(image: Array, scale: str | None = None) -> bool:
    """Whether so many values are negative that they must be decibels, whatever `scale` says.

    Subtracting noise from power leaves up to about two thirds of a calm sea just below zero,
    and many values alike are a fill value.
    """
    if image.dtype.kind == "u" or image.min() >= 0:
        return False
    known = image[np.isfinite(image)]
    negative = known[known < 0]
    if not negative.size or negative.min() == negative.max():
        return False
    return bool(
        negative.size > (0.8 if scale == "power" else 0.1) * known.size and negative.min() < -1
    )


def data_bounds(values: Array) -> tuple[slice, slice]:
    """The rows and columns inside any zero-filled border."""
    if values.item(0) and values.item(-1):
        return _WHOLE
    rows, columns = np.flatnonzero(values.any(axis=1)), np.flatnonzero(values.any(axis=0))
    if not rows.size:
        return _WHOLE
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
