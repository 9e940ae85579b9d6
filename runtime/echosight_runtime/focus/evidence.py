"""What the judge is shown of several versions of one image.

It gets a window of each, and for each ordered pair some measurements that a small network could
not make for itself: they cover every tile, and the complex data where there are any.
"""

from dataclasses import dataclass, replace

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import inner, kernel
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.likelihood import MIXED
from echosight_runtime.focus.pixel_cost import (
    Scratch,
    add_pull,
    image_cost,
    lane_log_sums,
    logarithm,
    new_scratch,
    smooth,
)
from echosight_runtime.focus.tile_fft import refocus, unit_phasors
from echosight_runtime.focus.vector import LANES, load, spread, store

FLOORS = (0.05, 1.0, 20.0)
COSTS = 3 * len(FLOORS) + 1  # each floor after 0, 1 and 3 local means; and the peak of each line
PULLS = 5
ROUGHNESSES = 5
REAL_EVIDENCE = 4 * COSTS + 2
EVIDENCE = REAL_EVIDENCE + 2 * PULLS + ROUGHNESSES + 2
"""Measurements a pair. Those after REAL_EVIDENCE need complex images, and are otherwise zero."""


@dataclass(frozen=True)
class Versions:
    windows: FloatArray
    """(versions, 1, range, azimuth): the logarithm of intensity."""
    evidence: FloatArray
    """(versions, versions, EVIDENCE), for the step from the first index to the second."""
    explained: float = 1.0
    """The coherence that is left once the phase between the versions is allowed for."""

    def without_phase(self) -> "Versions":
        return Versions(self.windows, self.evidence * (np.arange(EVIDENCE) < REAL_EVIDENCE))


def corrected_versions(aperture: Aperture, phases: FloatArray, shape: tuple[int, int]) -> Versions:
    """The aperture with each row of `phases` taken out."""
    return _observe(aperture, aperture.spectra[None], phases, phases, shape)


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
    shared = Aperture(
        spectra[0], (first.weight + second.weight) / 2, (first.basis + second.basis) / 2
    )
    phases[1] = shared.without_shift(np.fft.ifftshift(between))
    explained = float(np.abs(cross).sum() / (np.square(spectra[0]).sum() + 1e-30))
    return replace(
        _observe(shared, spectra, np.zeros_like(phases), phases, shape), explained=explained
    )


def _observe(
    aperture: Aperture,
    spectra: FloatArray,
    corrections: FloatArray,
    phases: FloatArray,
    shape: tuple[int, int],
) -> Versions:
    windows = np.empty((len(phases), 1, *shape), np.float32)
    costs, pulls = _measure(spectra, corrections, aperture.basis, aperture.twiddles, windows)
    sample = spectra[0, 0] if len(spectra) == 1 else np.hypot(spectra[0, 0], spectra[1, 0])
    return Versions(windows, _compare(costs, pulls, phases, aperture.weight, sample))


