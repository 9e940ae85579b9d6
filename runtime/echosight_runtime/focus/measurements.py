"""The measurements by which the judge compares two versions of an image.

A small network could not make them for itself: they cover every tile, and the complex data where
there are any. Trained judges depend on their order and scale, so add new ones only at the end.
"""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, stage
from echosight_runtime.acceleration.tile import Tile
from echosight_runtime.acceleration.vector import LANES, load, logarithm, spread, store, zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.phase import dot, weighted_square
from echosight_runtime.focus.pixel_cost import line_log_sums, smooth

FLOORS = (0.05, 1.0, 20.0)
SMOOTHINGS = 3  # after 0, 1 and 3 local means
COSTS = SMOOTHINGS * len(FLOORS) + 1  # the last is of each line's peak
ORDER_BANDS = 4  # the quadratic term, the next two, the two after those, and the rest
MISFITS = ORDER_BANDS + 1  # the last is the mean curvature
ROUGHNESSES = 5

PAIR = np.dtype(
    [
        ("cost_fall", "f4", COSTS),  # how far each cost falls from the first version to the second
        ("significance", "f4", COSTS),  # that fall, against its scatter among the lines
        ("votes", "f4", COSTS),  # how many lines agree on it
        ("cost_level", "f4", COSTS),
        ("lines", "f4"),
        ("bins", "f4"),
        ("misfit", "f4", (MISFITS, 2)),  # the mean over both versions, and the change
        ("roughness", "f4", ROUGHNESSES),
        ("narrowness", "f4"),  # of the spectrum
        ("line_likeness", "f4"),
        # Where one point outshines all else, only these show that its line can be relied on.
        ("bright_fall", "f4", COSTS),  # `cost_fall`, with each line weighted by its energy
        ("sharpness", "f4", 2),  # the mean over both versions, and the change
        ("brightness", "f4"),
        ("bright_lines", "f4"),  # how few lines hold the energy
        ("spectrum_ripple", "f4", 2),  # a lone point has a smooth spectrum, and a cluster has not
        ("phase_terms", "f4", 3),  # the size of the quadratic, the next three terms, and the rest
    ]
)
"""The measurements of one ordered pair, each scaled to a size of about one."""
COMPLEX_ONLY = [
    "misfit",
    "roughness",
    "narrowness",
    "line_likeness",
    "spectrum_ripple",
    "phase_terms",
]
EVIDENCE = PAIR.itemsize // 4
"""How many numbers that makes."""


def _signs_when_swapped() -> FloatArray:
    signs = np.ones(EVIDENCE, np.float32)
    pair = signs.view(PAIR)
    pair[["cost_fall", "significance", "votes", "bright_fall"]] = -1
    pair["misfit"][..., 1] = pair["sharpness"][..., 1] = -1
    return signs


SWAPPED = _signs_when_swapped()
"""What each number is multiplied by when the two versions change places."""


class Measured(NamedTuple):
    """What is measured on each version by itself."""

    line_costs: FloatArray
    """(versions, COSTS, lines)."""
    line_energies: FloatArray
    line_squares: FloatArray
    """(versions, lines): the sums of intensity, and of its square."""
    misfits: FloatArray
    """(versions, MISFITS)."""


@stage
def new_measured(versions: int, lines: int) -> Measured:
    costs, sums = (
        zeros((versions, COSTS, lines), np.float32),
        zeros((2, versions, lines), np.float32),
    )
    return Measured(costs, sums[0], sums[1], zeros((versions, MISFITS), np.float32))


