"""What the judge is shown of several versions of one image.

It gets a window of each, and for each ordered pair some measurements that a small network could
not make for itself: they cover every tile, and the complex data where there are any.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, stage
from echosight_runtime.acceleration.tile import Tile
from echosight_runtime.acceleration.tile_fft import new_plan
from echosight_runtime.acceleration.vector import LANES, load, spread, store, zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.phase import dot, without_shift
from echosight_runtime.focus.pixel_cost import (
    MIXED,
    lane_log_sums,
    logarithm,
    new_maps,
    pixel_cost,
    smooth,
)

FLOORS = (0.05, 1.0, 20.0)
COSTS = 3 * len(FLOORS) + 1  # each floor after 0, 1 and 3 local means; and the peak of each line
PULLS = 5
ROUGHNESSES = 5
REAL_EVIDENCE = 4 * COSTS + 2
EVIDENCE = REAL_EVIDENCE + 2 * PULLS + ROUGHNESSES + 2
"""Measurements a pair. Those after REAL_EVIDENCE need complex images, and are otherwise zero."""


class Versions(NamedTuple):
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
    return observe(aperture, aperture.spectra, phases, phases, shape)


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
    explained = float(np.abs(cross).sum() / (np.square(spectra[0]).sum() + 1e-30))
    shared = first._replace(spectra=spectra[0], weight=weight, basis=basis)
    versions = observe(shared, spectra[1], np.zeros_like(phases), phases, shape)
    return versions._replace(explained=explained)


@stage
def observe(
    first: Aperture,
    later: FloatArray,
    corrections: FloatArray,
    phases: FloatArray,
    shape: tuple[int, int],
) -> Versions:
    """Take `corrections` out of `first`, for the first version, and of the `later` spectra.

    `phases` are what sets the versions apart, whether or not it is still to be taken out.
    """
    weight, basis, (height, width) = first.weight, first.basis, shape
    count, tiles, bins = len(phases), len(later), len(weight)
    plan, maps = new_plan(bins), new_maps(bins)
    windows = zeros((count, 1, height, width), np.float32)
    costs = zeros((count, COSTS, tiles * LANES), np.float32)
    pulls = zeros((count, PULLS), np.float32)
    for version in range(count):
        pull = zeros((2, bins), np.float32)
        for tile in range(tiles):
            one_tile = (later if version else first.spectra)[tile : tile + 1]
            pixel_cost(one_tile, corrections[version], MIXED, plan, maps, pull)
            _paint(maps, windows[version, 0], tile, tiles)
            _line_costs(maps[0], costs[version], tile)
        _summarise_pull(pull, basis, pulls[version])
    likeness = _likeness(first.spectra[0], later[0])
    return Versions(windows, _compare(costs, pulls, phases, weight, likeness), 1.0)


@inner_no_alloc
def _summarise_pull(pull: FloatArray, basis: FloatArray, out: FloatArray) -> None:
    """How far, in each band of orders, the image still is from its own likelihood peak."""
    for term in range(len(basis)):
        slope, curvature = dot(pull[0], basis[term]), np.float32(0)
        for index in range(basis.shape[1]):
            curvature += pull[1, index] * basis[term, index] * basis[term, index]
        out[min((term + 1) // 2, 3)] += slope * slope / (abs(curvature) + 10)
        out[4] += abs(curvature) / len(basis)
    for index in range(PULLS):
        out[index] = 0.5 * _soft(np.float64(out[index]))


@inner_no_alloc
def _paint(maps: FloatArray, window: FloatArray, tile: int, tiles: int) -> None:
    """Copy a tile's middle into its band of the window. Too few, or too short, tiles repeat."""
    intensity, shown, (height, width) = maps[0], maps[1], window.shape
    bins = len(intensity)
    for top in range(tile * LANES, height, tiles * LANES):
        for at in range(0, intensity.size, LANES):
            store(shown, at, logarithm(load(intensity, at) + 0.15) * 0.5)
        row = (bins - width) // 2 % bins
        for column in range(width):
            for lane in range(LANES):
                window[np.uintp(top + lane), column] = shown[row, lane]
            row = row + 1 if row + 1 < bins else 0


@inner_no_alloc
def _line_costs(intensity: FloatArray, costs: FloatArray, tile: int) -> None:
    peaks = spread(0)
    for at in range(0, intensity.size, LANES):
        power = (load(intensity, at) + 1.0) * 0.1
        peaks = peaks + (power * power) * (power * power)
    store(costs[COSTS - 1], tile * LANES, logarithm(peaks) * -1.0)
    for passes in range(3):
        for _ in range(passes):
            smooth(intensity, intensity)
        for index in range(len(FLOORS)):
            sums = lane_log_sums(intensity, FLOORS[index])
            store(costs[passes * len(FLOORS) + index], tile * LANES, sums)


@inner_no_alloc
def _likeness(first: Tile, last: Tile) -> float:
    """Of neighbouring lines in two versions of a tile. Oversampled lines count for less."""
    alike = energy = 1e-30
    for row in range(len(first)):
        before = np.float32(0)
        for lane in range(LANES):
            power = np.float32(0)
            for plane in range(2):
                one, other = first[row, plane, lane], last[row, plane, lane]
                power += one * one + other * other
            if lane:
                alike, energy = alike + np.sqrt(power * before), energy + float(power)
            before = power
    return alike / energy


@inner_no_alloc
def _soft(value: float) -> float:
    """Linear near zero and logarithmic beyond, keeping the sign."""
    return np.copysign(np.log(1 + abs(value)), value)


@stage
def _compare(
    costs: FloatArray, pulls: FloatArray, phases: FloatArray, weight: FloatArray, likeness: float
) -> FloatArray:
    count, lines, bins = len(phases), costs.shape[2], len(weight)
    evidence, work = zeros((count, count, EVIDENCE), np.float32), zeros((2, bins), np.float32)
    occupied = dot(weight, weight)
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
                out[kind] = 0.5 * _soft(np.float64(gain) / 4)
                out[COSTS + kind] = 0.4 * gain / np.sqrt(square + 1e-3)
                out[2 * COSTS + kind] = 3 * better / lines
                mean = level / (2 * lines * bins) - np.log(1 + FLOORS[kind % len(FLOORS)])
                out[3 * COSTS + kind] = 0.7 * _soft(10 * mean)
            out[4 * COSTS], out[4 * COSTS + 1] = np.log(lines / 64), np.log(bins / 64)
            _roughness(phases[first], phases[second], weight, 1 / occupied, work, out[-7:-2])
            out[-2], out[-1] = 1 + np.log(occupied * bins), 5 * (likeness - 0.8)
            for index in range(EVIDENCE):
                back[index] = -out[index] if index < 3 * COSTS else out[index]
            for index in range(PULLS):
                one, other = pulls[first, index], pulls[second, index]
                at = REAL_EVIDENCE + 2 * index
                out[at] = back[at] = (one + other) / 2 - 1 - 2 * (index == PULLS - 1)
                out[at + 1], back[at + 1] = other - one, one - other
    return evidence


@inner_no_alloc
def _roughness(
    first: FloatArray,
    second: FloatArray,
    weight: FloatArray,
    occupied: float,
    work: FloatArray,
    out: FloatArray,
) -> None:
    """The size of the phase between two versions, and of its differences of rising order."""
    bins, lag = len(weight), max(integer(occupied / 10 + 0.5), 1)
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
