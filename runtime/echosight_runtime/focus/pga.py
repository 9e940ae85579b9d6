"""Phase gradient autofocus (Wahl, Eichel, Ghiglia and Jakowatz, 1994)."""

from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import inner, kernel
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.tile_fft import Tile, read, refocus, transform, unit_phasors
from echosight_runtime.focus.vector import LANES, total


@dataclass(frozen=True)
class PhaseGradient:
    """Centres each line on its brightest point, and integrates their common phase gradient.

    It assumes no shape for the error, so it alone follows fast vibration.
    """

    iterations: int = 6
    widest: float = 0.5
    """The first window, as a share of the tile."""
    narrowest_px: float = 9.0
    weighted: bool = True
    """Weight each line by its signal-to-clutter ratio, and not by its energy."""
    most_tiles: int = 3
    lines: int = LANES
    """How many lines of each tile count: those whose peaks stand out most."""

    def __call__(self, aperture: Aperture) -> FloatArray:
        widest = self.widest * aperture.bins
        widths = widest * min(1, self.narrowest_px / widest) ** (
            np.arange(self.iterations) / (self.iterations - 1)
        )
        spectra = aperture.spectra[: self.most_tiles]
        return aperture.without_shift(
            _iterate(spectra, aperture.weight, aperture.twiddles, widths, self.weighted, self.lines)
        )


@kernel
def _iterate(
    spectra: FloatArray,
    weight: FloatArray,
    twiddles: ComplexArray,
    widths: FloatArray,
    weighted: bool,
    lines: int,
) -> FloatArray:
    bins = len(weight)
    phase, turns = np.zeros(bins, np.float32), np.empty((2, bins), np.float32)
    buffers, steps = np.empty((2, bins, 2, LANES), np.float32), np.empty((2, bins), np.float32)
    for width in widths:
        unit_phasors(phase, turns)
        steps[:] = 0
        for index in range(len(spectra)):
            image, spare = refocus(spectra[index], turns, twiddles, buffers[0], buffers[1])
            _centre_peaks(image, spare, int(width / 2), weighted, lines)
            spectrum, _ = transform(spare, image, twiddles, 1.0)
            for row in range(bins):
                (re, im), (last_re, last_im) = read(spectrum, row), read(spectrum, (row - 1) % bins)
                steps[0, row] += total(re * last_re + im * last_im)
                steps[1, row] += total(im * last_re - re * last_im)
        error = 0.0
        for rising in range(bins // 2 + 1, bins // 2 + bins):
            row = rising % bins
            if weight[row] * bins > 0.003:  # an empty bin has no gradient to give
                error += np.arctan2(steps[1, row], steps[0, row])
            phase[row] += error
    return phase


@inner
def _centre_peaks(image: Tile, centred: Tile, reach: int, weighted: bool, lines: int) -> None:
    bins = len(image)
    lanes = np.zeros((3, LANES), np.float32)
    peak, where, energy = lanes[0], lanes[1], lanes[2]
    for row in range(bins):
        for lane in range(LANES):
            power = image[row, 0, lane] ** 2 + image[row, 1, lane] ** 2
            where[lane] = row if power > peak[lane] else where[lane]
            peak[lane] = max(peak[lane], power)
            energy[lane] += power
            centred[row, 0, lane] = centred[row, 1, lane] = 0
    for lane in range(LANES):
        rank, gain = 0, 1.0
        for other in range(LANES):
            rank += peak[other] * energy[lane] > peak[lane] * energy[other]
        if rank >= lines:
            continue
        if weighted:
            gain = np.sqrt(peak[lane] / (energy[lane] + 1e-9) / (energy[lane] - peak[lane] + bins))
        for offset in range(-reach, reach + 1):
            row = int(where[lane]) + offset  # negative rows wrap round by themselves
            row -= bins * (row >= bins)
            centred[offset, 0, lane] = image[row, 0, lane] * gain
            centred[offset, 1, lane] = image[row, 1, lane] * gain
