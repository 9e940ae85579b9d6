"""Fitting one smooth model to the phase errors of many lines at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.likelihood import Cost, line_cost
from echosight_runtime.focus.scene.lines import Lines

LARGEST_STEP_RAD = 1.0
CONVERGED_RAD = 0.02
STEPS_A_HESSIAN = 4


class Model(NamedTuple):
    """The lines' phases are common + design @ parameters @ basis."""

    common: FloatArray
    """(bins,)"""
    design: FloatArray
    """(lines, functions): smooth functions of where each line lies."""
    basis: FloatArray
    """(terms, bins)"""
    penalty: FloatArray
    """(functions, functions): the prior's precision for the first term. Later ones get more."""


class Fit(NamedTuple):
    parameters: FloatArray
    """(functions, terms)"""
    cost: Cost
    objective: float
    gradient: FloatArray


def fit_model(lines: Lines, model: Model, max_steps: int) -> Fit:
    """The most probable parameters near zero, by L-BFGS."""
    fit = evaluate(lines, model, np.zeros((model.design.shape[1], len(model.basis))))
    history: list[tuple[FloatArray, FloatArray]] = []
    for number in range(max_steps):
        if number % STEPS_A_HESSIAN == 0:
            inverse = inverse_hessian(model, fit.cost)
        step = -_newton_direction(fit.gradient, inverse, history)
        if (size := rms_rad(lines, model, step)) < CONVERGED_RAD * (1 if history else 0.3):
            return fit._replace(parameters=fit.parameters + step)
        step *= min(1, LARGEST_STEP_RAD / size)
        trial = evaluate(lines, model, fit.parameters + step)
        if np.vdot(change := trial.gradient - fit.gradient, step) > 0:
            history.append((step, change))
        elif trial.objective < fit.objective:  # far from focus the cost is concave: stride out
            history.append((step, -0.3 * fit.gradient))
        else:
            break
        fit = min(fit, trial, key=lambda each: each.objective)
    return fit


def evaluate(lines: Lines, model: Model, parameters: FloatArray) -> Fit:
    cost = line_cost(lines, model.common, model.basis, parameters.T @ model.design.T)
    prior = model.penalty @ parameters * np.arange(1, len(model.basis) + 1) ** 2
    objective = cost.total + float(np.vdot(parameters, prior)) / 2
    return Fit(parameters, cost, objective, (cost.term_gradient @ model.design).T + prior)


def inverse_hessian(model: Model, cost: Cost) -> FloatArray:
    """(functions, functions): a rough one, shared by the terms. Sharp lines count most."""
    sharpness = np.maximum(cost.sharpness, 0) + 0.1 * np.abs(cost.sharpness).mean() + 1e-3
    return np.linalg.inv((model.design.T * sharpness) @ model.design + 3 * model.penalty)


def rms_rad(lines: Lines, model: Model, parameters: FloatArray) -> float:
    """The size of the phase that the parameters add, over the lines that count."""
    squares = np.square(model.design @ parameters).sum(axis=1)
    return float(np.sqrt(lines.weights @ squares / (lines.weights.sum() + 1e-9)))


def _newton_direction(
    gradient: FloatArray, inverse: FloatArray, history: Sequence[tuple[FloatArray, FloatArray]]
) -> FloatArray:
    """The two-loop recursion over each step taken and the change of gradient that it made."""
    # An object a few pixels long hides the lowest orders best, so they need the longest steps.
    softness = 1 / np.minimum(0.4 + 0.25 * np.arange(gradient.shape[1]), 1.5)
    direction, shares = gradient, []
    for step, change in reversed(history):
        shares.append(np.vdot(step, direction) / np.vdot(step, change))
        direction = direction - shares[-1] * change
    direction = inverse @ direction * softness
    if history:
        step, change = history[-1]
        direction *= np.vdot(step, change) / np.vdot(change, inverse @ change * softness)
    for step, change in history:
        direction += step * (shares.pop() - np.vdot(change, direction) / np.vdot(step, change))
    return direction
