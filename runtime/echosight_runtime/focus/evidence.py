"""What the judge is shown of several versions of one image.

It gets a window of each to look at, and measurements of each ordered pair.
"""

import math
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.acceleration.tile import conjugate, read, write
from echosight_runtime.acceleration.tile_fft import line_energies
from echosight_runtime.acceleration.vector import LANES, load, logarithm, store, total, zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.measurements import (
    COMPLEX_ONLY,
    PAIR,
    compare_pairs,
    line_likeness,
    measure_lines,
    measure_misfits,
    new_measured,
)
from echosight_runtime.focus.phase import without_shift
from echosight_runtime.focus.pixel_cost import MIXED, Workspace, cost_and_derivatives, new_workspace


class Versions(NamedTuple):
    windows: FloatArray
    """(versions, 1, range, azimuth): the logarithm of amplitude."""
    evidence: FloatArray
    """(versions, versions, EVIDENCE), for the step from the first index to the second."""
    coherence: float = 1.0
    """Between the versions, once the phase that sets them apart is allowed for."""

    def without_phase(self) -> "Versions":
        """As if only magnitudes were known."""
        evidence = self.evidence.copy()
        evidence.view(PAIR)[COMPLEX_ONLY] = 0
        return Versions(self.windows, evidence)


def corrected_versions(aperture: Aperture, phases: FloatArray, shape: tuple[int, int]) -> Versions:
    """The aperture with each row of `phases` taken out."""
    return Versions(*observe(aperture, aperture.spectra, phases, phases, shape))


def given_versions(first: Aperture, second: Aperture, shape: tuple[int, int]) -> Versions:
    """Two images of one scene, tiled alike. The phase between them is measured, not known."""
    shared, later, phases, coherence = _match(first, second)
    return Versions(*observe(shared, later, np.zeros_like(phases), phases, shape), coherence)


@kernel
def _match(first: Aperture, second: Aperture) -> tuple[Aperture, FloatArray, FloatArray, float]:
    """The first's aperture and the second's spectra at one gain; their phases and coherence."""
    (tiles, bins, _, _), terms = first.spectra.shape, len(first.basis)
    spectra, cross = zeros((2, tiles, bins, 2, LANES), np.float32), zeros(bins, np.complex128)
    energy = 1e-30
    for tile in range(tiles):
        # Refocusing keeps a tile's energy, so any difference is gain.
        one, other = first.spectra[tile], second.spectra[tile]
        energies = total(line_energies(one)) + 1e-30, total(line_energies(other)) + 1e-30
        gain = np.sqrt(np.sqrt(energies[1] / energies[0]))
        energy += np.sqrt(energies[0] * energies[1])
        for row in range(bins):
            write(spectra[0, tile], row, read(one, row) * gain)
            write(spectra[1, tile], row, read(other, row) * (1 / gain))
            product = read(one, row) * conjugate(read(other, row))
            cross[row] += complex(total(product.real), total(product.imag))
    weight, basis = zeros(bins, np.float32), zeros((terms, bins), np.float32)
    phases, unwrapped, last, shared = zeros((2, bins), np.float32), 0.0, 0.0, 0.0
    for row in range(-(bins // 2), bins // 2):
        angle = math.atan2(cross[row].imag, cross[row].real)
        unwrapped += angle - last - 2 * np.pi * np.rint((angle - last) / (2 * np.pi))
        phases[1, row], last, shared = unwrapped, angle, shared + abs(cross[row])
        weight[row] = (first.weight[row] + second.weight[row]) / 2
        for term in range(terms):
            basis[term, row] = (first.basis[term, row] + second.basis[term, row]) / 2
    for row, value in enumerate(without_shift(phases[1], weight)):
        phases[1, row] = value
    aperture = Aperture(spectra[0], weight, basis, first.band, first.brightness)
    return aperture, spectra[1], phases, shared / energy


@kernel
def observe(
    first: Aperture,
    later: FloatArray,
    corrections: FloatArray,
    phases: FloatArray,
    shape: tuple[int, int],
) -> tuple[FloatArray, FloatArray]:
    """Take `corrections` out of `first`, for the first version, and of the `later` spectra.

    `phases` are what sets the versions apart, whether or not it is still to be taken out.
    """
    count, tiles, bins, (height, width) = len(phases), len(later), len(first.weight), shape
    work, windows = new_workspace(bins), zeros((count, 1, height, width), np.float32)
    measured = new_measured(count, tiles * LANES)
    for version in range(count):
        spectra, phase = later if version else first.spectra, corrections[version]
        gradient, curvature = zeros(bins, np.float32), zeros(bins, np.float32)
        for tile in range(tiles):
            cost_and_derivatives(spectra[tile : tile + 1], phase, MIXED, work, gradient, curvature)
            _paint(work, windows[version, 0], tile, tiles)
            measure_lines(work.intensity, measured, version, tile)
        measure_misfits(gradient, curvature, first.basis, measured.misfits[version])
    likeness = line_likeness(first.spectra[0], later[0])
    return windows, compare_pairs(measured, phases, first.weight, first.basis, likeness)


@inner_no_alloc
def _paint(work: Workspace, window: FloatArray, tile: int, tiles: int) -> None:
    """Copy a tile's middle into its band of the window. Too few, or too short, tiles repeat."""
    intensity, shown, (height, width) = work.intensity, work.local_mean, window.shape
    bins = len(intensity)
    for top in range(tile * LANES, height, tiles * LANES):
        for at in range(0, intensity.size, LANES):
            store(shown, at, logarithm(load(intensity, at) + 0.15) * 0.5)
        row = (bins - width) // 2 % bins
        for column in range(width):
            for lane in range(LANES):
                window[np.uintp(top + lane), column] = shown[row, lane]
            row = row + 1 if row + 1 < bins else 0
