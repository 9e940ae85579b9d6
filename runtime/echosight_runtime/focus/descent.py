"""Local search for the most probable phase, as coefficients of an aperture's basis."""

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import inner, kernel
from echosight_runtime.focus.pixel_cost import PixelModel, Scratch, new_scratch, pixel_cost

LONGEST_STEP_RAD = 0.7


@kernel
def descend(
    spectra: FloatArray,
    basis: FloatArray,
    twiddles: ComplexArray,
    model: PixelModel,
    precision: FloatArray,
    starts: FloatArray,
    steps: int,
) -> FloatArray:
    """Move each row of `starts` downhill, in place, and return their costs.

    Only the first len(precision) terms move, under a Gaussian prior of that precision.
    With no steps, this only prices the starts.
    """
    scratch = new_scratch(twiddles)
    work = np.empty((3, len(twiddles)), np.float32)
    costs = np.empty(len(starts))
    for index in range(len(starts)):
        if steps:
            costs[index] = _bfgs(
                spectra, basis, model, precision, starts[index], steps, scratch, work
            )
        else:
            costs[index] = _cost(spectra, basis, model, precision, starts[index], scratch, work[:1])
    return costs


@inner
def _dot(first: FloatArray, second: FloatArray) -> float:
    result = np.float32(0)
    for index in range(len(first)):
        result += first[index] * second[index]
    return float(result)


@inner
def _cost(
    spectra: FloatArray,
    basis: FloatArray,
    model: PixelModel,
    precision: FloatArray,
    point: FloatArray,
    scratch: Scratch,
    work: FloatArray,
) -> float:
    phase, prior = work[0], 0.0
    phase[:] = 0
    for term in range(len(precision)):
        prior += 0.5 * precision[term] * point[term] ** 2
        for index in range(len(phase)):
            phase[index] += point[term] * basis[term, index]
    return prior + pixel_cost(spectra, phase, model, scratch, work[1:])


@inner
def _bfgs(
    spectra: FloatArray,
    basis: FloatArray,
    model: PixelModel,
    precision: FloatArray,
    point: FloatArray,
    steps: int,
    scratch: Scratch,
    work: FloatArray,
) -> float:
    terms = len(precision)
    vectors = np.zeros((5, terms), np.float32)
    slope, step, trial, change, bent = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    inverse = np.zeros((terms, terms), np.float32)
    cost = _cost(spectra, basis, model, precision, point, scratch, work)
    for term in range(terms):
        slope[term] = _dot(basis[term], work[1]) + precision[term] * point[term]
        curvature = 0.0
        for index in range(basis.shape[1]):
            curvature += max(work[2, index], 0.0) * basis[term, index] ** 2
        inverse[term, term] = 1 / (0.5 * curvature + precision[term])
    reach = LONGEST_STEP_RAD
    for _ in range(steps):
        for term in range(terms):
            step[term] = -_dot(inverse[term], slope)
        length = np.sqrt(_dot(step, step))
        if length < 0.025 and _dot(step, slope) > -2:
            break
        for term in range(terms):
            step[term] *= min(1.0, reach / length)
            trial[term] = point[term] + step[term]
        new_cost = _cost(spectra, basis, model, precision, trial, scratch, work)
        for term in range(terms):
            change[term] = _dot(basis[term], work[1]) + precision[term] * trial[term] - slope[term]
        along = _dot(step, change)
        if along > 1e-9:
            for term in range(terms):
                bent[term] = _dot(inverse[term], change)
            gain = (1 + _dot(change, bent) / along) / along
            for row in range(terms):
                for column in range(terms):
                    mixed = (step[row] * bent[column] + bent[row] * step[column]) / along
                    inverse[row, column] += gain * step[row] * step[column] - mixed
        elif new_cost < cost:  # still on a shoulder, so hurry
            for row in range(terms):
                for column in range(terms):
                    inverse[row, column] *= 2
        if new_cost < cost:
            cost, reach = new_cost, LONGEST_STEP_RAD
            for term in range(terms):
                point[term], slope[term] = trial[term], slope[term] + change[term]
        else:
            reach = 0.4 * min(reach, length)
    return cost
