"""The part of a chip that estimators work on: the spectra of its most telling tiles.

The cost of a search therefore does not grow with the chip.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.compiled import kernel
from echosight_runtime.focus.tile_fft import LENGTHS, roots, transform
from echosight_runtime.focus.vector import LANES

MOST_PIXELS = 7680
MOST_TILES = 10
TERMS = 12
SMALLEST_SIDE = LENGTHS[0]


@dataclass(frozen=True)
class Tiling:
    corners: IntArray
    """(tiles, 2): the first row and column of each tile, the most telling first."""
    length: int
    row_step: int = 1
    """A tile takes every so many lines, where range is oversampled."""


@dataclass(frozen=True)
class Aperture:
    spectra: FloatArray
    """(tiles, bins, 2, 16) in FFT order, centred, and scaled so that clutter has unit power."""
    weight: FloatArray
    """(bins,): the share of the energy in each bin."""
    basis: FloatArray
    """(TERMS, bins): polynomials from the quadratic up, orthonormal under `weight`."""

    @property
    def bins(self) -> int:
        return len(self.weight)

    @property
    def band(self) -> float:
        """The share of the bins that the signal fills."""
        return 1 / float(self.weight @ self.weight * self.bins)

    @property
    def brightness(self) -> float:
        """The mean power of the tiles, where clutter alone has 1."""
        values = self.spectra.ravel()
        return float(values @ values) / (len(self.spectra) * LANES)

    @property
    def twiddles(self) -> ComplexArray:
        return roots(self.bins)

    def without_shift(self, phase: FloatArray) -> FloatArray:
        """Take out the constant and linear parts, which only move the image."""
        offset = frequencies(self.bins) - self.weight @ frequencies(self.bins)
        slope = (self.weight * offset) @ phase / (self.weight @ offset**2 + 1e-12)
        return phase - self.weight @ phase - slope * offset

    def corrected(self, phase: FloatArray) -> "Aperture":
        cos, sin = np.cos(phase)[:, None], np.sin(phase)[:, None]
        re, im = self.spectra[:, :, 0], self.spectra[:, :, 1]
        spectra = np.stack([re * cos + im * sin, im * cos - re * sin], axis=2, dtype=np.float32)
        return Aperture(spectra, self.weight, self.basis)

    def rms(self, phase: FloatArray) -> float:
        return float(np.sqrt(self.weight @ phase**2))


@lru_cache(maxsize=64)
def frequencies(bins: int) -> FloatArray:
    """Cycles a pixel, in FFT order."""
    return fft.fftfreq(bins).astype(np.float32)


def spread_phase(phase: FloatArray, bins: int) -> FloatArray:
    """The same phase on another number of bins. Both are in FFT order."""
    if bins == len(phase):
        return phase
    half = len(phase) // 2
    rising = np.concatenate([phase[half:], phase[:half]])
    return np.interp(frequencies(bins) * len(phase) + half, np.arange(len(phase)), rising)


def choose_tiles(image: ComplexArray, row_step: int | None = None) -> Tiling:
    """Pick the tiles with the most contrast, which is where a phase error shows."""
    row_step = row_step or range_oversampling(image)
    image = np.ascontiguousarray(image[::row_step])
    length = max(each for each in LENGTHS if each <= image.shape[1])
    rows, columns = starts(len(image), LANES, LANES), starts(image.shape[1], length, length // 4)
    contrast = tile_contrast(image, rows, columns, length)
    return Tiling(_best_corners(contrast, rows, columns, length), length, row_step)


def range_oversampling(image: ComplexArray) -> int:
    """How many neighbouring lines say much the same thing."""
    band = np.sqrt(6 * max(1 - _line_correlation(image), 1e-4)) / np.pi
    return max(1, min(int(0.3 + 0.6 / band), len(image) // 24))


def measure_aperture(image: ComplexArray, phasors: ComplexArray, tiling: Tiling) -> Aperture:
    """Transform the tiles of an image that `phasors` centre."""
    image = np.ascontiguousarray(image[:: tiling.row_step])
    spectra, weight = _spectra(image, phasors, tiling.corners, roots(tiling.length))
    return Aperture(spectra, weight, _basis(weight, frequencies(tiling.length)))


@lru_cache(maxsize=256)
def starts(side: int, length: int, step: int) -> IntArray:
    """Evenly spaced offsets, at most `step` apart, at which pieces cover a side."""
    room = max(side - length, 0)
    return np.linspace(0, room, -(-room // step) + 1).round().astype(np.int64)


@kernel
def _line_correlation(image: ComplexArray) -> float:
    alike = energy = 1e-30
    for row in range(1, len(image), max(1, len(image) // 48)):
        re = im = power = np.float32(0)
        for column in range(image.shape[1]):
            one, other = image[row, column], image[row - 1, column]
            re += one.real * other.real + one.imag * other.imag
            im += one.imag * other.real - one.real * other.imag
            power += one.real**2 + one.imag**2 + other.real**2 + other.imag**2
        alike += 2 * np.hypot(re, im) / np.sqrt(power + 1e-30)
        energy += np.sqrt(power)
    return alike / energy


@kernel
def tile_contrast(
    image: ComplexArray, rows: IntArray, columns: IntArray, length: int
) -> FloatArray:
    """How far from plain speckle the tile at each of (rows, columns) is."""
    width = image.shape[1]
    contrast = np.empty((len(rows), len(columns)), np.float32)
    sums = np.empty((3, width), np.float32)
    for band in range(len(rows)):
        sums[:] = 0
        for row in range(rows[band], min(rows[band] + LANES, len(image))):
            for column in range(width):
                pixel = image[row, column]
                power = pixel.real * pixel.real + pixel.imag * pixel.imag
                sums[0, column] += power
                sums[1, column] += np.sqrt(power)
                sums[2, column] += np.float32(power > 0)
        for place in range(len(columns)):
            power = amplitude = filled = central = 1e-30
            for offset in range(length):
                column = columns[place] + offset
                power += sums[0, column]
                amplitude += sums[1, column]
                filled += sums[2, column]
                central += sums[0, column] * min(offset + 1, length - offset, length // 4)
            # Speckle alone gives 4 / pi. An object cut by the tile's end is worth less.
            excess = np.log(max(power * filled / amplitude**2, 1.0)) - 0.2
            whole = (filled / (LANES * length)) ** 2
            contrast[band, place] = max(excess, 1e-3) * central / power * whole
    return contrast


@kernel
def _best_corners(contrast: FloatArray, rows: IntArray, columns: IntArray, length: int) -> IntArray:
    corners = np.empty((min(MOST_TILES, MOST_PIXELS // (LANES * length)), 2), np.int64)
    for found in range(len(corners)):
        band, place = divmod(contrast.argmax(), len(columns))
        if contrast[band, place] < 0:
            return corners[:found]
        corners[found, 0], corners[found, 1] = rows[band], columns[place]
        for other in range(len(columns)):
            if abs(columns[other] - columns[place]) < 0.6 * length:
                contrast[band, other] = -1
    return corners


@kernel
def _spectra(
    image: ComplexArray, phasors: ComplexArray, corners: IntArray, twiddles: ComplexArray
) -> tuple[FloatArray, FloatArray]:
    length = len(twiddles)
    spectra = np.empty((len(corners), length, 2, LANES), np.float32)
    buffers = np.empty((2, length, 2, LANES), np.float32)
    weight = np.zeros(length, np.float32)
    energy = 1e-30
    for index in range(len(corners)):
        top, left = corners[index, 0], corners[index, 1]
        for lane in range(LANES):
            line = image[(top + lane) % len(image)]
            for offset in range(length):
                pixel = line[left + offset] * phasors[left + offset]
                buffers[0, offset, 0, lane], buffers[0, offset, 1, lane] = pixel.real, pixel.imag
        roots_sum, squares, filled = np.float32(0), np.float32(1e-30), np.float32(1e-3)
        for offset in range(length):
            for lane in range(LANES):
                re, im = buffers[0, offset, 0, lane], buffers[0, offset, 1, lane]
                roots_sum += np.sqrt(np.sqrt(np.sqrt(re * re + im * im)))
                squares += re * re + im * im
                filled += np.float32(re * re + im * im > 0)
        # The mean of amplitude ** 0.25 is 0.9417 for unit speckle, and barely feels bright points.
        level = np.float32(
            max((roots_sum / filled / 0.9417) ** 4, 3e-3 * np.sqrt(squares / filled))
        )
        spectrum, _ = transform(buffers[0], buffers[1], twiddles, 1.0)
        gain = np.float32(1) / (level * np.float32(length))
        for row in range(length):
            power = np.float32(0)
            for plane in range(2):
                for lane in range(LANES):
                    spectra[index, row, plane, lane] = spectrum[row, plane, lane] * gain
                    power += spectrum[row, plane, lane] * spectrum[row, plane, lane]
            weight[row] += power
            energy += float(power)
    for row in range(length):
        weight[row] = weight[row] / energy + 1e-7
    return spectra, weight


@kernel
def _basis(weight: FloatArray, frequency: FloatArray) -> FloatArray:
    bins = len(weight)
    # Beyond the band the polynomials are held level, where they would otherwise explode.
    edge, outside = bins // 2, weight[bins // 2]
    while edge > 4 and outside + weight[edge - 1] + weight[1 - edge] < 0.002:
        edge -= 1
        outside += weight[edge] + weight[-edge]
    terms = np.ones((TERMS + 2, bins), np.float32)
    for order in range(1, TERMS + 2):
        for index in range(bins):
            position = min(max(frequency[index] * bins / edge, -1.0), 1.0)
            terms[order, index] = terms[order - 1, index] * position
        for lower in range(order + 1):
            overlap = np.float32(0)
            for index in range(bins):
                overlap += weight[index] * terms[order, index] * terms[lower, index]
            if lower == order:  # subtracting this share of itself normalises it
                overlap = np.float32(1 - 1 / np.sqrt(overlap + 1e-4))
            for index in range(bins):
                terms[order, index] -= overlap * terms[lower, index]
    return terms[2:]