@kernel
def _measure(
    spectra: FloatArray,
    phases: FloatArray,
    basis: FloatArray,
    twiddles: ComplexArray,
    windows: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    tiles, bins = spectra.shape[1], spectra.shape[2]
    scratch = new_scratch(twiddles)
    costs = np.empty((len(phases), COSTS, tiles * LANES), np.float32)
    pulls, pull = np.zeros((len(phases), PULLS), np.float32), np.empty((2, bins), np.float32)
    for version in range(len(phases)):
        unit_phasors(phases[version], scratch.turns)
        pull[:] = 0
        for tile in range(tiles):
            spectrum = spectra[version % len(spectra), tile]
            image, spare = refocus(
                spectrum, scratch.turns, twiddles, scratch.tiles[0], scratch.tiles[1]
            )
            image_cost(image, MIXED, scratch.maps)
            add_pull(spectrum, image, spare, MIXED, scratch, pull)
            _paint(scratch.maps, windows[version, 0], tile, tiles)
            _line_costs(scratch, costs[version], tile)
        # How far, in each band of orders, the image still is from its own likelihood peak.
        for term in range(len(basis)):
            slope = curvature = 0.0
            for index in range(bins):
                slope += pull[0, index] * basis[term, index]
                curvature += pull[1, index] * basis[term, index] ** 2
            pulls[version, min(3, (term + 1) // 2)] += slope**2 / (abs(curvature) + 10)
            pulls[version, 4] += abs(curvature) / len(basis)
    return costs, pulls


@inner
def _paint(maps: FloatArray, window: FloatArray, tile: int, tiles: int) -> None:
    """Copy a tile's middle into its band of the window. Too few, or too short, tiles repeat."""
    bins, (height, width) = maps.shape[1] - 2, window.shape
    if tile * LANES < height:
        for at in range(LANES, (bins + 1) * LANES, LANES):
            store(maps[2], at, logarithm(load(maps[0], at) + 0.15) * 0.5)
    for top in range(tile * LANES, height, tiles * LANES):
        for column in range(width):
            row = (column + (bins - width) // 2) % bins
            for lane in range(LANES):
                window[top + lane, column] = maps[2, row + 1, lane]


@inner
def _line_costs(scratch: Scratch, costs: FloatArray, tile: int) -> None:
    intensity, peaks = scratch.maps[0], spread(0)
    for at in range(LANES, (len(intensity) - 1) * LANES, LANES):
        power = (load(intensity, at) + 1.0) * 0.1
        peaks = peaks + (power * power) * (power * power)
    store(costs[COSTS - 1], tile * LANES, logarithm(peaks) * -1.0)
    for passes in range(3):
        for _ in range(passes):
            smooth(intensity, intensity, scratch.maps[2])
        for index in range(len(FLOORS)):
            sums = lane_log_sums(intensity, FLOORS[index])
            store(costs[passes * len(FLOORS) + index], tile * LANES, sums)


@inner
def _soft(value: float) -> float:
    """Linear near zero and logarithmic beyond, keeping the sign."""
    return np.sign(value) * np.log(1 + abs(value))


@kernel
def _compare(
    costs: FloatArray, pulls: FloatArray, phases: FloatArray, weight: FloatArray, tile: FloatArray
) -> FloatArray:
    count, lines, bins = len(phases), costs.shape[2], len(weight)
    evidence = np.zeros((count, count, EVIDENCE), np.float32)
    work = np.empty((3, bins), np.float32)
    occupied = alike = energy = 1e-30
    for row in range(bins):
        occupied += weight[row] ** 2
        for lane in range(1, LANES):  # lines that are alike, when oversampled, count for less
            power = tile[row, 0, lane] ** 2 + tile[row, 1, lane] ** 2
            energy += power
            alike += np.sqrt(power * (tile[row, 0, lane - 1] ** 2 + tile[row, 1, lane - 1] ** 2))
    for first in range(count):
        for second in range(first + 1, count):
            out, back = evidence[first, second], evidence[second, first]
            for kind in range(COSTS):
                gain = square = better = level = np.float32(0)
                for line in range(lines):
                    one, other = costs[first, kind, line], costs[second, kind, line]
                    gain += one - other
                    square += (one - other) * (one - other)
                    better += (one - other) / (abs(one - other) + np.float32(0.2))
                    level += one + other
                # The size of the gain, and whether the lines agree on it.
                out[kind] = 0.5 * _soft(float(gain) / 4)
                out[COSTS + kind] = 0.4 * gain / np.sqrt(square + 1e-3)
                out[2 * COSTS + kind] = 3 * better / lines
                mean = level / (2 * lines * bins) - np.log(1 + FLOORS[kind % len(FLOORS)])
                out[3 * COSTS + kind] = 0.7 * _soft(10 * mean)
            out[4 * COSTS], out[4 * COSTS + 1] = np.log(lines / 64), np.log(bins / 64)
            _roughness(phases[first], phases[second], weight, 1 / occupied, work, out[-7:-2])
            out[-2], out[-1] = 1 + np.log(occupied * bins), 5 * (alike / energy - 0.8)
            for index in range(EVIDENCE):
                back[index] = -out[index] if index < 3 * COSTS else out[index]
            for index in range(PULLS):
                one, other = 0.5 * _soft(pulls[first, index]), 0.5 * _soft(pulls[second, index])
                at = REAL_EVIDENCE + 2 * index
                out[at] = back[at] = (one + other) / 2 - 1 - 2 * (index == PULLS - 1)
                out[at + 1], back[at + 1] = other - one, one - other
    return evidence


@inner
def _roughness(
    first: FloatArray,
    second: FloatArray,
    weight: FloatArray,
    occupied: float,
    work: FloatArray,
    out: FloatArray,
) -> None:
    """The size of the phase between two versions, and of its differences of rising order."""
    bins, lag = len(weight), max(1, int(occupied / 10 + 0.5))
    phase, shares = work[0], work[1]
    for index in range(bins):
        source = index + bins // 2 - bins * (index >= bins // 2)
        phase[index], shares[index] = second[source] - first[source], weight[source]
    for order in range(ROUGHNESSES):
        size = np.float32(0)
        for index in range(bins):
            size += shares[index] * phase[index] * phase[index]
        out[order] = 0.3 * np.log(size + 1e-3) + 0.7
        bins = max(bins - lag, 0)
        for index in range(bins):
            phase[index] = phase[index + lag] - phase[index]
            shares[index] = min(shares[index], shares[index + lag])
