"""The part of a chip that estimators work on: the spectra of its most telling tiles.

The cost of a search therefore does not grow with the chip.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel, stage
from echosight_runtime.acceleration.tile import Tile, power, read, write
from echosight_runtime.acceleration.tile_fft import fill_centred, new_plan, transform
from echosight_runtime.acceleration.vector import (
    LANES,
    spread,
    square_root,
    total,
    where_above,
    zeros,
)
from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.phase import dot, signed_bin
from echosight_runtime.focus.tiling import Tiling

TERMS = 12


class Aperture(NamedTuple):
    spectra: FloatArray
    """(tiles, bins, 2, 16) in FFT order, centred, and scaled so that clutter has unit power."""
    weight: FloatArray
    """(bins,): the share of the energy in each bin."""
    basis: FloatArray
    """(TERMS, bins): polynomials from the quadratic up, orthonormal under `weight`."""
    band: float
    """The share of the bins that the signal fills."""
    brightness: float
    """The mean power of the tiles, where clutter alone has 1."""

    @property
    def bins(self) -> int:
        return len(self.weight)

    def corrected(self, phase: FloatArray) -> "Aperture":
        """The same tiles with `phase` taken out."""
        real, imag = self.spectra[:, :, 0], self.spectra[:, :, 1]
        cos, sin = (part(phase, dtype=np.float32)[:, None] for part in (np.cos, np.sin))
        spectra = np.stack([real * cos + imag * sin, imag * cos - real * sin], axis=2)
        return self._replace(spectra=spectra)

    def lines(self) -> ComplexArray:
        """(lines, bins): the spectra as a plain array, for estimators that are written in numpy."""
        spectra = self.spectra[:, :, 0] + 1j * self.spectra[:, :, 1]
        return spectra.transpose(0, 2, 1).reshape(-1, self.bins)

    def rms(self, phase: FloatArray) -> float:
        return float(np.sqrt(self.weight @ phase**2))


@kernel
def measure_aperture(image: ComplexArray, phasors: ComplexArray, tiling: Tiling) -> Aperture:
    """Transform the tiles of a contiguous image that `phasors` centre."""
    corners, length, row_step = tiling
    spectra = zeros((len(corners), length, 2, LANES), np.float32)
    plan, lines, weight = new_plan(length), zeros(LANES, np.intp), zeros(length, np.float32)
    energy, brightness = 1e-30, 0.0
    for index in range(len(corners)):
        tile = spectra[index]
        for lane in range(LANES):
            lines[lane] = (corners[index, 0] + lane) % -(-len(image) // row_step) * row_step
        fill_centred(tile, image, lines, corners[index, 1], phasors)
        gain = 1 / (_clutter_amplitude(tile) * length)
        transform(tile, plan.spare, plan.forward)
        for row in range(length):
            share = total(power(read(tile, row)))
            write(tile, row, read(tile, row) * gain)
            weight[row] += share
            energy += share
            brightness += share * gain * gain / (len(corners) * LANES)
    for row in range(length):
        weight[row] = weight[row] / energy + 1e-7
    return Aperture(spectra, weight, _basis(weight), 1 / (dot(weight, weight) * length), brightness)


@inner_no_alloc
def _clutter_amplitude(tile: Tile) -> float:
    roots = squares = filled = spread(0)
    for row in range(len(tile)):
        square = power(read(tile, row))
        roots = roots + square_root(square_root(square_root(square)))
        squares, filled = squares + square, filled + where_above(square, 0, 1, 0)
    count = total(filled) + 1e-3
    # The mean of amplitude ** 0.25 is 0.9417 for unit speckle, and barely feels bright points.
    root = total(roots) / count / 0.9417
    return max(root * root * root * root, 3e-3 * np.sqrt((total(squares) + 1e-30) / count))


@stage
def _basis(weight: FloatArray) -> FloatArray:
    bins = len(weight)
    # Beyond the band the polynomials are held level, where they would otherwise explode.
    edge, outside = bins // 2, weight[bins // 2]
    while edge > 4 and outside + weight[edge - 1] + weight[1 - edge] < 0.002:
        edge -= 1
        outside += weight[edge] + weight[-edge]
    terms, position = zeros((TERMS + 2, bins), np.float32), zeros(bins, np.float32)
    for index in range(bins):
        terms[0, index], position[index] = 1, min(max(signed_bin(index, bins) / edge, -1.0), 1.0)
    for order in range(1, TERMS + 2):
        term = terms[order]
        for index in range(bins):
            term[index] = terms[order - 1, index] * position[index]
        for lower in range(order + 1):
            other, overlap = terms[lower], np.float32(0)
            for index in range(bins):
                overlap += weight[index] * term[index] * other[index]
            if lower == order:  # subtracting this share of itself normalises it
                overlap = np.float32(1 - 1 / np.sqrt(overlap + 1e-4))
            for index in range(bins):
                term[index] -= overlap * other[index]
    return terms[2:]
