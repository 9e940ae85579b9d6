"""Estimating a phase error over the whole aperture, with any smooth change of it in range."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.basis import frequency_terms, interpolated, without_shift
from echosight_runtime.focus.scene.fit import Model, fit_model, rms_rad
from echosight_runtime.focus.scene.likelihood import Cost, line_cost, slopes_with_range
from echosight_runtime.focus.scene.lines import Lines, cut_lines
from echosight_runtime.focus.scene.lone_point import lone_point, peak_nats
from echosight_runtime.focus.scene.pga import coarse_phase
from echosight_runtime.focus.scene.phase_error import PhaseError, range_terms
from echosight_runtime.focus.scene.ripple import denoised, ripple_step
from echosight_runtime.focus.scene.scene import Scene

LINES = 64
SHIFT_LINES = 64
TERMS = 10
RIPPLE_STEPS = 3
SETTLED_RAD = 0.04
RANGE_PENALTIES = (0, 0.1, 1, 4)  # for each polynomial in range, from the constant up
SMALLEST_RANGE_CHANGE_RAD = 0.1  # rms; the objects' own phases mimic less than this
NOISE_NATS = 50.0  # what fitting noise may gain
NOISE_NATS_A_PIXEL = 0.6  # the longer a blur, the more ways it has to fit noise
AGREEING_SHARE = 0.6


class Proposal(NamedTuple):
    error: PhaseError
    gain_nats: float
    """How much better it explains the lines than its rival, beyond what fitting noise gives."""


def whole_aperture_error(scene: Scene, rival: FloatArray) -> Proposal:
    """`rival` is the best phase so far, on any number of bins."""
    lines, few = scene.telling_lines(LINES), scene.few_lines
    rows, terms = scene.rows[lines.rows], frequency_terms(lines.energy, TERMS)
    rival = interpolated(rival, lines.bins)
    rival_nats, phase = line_cost(lines, rival).total, coarse_phase(few)
    phase = denoised(phase, lines.energy, terms, line_cost(few, phase).information)
    error, cost = _refined(lines, rows, terms, phase)
    noise_nats = NOISE_NATS_A_PIXEL * error.reach_px
    if (point := lone_point(lines)) is not None:
        gain_nats = peak_nats(point, error.common) - peak_nats(point, rival)
        return Proposal(error, gain_nats - noise_nats)
    if cost.total > rival_nats:
        error, cost = _refined(lines, rows, terms, rival)
        noise_nats = NOISE_NATS_A_PIXEL * error.reach_px
    return Proposal(error, rival_nats - cost.total - NOISE_NATS - noise_nats)


def _refined(
    lines: Lines, rows: FloatArray, terms: FloatArray, phase: FloatArray
) -> tuple[PhaseError, Cost]:
    """The most probable error near `phase`: its polynomials, their change in range, its ripple."""
    model = Model(phase, np.ones((len(rows), 1)), terms[2:], np.zeros((1, 1)))
    fit = fit_model(lines, model, max_steps=6)
    error = PhaseError.uniform(phase + fit.parameters[0] @ terms[2:], lines.energy)
    error, cost = _with_range_change(lines, rows, error, terms[2:], fit.cost) or (error, fit.cost)
    return _with_ripple(lines, rows, error, terms, cost)


def _with_range_change(
    lines: Lines, rows: FloatArray, uniform: PhaseError, basis: FloatArray, cost: Cost
) -> tuple[PhaseError, Cost] | None:
    """The error as a polynomial in range, if most of the lines are better for that."""
    counted = rows[lines.weights > 0.3 * lines.weights.max()]
    if len(counted) < 3 * len(RANGE_PENALTIES) or not slopes_with_range(lines, cost):
        return None
    span = float(counted.min()), float(counted.max())
    design = range_terms(rows, span, len(RANGE_PENALTIES))
    model = Model(uniform.common, design, basis, np.diag(RANGE_PENALTIES))
    fit = fit_model(lines, model, max_steps=20)
    agreeing = lines.weights @ (fit.cost.of_lines < cost.of_lines) / lines.weights.sum()
    size_rad = rms_rad(lines, model, fit.parameters)
    if agreeing < AGREEING_SHARE or size_rad < SMALLEST_RANGE_CHANGE_RAD:
        return None
    return PhaseError(uniform.common, uniform.energy, basis, fit.parameters[None], span), fit.cost


def _with_ripple(
    lines: Lines, rows: FloatArray, error: PhaseError, terms: FloatArray, cost: Cost
) -> tuple[PhaseError, Cost]:
    """`cost` is that of the lines without `error`."""
    energy, coefficients = lines.energy, error.coefficients(rows, rows[:1], 1)[0]
    for _ in range(RIPPLE_STEPS):
        stepped = error.common + ripple_step(cost, energy, terms)
        change = denoised(stepped, energy, terms, cost.information) - error.common
        error = error.plus(change)
        if energy @ without_shift(change.astype(np.float32), energy) ** 2 < SETTLED_RAD**2:
            break
        cost = line_cost(lines, error.common, error.basis, coefficients)
    return error, cost


def unshifted(error: PhaseError, scene: Scene) -> PhaseError:
    """With the linear part that leaves the scene where it is.

    Under a long blur, an object near either end has lost one side of its spectrum, so the
    spectrum is measured on the middle of corrected lines, drawn in proportion to their energy.
    """
    running, phasors = scene.line_sums[0].cumsum(dtype=float), scene.carrier.phasors
    draws = np.arange(SHIFT_LINES)
    drawn = running.searchsorted((draws + 0.5) * (running[-1] / SHIFT_LINES))
    corrected = error.removed_from(scene.image[drawn], phasors, scene.rows[drawn])
    margin, bins = scene.width // 10, len(error.common)
    middle = cut_lines(
        corrected, phasors, draws, 0 * draws + margin, scene.width - 2 * margin, bins
    )
    return error.plus(without_shift(error.common, middle.energy) - error.common)
