"""Local search for the most probable phase, as coefficients of an aperture's basis."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, stage
from echosight_runtime.acceleration.tile_fft import Plan
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.phase import dot
from echosight_runtime.focus.pixel_cost import PixelModel, pixel_cost

MAX_STEPS = 12
LONGEST_STEP_RAD = 0.7
SETTLED_RAD = 0.025
SETTLED_NATS = 2.0
CURVATURE_SHARE = 0.25  # the bins' own curvatures ignore their coupling, and overstate a term's


@inner_no_alloc
def compose(point: FloatArray, basis: FloatArray, phase: FloatArray) -> None:
    """Write the phase that has the coefficients `point`."""
    for index in range(len(phase)):
        phase[index] = 0
    for term in range(len(point)):
        size = point[term]
        for index in range(len(phase)):
            phase[index] += size * basis[term, index]


@stage
def descend(
    spectra: FloatArray,
    basis: FloatArray,
    model: PixelModel,
    precision: FloatArray,
    point: FloatArray,
    plan: Plan,
    maps: FloatArray,
) -> None:
    """Move `point` downhill by BFGS, under a Gaussian prior of the given precision."""
    terms, bins = len(point), basis.shape[1]
    vectors, inverse = zeros((5, terms), np.float32), zeros((terms, terms), np.float32)
    slope, step, trial, change, bent = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    phase = zeros(bins, np.float32)
    cost, reach, length = 1e30, LONGEST_STEP_RAD, 0.0
    for taken in range(MAX_STEPS + 1):
        new_cost, pull = 0.0, zeros((1 if taken else 2, bins), np.float32)
        for term in range(terms):
            trial[term] = point[term] + step[term]
            new_cost += 0.5 * precision[term] * trial[term] * trial[term]
        compose(trial, basis, phase)
        new_cost += pixel_cost(spectra, phase, model, plan, maps, pull)
        for term in range(terms):
            change[term] = dot(basis[term], pull[0]) + precision[term] * trial[term] - slope[term]
        if taken:
            _learn_curvature(inverse, step, change, bent, new_cost < cost)
        else:
            _guess_curvature(inverse, basis, pull[1], precision)
        if new_cost < cost:
            cost, reach = new_cost, LONGEST_STEP_RAD
            for term in range(terms):
                point[term], slope[term] = trial[term], slope[term] + change[term]
        else:
            reach = 0.4 * min(reach, length)
        for term in range(terms):
            step[term] = -dot(inverse[term], slope)
        length = np.sqrt(dot(step, step))
        if length < SETTLED_RAD and dot(step, slope) > -SETTLED_NATS:
            for term in range(terms):
                point[term] += step[term]
            break
        for term in range(terms):
            step[term] *= min(1.0, reach / length)


@inner_no_alloc
def _guess_curvature(
    inverse: FloatArray, basis: FloatArray, curvatures: FloatArray, precision: FloatArray
) -> None:
    for term in range(len(inverse)):
        curvature = np.float32(0)
        for index in range(len(curvatures)):
            if curvatures[index] > 0:
                curvature += curvatures[index] * basis[term, index] * basis[term, index]
        inverse[term, term] = 1 / (CURVATURE_SHARE * curvature + precision[term])


@inner_no_alloc
def _learn_curvature(
    inverse: FloatArray, step: FloatArray, change: FloatArray, bent: FloatArray, fell: bool
) -> None:
    """Update the inverse Hessian from the change of slope over a step."""
    terms, along = len(step), dot(step, change)
    if along > 1e-9:
        for term in range(terms):
            bent[term] = dot(inverse[term], change)
        gain = (1 + dot(change, bent) / along) / along
        for row in range(terms):
            for column in range(terms):
                mixed = (step[row] * bent[column] + bent[row] * step[column]) / along
                inverse[row, column] += gain * step[row] * step[column] - mixed
    elif fell:  # still on a shoulder, so hurry
        for row in range(terms):
            for column in range(terms):
                inverse[row, column] *= 2
