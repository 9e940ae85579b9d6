"""Where in a chip a phase error shows: the tiles with the most contrast."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc, integer, kernel, stage
from echosight_runtime.acceleration.vector import LANES, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray

LENGTHS = (16, 20, 24, 32, 40, 48, 64, 80, 96)
SMALLEST_SIDE = LENGTHS[0]
MAX_PIXELS = 7680
MAX_TILES = 10
SAMPLED_PIXELS = 2**15  # a larger image has tiles to spare, so half of their lines will do


class Tiling(NamedTuple):
    corners: IntArray
    """(tiles, 2): the first line and column of each tile, the most telling first."""
    length: int
    row_step: int
    """Only every so many rows count as lines, where range is oversampled."""


@stage
def choose_tiles(image: ComplexArray) -> Tiling:
    return best_tiles(image, range_oversampling(image))


@kernel
def best_tiles(image: ComplexArray, row_step: int) -> Tiling:
    """Tile every so many rows of a contiguous image."""
    if image.shape[1] < SMALLEST_SIDE:
        raise ValueError("the image is narrower than the shortest tile")
    length, height = integer(SMALLEST_SIDE), integer(LANES)
    for each in LENGTHS:
        length = each if each <= image.shape[1] else length
    rows = starts(-(-len(image) // row_step), height, height)
    columns = starts(image.shape[1], length, length // 4)
    contrast = tile_contrast(image, rows, columns, length, row_step)
    corners = zeros((min(MAX_TILES, MAX_PIXELS // (LANES * length)), 2), np.intp)
    for found in range(len(corners)):
        best, band, left = np.float32(-1), 0, 0
        for row in range(len(rows)):
            for place in range(len(columns)):
                if contrast[row, place] > best:
                    best, band, left = contrast[row, place], row, columns[place]
        if best < 0:
            return Tiling(corners[:found], length, row_step)
        corners[found, 0], corners[found, 1] = rows[band], left
        for place in range(len(columns)):
            if abs(columns[place] - left) < 0.6 * length:
                contrast[band, place] = -1
    return Tiling(corners, length, row_step)


@kernel
def starts(side: int, length: int, step: int) -> IntArray:
    """Evenly spaced offsets, at most `step` apart, at which pieces cover a side."""
    room = max(side - length, 0)
    offsets = zeros(-(-room // step) + 1, np.intp)
    for index in range(1, len(offsets)):
        offsets[index] = np.rint(index * room / (len(offsets) - 1))
    return offsets


@kernel
def range_oversampling(image: ComplexArray) -> int:
    """How many neighbouring lines say much the same thing."""
    alike = energy = 1e-30
    for row in range(1, len(image), max(len(image) // 48, 1)):
        line, last = image[row], image[row - 1]
        re = im = both = np.float32(0)
        for column in range(len(line)):
            one, other = line[column], last[column]
            re += one.real * other.real + one.imag * other.imag
            im += one.imag * other.real - one.real * other.imag
            both += one.real * one.real + one.imag * one.imag
            both += other.real * other.real + other.imag * other.imag
        alike += 2 * np.sqrt((np.float64(re) * re + np.float64(im) * im) / (both + 1e-30))
        energy += np.sqrt(both)
    band = np.sqrt(6 * max(1 - alike / energy, 1e-4)) / np.pi
    return max(min(integer(0.3 + 0.6 / band), len(image) // 24), 1)


@inner
def tile_contrast(
    image: ComplexArray, rows: IntArray, columns: IntArray, length: int, row_step: int
) -> FloatArray:
    """How far from plain speckle the tile at each of (rows, columns) is."""
    contrast, taper = zeros((len(rows), len(columns)), np.float32), zeros(length, np.float32)
    sums = zeros((3, image.shape[1]), np.float32)
    powers, amplitudes, counts = sums[0], sums[1], sums[2]
    for offset in range(length):  # an object cut by the tile's end is worth less
        taper[offset] = min(min(offset + 1, length - offset), length // 4)
    skip = 2 if image.size > SAMPLED_PIXELS * row_step else 1
    for band in range(len(rows)):
        top = rows[band] * row_step
        lines = image[top : top + LANES * row_step]
        _sum_lines(lines, skip * row_step, powers, amplitudes, counts)
        for place in range(len(columns)):
            energy = amplitude = filled = central = np.float32(1e-30)
            for offset in range(length):
                column = np.uintp(columns[place] + offset)  # unsigned, so that it vectorises
                energy += powers[column]
                amplitude += amplitudes[column]
                filled += counts[column]
                central += powers[column] * taper[offset]
            ratio = np.float64(energy) * filled / (np.float64(amplitude) * amplitude)
            excess = np.log(max(ratio, 1.0)) - 0.2  # speckle alone has a ratio of 4 / pi
            whole = filled * skip / (LANES * length)
            contrast[band, place] = max(excess, 1e-3) * central / energy * whole * whole
    return contrast


@inner_no_alloc
def _sum_lines(
    band: ComplexArray,
    row_step: int,
    powers: FloatArray,
    amplitudes: FloatArray,
    counts: FloatArray,
) -> None:
    """The power, the amplitude and the count of pixels with data, in each column of a band."""
    for column in range(band.shape[1]):
        powers[column] = amplitudes[column] = counts[column] = 0
    for row in range(0, len(band), row_step):
        line = band[row]
        for column in range(len(line)):
            power = line[column].real * line[column].real + line[column].imag * line[column].imag
            powers[column] += power
            amplitudes[column] += np.sqrt(power)
            counts[column] += np.float32(power > 0)
