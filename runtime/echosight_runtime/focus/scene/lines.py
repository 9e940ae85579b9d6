"""The most telling stretches of range line in a scene, as spectra that estimators search.

Throughout this package, bins are in rising frequency, with the carrier in the middle.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner, inner_no_alloc, kernel
from echosight_runtime.acceleration.tile import Tile, power, read, write
from echosight_runtime.acceleration.tile_fft import fast_length, new_plan, transform
from echosight_runtime.acceleration.vector import (
    LANES,
    spread,
    square_root,
    store,
    total,
    where_above,
    zeros,
)
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.phase import dot

SPECKLE_RATIO = 4 / np.pi  # of mean power to squared mean amplitude
PLAIN_CONTRAST = 0.25  # a line with this much counts half
FAINTEST_CLUTTER = 0.15  # of a line's rms; below that, faint sidelobes would cost more than echoes
SMOOTHED_BINS = 2  # each way; more would spill energy beyond the band's edge
USUAL_BAND = 0.55  # the share of the bins that a tapered, slightly oversampled spectrum fills


class Lines(NamedTuple):
    spectra: FloatArray
    """(tiles, bins, 2, 16), scaled so that each line's clutter has unit power."""
    weights: FloatArray
    """(tiles * 16,): how much each line counts. Spare lanes count for nothing."""
    energy: FloatArray
    """(bins,): the share of the energy in each bin."""
    band: float
    """The share of the bins that the signal fills."""
    rows: IntArray
    """(tiles * 16,): which line of the image each is."""

    @property
    def bins(self) -> int:
        return len(self.energy)


@gil_kernel
def contrast(sums: FloatArray) -> FloatArray:
    """How far each line is from speckle, which has 0, given its (3, lines) `cell_sums`."""
    contrasts = zeros(sums.shape[1], np.float32)
    for line in range(len(contrasts)):
        energy, amplitude, filled = sums[0, line], sums[1, line], sums[2, line]
        contrasts[line] = energy * filled / (SPECKLE_RATIO * amplitude * amplitude + 1e-30) - 1
    return contrasts


def line_sums(image: ComplexArray) -> FloatArray:
    return cell_sums(image, image.shape[1]).reshape(3, -1)


def line_contrasts(image: ComplexArray) -> FloatArray:
    return contrast(line_sums(image))


@kernel
def cell_sums(image: ComplexArray, cell_px: int) -> FloatArray:
    """(3, lines, cells): the power, amplitude and pixels with data in each cell of each line."""
    sums = zeros((3, len(image), -(-image.shape[1] // cell_px)), np.float32)
    for row in range(len(image)):
        for cell in range(sums.shape[2]):
            pixels = image[row, cell * cell_px : (cell + 1) * cell_px]
            energy = amplitude = filled = np.float32(0)
            for column in range(len(pixels)):
                pixel = pixels[column]
                square = pixel.real * pixel.real + pixel.imag * pixel.imag
                energy += square
                amplitude += np.sqrt(square)
                filled += np.float32(square > 0)
            sums[0, row, cell], sums[1, row, cell], sums[2, row, cell] = energy, amplitude, filled
    return sums


@gil_kernel
def best_of_each_part(scores: FloatArray, parts: int) -> IntArray:
    """The index of the highest score in each of so many equal parts.

    Neighbouring lines show the same objects, whose own phase would be taken for an error.
    """
    best = zeros(min(parts, len(scores)), np.intp)
    for part in range(len(best)):
        best[part] = part * len(scores) // len(best)
        for index in range(best[part], (part + 1) * len(scores) // len(best)):
            best[part] = index if scores[index] > scores[best[part]] else best[part]
    return best


@gil_kernel
def bins_for(length: int) -> int:
    return fast_length(length)


@kernel
def cut_lines(
    image: ComplexArray,
    phasors: ComplexArray,
    rows: IntArray,
    lefts: IntArray,
    length: int,
    bins: int,
) -> Lines:
    """The stretches of `length` pixels from each of (rows, lefts), which may overhang the image."""
    spectra = zeros((-(-len(rows) // LANES), bins, 2, LANES), np.float32)
    sums, energy = zeros((3, len(spectra) * LANES), np.float32), zeros(bins, np.float32)
    for index in range(len(rows)):
        tile, lane, left = spectra[index // LANES], index % LANES, lefts[index]
        line = image[rows[index]]
        for column in range(max(left, 0), min(left + length, len(line))):
            at, place = np.uintp(column), np.uintp(column - left)
            pixel = line[at] * phasors[at]
            tile[place, 0, lane], tile[place, 1, lane] = pixel.real, pixel.imag
    plan = new_plan(bins)
    for index in range(len(spectra)):
        tile = spectra[index]
        _normalise(tile, sums, index * LANES)
        for row in range(1, bins, 2):  # this puts the bins in rising frequency
            write(tile, row, read(tile, row) * -1.0)
        transform(tile, plan.spare, plan.forward)
        line_energy = spread(1e-12)
        for row in range(bins):
            line_energy = line_energy + power(read(tile, row))
        share = 1.0 / line_energy
        for row in range(bins):
            energy[row] += total(power(read(tile, row)) * share)
    energy, lanes = _smoothed_shares(energy), zeros(sums.shape[1], np.intp)
    band = 1 / (bins * dot(energy, energy))
    for index in range(len(lanes)):
        lanes[index] = rows[index % len(rows)]
    return Lines(spectra, _line_weights(contrast(sums), band), energy, band, lanes)


@inner
def _line_weights(contrasts: FloatArray, band: float) -> FloatArray:
    weights, highest = zeros(len(contrasts), np.float32), 1e-6
    for each in contrasts:
        highest = max(highest, each)
    plain = min(PLAIN_CONTRAST, highest / 3)
    for line in range(len(weights)):
        square = max(contrasts[line], 0) ** 2
        # An oversampled line holds fewer independent pixels than it seems to.
        weights[line] = square / (square + plain**2) * min(1, band / USUAL_BAND)
    return weights


@inner_no_alloc
def _normalise(tile: Tile, sums: FloatArray, first: int) -> None:
    """Write the lines' `cell_sums`, and scale them for an unscaled transform and its inverse."""
    energy = amplitude = roots = filled = spread(0)
    for row in range(len(tile)):
        square = power(read(tile, row))
        size = square_root(square)
        energy, amplitude = energy + square, amplitude + size
        roots = roots + square_root(square_root(size))
        filled = filled + where_above(square, 0, 1, 0)
    store(sums[0], first, energy)
    store(sums[1], first, amplitude)
    store(sums[2], first, filled)
    # The mean of amplitude ** 0.25 is 0.9417 for unit speckle, and barely feels bright points.
    root = roots / ((filled + 1e-3) * 0.9417)
    clutter = root * root * root * root
    least = square_root(energy / (filled + 1e-3)) * FAINTEST_CLUTTER
    clutter = where_above(clutter, least, clutter, least)
    gain = 1.0 / (clutter * len(tile) + 1e-20)
    for row in range(len(tile)):
        write(tile, row, read(tile, row) * gain)


@inner
def _smoothed_shares(energy: FloatArray) -> FloatArray:
    bins, reach = len(energy), SMOOTHED_BINS
    running, shares, whole = zeros(bins + 1, np.float64), zeros(bins, np.float32), 0.0
    for index in range(bins):
        running[index + 1] = running[index] + energy[index] + 1e-6 / bins
    for index in range(bins):
        low, high = max(index - reach, 0), min(index + reach + 1, bins)
        shares[index] = (running[high] - running[low]) / (high - low)
        whole += shares[index]
    for index in range(bins):
        shares[index] /= whole
    return shares
