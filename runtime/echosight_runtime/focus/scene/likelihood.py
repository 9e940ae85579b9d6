"""How improbable the lines are when their pixels are heavy-tailed, and how a phase changes that.

A pixel of intensity I costs log(FLOOR + I), where clutter has I = 1.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner_no_alloc, kernel
from echosight_runtime.acceleration.tile import Tile, conjugate, power, read, write
from echosight_runtime.acceleration.tile_fft import new_plan, transform
from echosight_runtime.acceleration.vector import (
    LANES,
    Vector,
    load,
    logarithm,
    spread,
    store,
    total,
    zeros,
)
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.focus.phase import dot
from echosight_runtime.focus.scene.line_phase import remove_line_phases
from echosight_runtime.focus.scene.lines import Lines

FLOOR = 0.5
TESTED_TERMS = 3
CHANCE_CHI_SQUARE = 12.0
_NO_TERMS = np.zeros((0, 0), np.float32)


class Cost(NamedTuple):
    """In nats, with its derivatives by the phase in radians. Each line counts by its weight."""

    of_lines: FloatArray
    """(lines,)"""
    term_gradient: FloatArray
    """(terms, lines)"""
    sharpness: FloatArray
    """(lines,): the curvature for a smooth phase. Only points that are near focus give any."""
    bin_gradient: FloatArray
    bin_curvature: FloatArray
    """(bins,), over all lines."""

    @property
    def total(self) -> float:
        return float(self.of_lines.sum(dtype=float))

    @property
    def information(self) -> float:
        """The curvature for a rough phase of 1 radian rms."""
        return max(float(self.bin_curvature.sum()), 1e-3)


def slopes_with_range(lines: Lines, cost: Cost) -> bool:
    """Whether near and far lines pull their lowest terms opposite ways, more than chance would.

    Only the direction of each line's pull counts, so that a few bright objects cannot decide.
    """
    return _chi_square(cost.term_gradient, lines.weights, lines.rows) > CHANCE_CHI_SQUARE


@gil_kernel
def _chi_square(gradient: FloatArray, weights: FloatArray, rows: IntArray) -> float:
    middle, whole, scatter, slopes = 0.0, 1e-9, 1e-9, zeros(TESTED_TERMS, np.float32)
    for line in range(len(rows)):
        middle, whole = middle + weights[line] * rows[line], whole + weights[line]
    for line in range(len(rows)):
        lever, square = weights[line] * (rows[line] - middle / whole), 1e-18
        for term in range(TESTED_TERMS):
            square += gradient[term, line] * gradient[term, line]
        for term in range(TESTED_TERMS):
            slopes[term] += lever * gradient[term, line] / np.sqrt(square)
        scatter += lever * lever
    return dot(slopes, slopes) * TESTED_TERMS / scatter


def line_cost(
    lines: Lines,
    common: FloatArray,
    basis: FloatArray = _NO_TERMS,
    coefficients: FloatArray = _NO_TERMS,
) -> Cost:
    """With common + coefficients.T @ basis taken out of the lines."""
    common, basis, coefficients = (
        np.ascontiguousarray(part, np.float32) for part in (common, basis, coefficients)
    )
    resolution_px = min(round(1.2 / lines.band), lines.bins // 8)
    return _line_cost(lines.spectra, lines.weights, common, basis, coefficients, resolution_px)


@kernel
def _line_cost(
    spectra: FloatArray,
    weights: FloatArray,
    common: FloatArray,
    basis: FloatArray,
    coefficients: FloatArray,
    resolution_px: int,
) -> Cost:
    bins, count = len(common), len(weights)
    costs, sharpness = zeros(count, np.float32), zeros(count, np.float32)
    term_gradient = zeros((len(basis), count), np.float32)
    gradient, curvature = zeros(bins, np.float32), zeros(bins, np.float32)
    plan, spectrum = new_plan(bins), zeros((bins, 2, LANES), np.float32)
    tile, intensity = plan.tile, zeros((bins, LANES), np.float32)
    for first in range(0, count, LANES):
        weight = load(weights, first)
        remove_line_phases(spectra[first // LANES], common, basis, coefficients, first, spectrum)
        for row in range(bins):
            write(tile, row, read(spectrum, row))
        transform(tile, plan.spare, plan.inverse)
        cost, stiffness, sharp = _weigh_pixels(tile, intensity, resolution_px)
        store(costs, first, cost * weight)
        store(sharpness, first, sharp * weight)
        transform(tile, plan.spare, plan.forward)
        for row in range(bins):
            value = read(spectrum, row)
            cross = value * conjugate(read(tile, row))
            slope = cross.imag * (weight * 2)
            gradient[row] += total(slope)
            curvature[row] += total((power(value) * stiffness - cross.real) * (weight * 2))
            for term in range(len(basis)):
                at = term * count + first
                store(term_gradient, at, load(term_gradient, at) + slope * basis[term, row])
    return Cost(costs, term_gradient, sharpness, gradient, curvature)


@inner_no_alloc
def _weigh_pixels(
    image: Tile, intensity: FloatArray, resolution_px: int
) -> tuple[Vector, Vector, Vector]:
    """Multiply each pixel by the slope of its cost. Returns three sums along each line.

    They are the cost; its curvature for energy that lands anywhere; and its curvature for energy
    that moves by one resolution cell.
    """
    bins = len(image)
    for row in range(bins):
        store(intensity, row * LANES, power(read(image, row)))
    cost = stiffness = sharpness = spread(0)
    for row in range(bins):
        own = load(intensity, row * LANES)
        slope = 1.0 / (own + FLOOR)
        curvature = slope * slope * FLOOR
        before, after = row - resolution_px, row + resolution_px
        near = load(intensity, (before + bins * (before < 0)) * LANES)
        near = near + load(intensity, (after - bins * (after >= bins)) * LANES)
        cost, stiffness = cost + logarithm(own + FLOOR), stiffness + curvature
        sharpness = sharpness + (curvature * near - slope * own * 2)
        write(image, row, read(image, row) * slope)
    return cost, stiffness, sharpness
