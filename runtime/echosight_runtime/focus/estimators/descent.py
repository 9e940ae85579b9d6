"""Local search for the most probable phase, as coefficients of an aperture's basis."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, stage
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.phase import dot, weighted_square
from echosight_runtime.focus.pixel_cost import PixelModel, Workspace, cost_and_derivatives

MAX_STEPS = 12
LONGEST_STEP_RAD = 0.7
SETTLED_RAD = 0.025
SETTLED_NATS = 2.0
CURVATURE_SHARE = 0.25  # the bins' own curvatures ignore their coupling, and overstate a term's


@inner_no_alloc
def compose(coefficients: FloatArray, basis: FloatArray, phase: FloatArray) -> None:
    """phase = coefficients @ basis."""
    for index in range(len(phase)):
        phase[index] = 0
    for term in range(len(coefficients)):
        size = coefficients[term]
        for index in range(len(phase)):
            phase[index] += size * basis[term, index]


@stage
def descend(
    spectra: FloatArray,
    basis: FloatArray,
    model: PixelModel,
    precision: FloatArray,
    coefficients: FloatArray,
    work: Workspace,
) -> None:
    """Move `coefficients` downhill by BFGS, under a Gaussian prior of the given precision."""
    terms, bins = len(coefficients), basis.shape[1]
    vectors, inverse_hessian = zeros((5, terms), np.float32), zeros((terms, terms), np.float32)
    slope, step, trial = vectors[0], vectors[1], vectors[2]
    slope_change, scratch = vectors[3], vectors[4]
    phase = zeros(bins, np.float32)
    cost, longest, length = 1e30, LONGEST_STEP_RAD, 0.0
    for taken in range(MAX_STEPS + 1):
        gradient, curvature = zeros(bins, np.float32), zeros(0 if taken else bins, np.float32)
        for term in range(terms):
            trial[term] = coefficients[term] + step[term]
        compose(trial, basis, phase)
        trial_cost = cost_and_derivatives(spectra, phase, model, work, gradient, curvature)
        trial_cost += 0.5 * weighted_square(trial, precision)
        for term in range(terms):
            trial_slope = dot(basis[term], gradient) + precision[term] * trial[term]
            slope_change[term] = trial_slope - slope[term]
        if taken:
            _update_hessian(inverse_hessian, step, slope_change, scratch, trial_cost < cost)
        else:
            _guess_hessian(inverse_hessian, basis, curvature, precision)
        if trial_cost < cost:
            cost, longest = trial_cost, LONGEST_STEP_RAD
            for term in range(terms):
                coefficients[term], slope[term] = trial[term], slope[term] + slope_change[term]
        else:
            longest = 0.4 * min(longest, length)
        for term in range(terms):
            step[term] = -dot(inverse_hessian[term], slope)
        length = np.sqrt(dot(step, step))
        if length < SETTLED_RAD and dot(step, slope) > -SETTLED_NATS:
            for term in range(terms):
                coefficients[term] += step[term]
            break
        for term in range(terms):
            step[term] *= min(1.0, longest / length)


@inner_no_alloc
def _guess_hessian(
    inverse: FloatArray, basis: FloatArray, curvature: FloatArray, precision: FloatArray
) -> None:
    """A diagonal, from the bins whose curvature is positive."""
    for index in range(len(curvature)):
        curvature[index] = max(curvature[index], np.float32(0))
    for term in range(len(inverse)):
        along_term = CURVATURE_SHARE * weighted_square(basis[term], curvature)
        inverse[term, term] = 1 / (along_term + precision[term])


@inner_no_alloc
def _update_hessian(
    inverse: FloatArray, step: FloatArray, slope_change: FloatArray, mapped: FloatArray, fell: bool
) -> None:
    """The BFGS update of the inverse Hessian. `mapped` is scratch space."""
    terms, along = len(step), dot(step, slope_change)
    if along > 1e-9:
        for term in range(terms):
            mapped[term] = dot(inverse[term], slope_change)
        gain = (1 + dot(slope_change, mapped) / along) / along
        for row in range(terms):
            for column in range(terms):
                mixed = (step[row] * mapped[column] + mapped[row] * step[column]) / along
                inverse[row, column] += gain * step[row] * step[column] - mixed
    elif fell:  # the cost is not yet convex here, so take longer steps
        for row in range(terms):
            for column in range(terms):
                inverse[row, column] *= 2
