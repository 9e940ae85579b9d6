"""What the judge is shown of several versions of one image.

It gets a window of each to look at, and measurements of each ordered pair.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.acceleration.vector import LANES, load, logarithm, store, zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.measurements import (
    COMPLEX_ONLY,
    COSTS,
    MISFITS,
    PAIR,
    Measured,
    compare_pairs,
    line_likeness,
    measure_lines,
    measure_misfits,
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
    return Versions(*_observe(aperture, aperture.spectra, phases, phases, shape))


def given_versions(first: Aperture, second: Aperture, shape: tuple[int, int]) -> Versions:
    """Two images of one scene, tiled alike. The phase between them is measured, not known."""
    spectra = np.stack([first.spectra, second.spectra])
    # Refocusing keeps a tile's energy, so any difference is gain.
    energy = np.square(spectra).sum(axis=(2, 3, 4), keepdims=True) + 1e-30
    spectra *= np.sqrt(np.sqrt(energy[0]) * np.sqrt(energy[1]) / energy)
    one, other = spectra[:, :, :, 0] + 1j * spectra[:, :, :, 1]
    cross = (one * other.conj()).sum(axis=(0, 2))
    between = np.unwrap(np.fft.fftshift(np.angle(cross)))
    phases = np.zeros((2, first.bins), np.float32)
    weight, basis = (first.weight + second.weight) / 2, (first.basis + second.basis) / 2
    phases[1] = without_shift(np.fft.ifftshift(between).astype(np.float32), weight)
    coherence = float(np.abs(cross).sum() / (np.square(spectra[0]).sum() + 1e-30))
    shared = first._replace(spectra=spectra[0], weight=weight, basis=basis)
    return Versions(*_observe(shared, spectra[1], np.zeros_like(phases), phases, shape), coherence)


@kernel
def _observe(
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
    measured = Measured(
        zeros((count, COSTS, tiles * LANES), np.float32), zeros((count, MISFITS), np.float32)
    )
    for version in range(count):
        spectra, phase = later if version else first.spectra, corrections[version]
        gradient, curvature = zeros(bins, np.float32), zeros(bins, np.float32)
        for tile in range(tiles):
            cost_and_derivatives(spectra[tile : tile + 1], phase, MIXED, work, gradient, curvature)
            _paint(work, windows[version, 0], tile, tiles)
            measure_lines(work.intensity, measured.line_costs[version], tile)
        measure_misfits(gradient, curvature, first.basis, measured.misfits[version])
    likeness = line_likeness(first.spectra[0], later[0])
    return windows, compare_pairs(measured, phases, first.weight, likeness)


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