@inner_no_alloc
def measure_lines(intensity: FloatArray, measured: Measured, version: int, tile: int) -> None:
    """Measure the lines of one tile of one version. This smooths `intensity` in place."""
    costs = measured.line_costs[version]
    energies = squares = peaks = spread(0)
    for at in range(0, intensity.size, LANES):
        here = load(intensity, at)
        power = (here + 1.0) * 0.1
        energies, squares = energies + here, squares + here * here
        peaks = peaks + (power * power) * (power * power)
    store(measured.line_energies[version], tile * LANES, energies)
    store(measured.line_squares[version], tile * LANES, squares)
    store(costs[COSTS - 1], tile * LANES, logarithm(peaks) * -1.0)
    for passes in range(SMOOTHINGS):
        for _ in range(passes):
            smooth(intensity, intensity)
        for index in range(len(FLOORS)):
            sums = line_log_sums(intensity, FLOORS[index])
            store(costs[passes * len(FLOORS) + index], tile * LANES, sums)


@inner_no_alloc
def measure_misfits(
    gradient: FloatArray, curvature: FloatArray, basis: FloatArray, misfits: FloatArray
) -> None:
    """How far, in each band of polynomial orders, a version still is from its likelihood's peak."""
    for term in range(len(basis)):
        slope, bend = dot(gradient, basis[term]), abs(weighted_square(basis[term], curvature))
        misfits[min((term + 1) // 2, ORDER_BANDS - 1)] += slope * slope / (bend + 10)
        misfits[ORDER_BANDS] += bend / len(basis)
    for index in range(MISFITS):
        misfits[index] = 0.5 * _compress(np.float64(misfits[index]))


@inner_no_alloc
def line_likeness(first: Tile, last: Tile) -> float:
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


@stage
def compare_pairs(
    measured: Measured, phases: FloatArray, weight: FloatArray, basis: FloatArray, likeness: float
) -> FloatArray:
    """(versions, versions, EVIDENCE). `phases` are what sets the versions apart."""
    costs, misfits = measured.line_costs, measured.misfits
    count, lines, bins = len(phases), costs.shape[2], len(weight)
    evidence, scratch = zeros((count, count, EVIDENCE), np.float32), zeros((2, bins), np.float32)
    pairs, filled_bins = evidence.view(PAIR), 1 / dot(weight, weight)
    ripples = _ripple(weight, integer(1)), _ripple(weight, integer(filled_bins / 6 + 1))
    for first in range(count):
        for second in range(first + 1, count):
            pair = pairs[first, second, 0]
            _compare_costs(costs[first], costs[second], bins, pair)
            pair.lines, pair.bins = np.log(lines / 64), np.log(bins / 64)
            for index in range(MISFITS):
                one, other = misfits[first, index], misfits[second, index]
                pair.misfit[index, 0] = (one + other) / 2 - (1 if index < ORDER_BANDS else 3)
                pair.misfit[index, 1] = other - one
            _measure_roughness(phases[first], phases[second], weight, filled_bins, scratch, pair)
            pair.narrowness = 1 + np.log(bins / filled_bins)
            pair.line_likeness = 5 * (likeness - 0.8)
            _compare_bright_lines(measured, first, second, bins, filled_bins, pair)
            pair.spectrum_ripple[0], pair.spectrum_ripple[1] = ripples
            _measure_terms(phases[first], phases[second], weight, basis, scratch[0], pair)
            for index in range(EVIDENCE):
                evidence[second, first, index] = evidence[first, second, index] * SWAPPED[index]
    return evidence


@inner_no_alloc
def _compare_costs(first: FloatArray, second: FloatArray, bins: int, pair: Any) -> None:
    lines = first.shape[1]
    for kind in range(COSTS):
        fall = square = votes = level = np.float32(0)
        for line in range(lines):
            one, other = first[kind, line], second[kind, line]
            fall += one - other
            square += (one - other) * (one - other)
            votes += (one - other) / (abs(one - other) + np.float32(0.2))
            level += one + other
        pair.cost_fall[kind] = 0.5 * _compress(np.float64(fall) / 4)
        pair.significance[kind] = 0.4 * fall / np.sqrt(square + 1e-3)
        pair.votes[kind] = 3 * votes / lines
        mean = level / (2 * lines * bins) - np.log(1 + FLOORS[kind % len(FLOORS)])
        pair.cost_level[kind] = 0.7 * _compress(10 * mean)


@inner_no_alloc
def _compare_bright_lines(
    measured: Measured, first: int, second: int, bins: int, filled_bins: float, pair: Any
) -> None:
    costs, energies, squares, _ = measured
    lines = energies.shape[1]
    energy = energy_squares = before = after = np.float32(1e-6)
    for line in range(lines):
        mean = (energies[first, line] + energies[second, line]) * np.float32(0.5)
        energy, energy_squares = energy + mean, energy_squares + mean * mean
        before, after = before + squares[first, line], after + squares[second, line]
    for kind in range(COSTS):
        fall = np.float32(0)
        for line in range(lines):
            both = energies[first, line] + energies[second, line]
            fall += both * (costs[first, kind, line] - costs[second, kind, line])
        pair.bright_fall[kind] = 0.5 * _compress(np.float64(fall) / (2 * energy))
    of_points = np.log(energy_squares * filled_bins / bins)  # if each line were a perfect point
    pair.sharpness[0] = 0.7 * ((np.log(before) + np.log(after)) / 2 - of_points + 2)
    pair.sharpness[1] = 0.7 * _compress(5 * np.log(np.float64(after) / before))
    pair.brightness = 0.5 * np.log(energy / (lines * bins))
    pair.bright_lines = 0.7 * np.log(lines * np.float64(energy_squares) / energy / energy)


@inner_no_alloc
def _ripple(weight: FloatArray, lag: int) -> float:
    """The size of the second difference of the spectrum's amplitude."""
    bins, square = len(weight), 1e-4
    for index in range(bins):
        sides = np.sqrt(weight[index - lag]) + np.sqrt(weight[(index + lag) % bins])
        bend = sides - 2 * np.sqrt(weight[index])
        square += bend * bend
    return 0.5 * np.log(square) + 1.5


@inner_no_alloc
def _measure_terms(
    first: FloatArray,
    second: FloatArray,
    weight: FloatArray,
    basis: FloatArray,
    weighted: FloatArray,
    pair: Any,
) -> None:
    """How much of the phase between two versions is in its lowest terms. `weighted` is scratch."""
    whole = low = 0.0
    for index in range(len(weight)):
        weighted[index] = weight[index] * (second[index] - first[index])
        whole += weighted[index] * (second[index] - first[index])
    quadratic = np.float64(dot(weighted, basis[0])) ** 2
    for term in range(1, 4):
        low += dot(weighted, basis[term]) ** 2
    for index, square in enumerate((quadratic, low, max(whole - quadratic - low, 0.0))):
        pair.phase_terms[index] = 0.4 * np.log(square + 0.01) + 0.7


@inner_no_alloc
def _measure_roughness(
    first: FloatArray,
    second: FloatArray,
    weight: FloatArray,
    filled_bins: float,
    scratch: FloatArray,
    pair: Any,
) -> None:
    """The size of the phase between two versions, and of its differences of rising order."""
    bins, lag = len(weight), max(integer(filled_bins / 10 + 0.5), 1)
    phase, shares = scratch[0], scratch[1]
    for index in range(bins):
        source = index + bins // 2 - bins * (index >= bins // 2)
        phase[index], shares[index] = second[source] - first[source], weight[source]
    for order in range(ROUGHNESSES):
        pair.roughness[order] = 0.3 * np.log(weighted_square(phase[:bins], shares) + 1e-3) + 0.7
        bins = max(bins - lag, 0)
        for index in range(bins):
            phase[index] = phase[index + lag] - phase[index]
            shares[index] = min(shares[index], shares[index + lag])


@inner_no_alloc
def _compress(value: float) -> float:
    """Linear near zero and logarithmic beyond, keeping the sign."""
    return np.copysign(np.log(1 + abs(value)), value)
