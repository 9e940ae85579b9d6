"""A quick look at a few whole lines, for blur that tiles are too short to see."""

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.basis import (
    each_interpolated,
    interpolated,
    swapped_halves,
    without_shift,
)
from echosight_runtime.focus.scene.likelihood import line_cost, slopes_with_range
from echosight_runtime.focus.scene.lines import Lines
from echosight_runtime.focus.scene.pga import pga_step
from echosight_runtime.focus.scene.scene import Scene

TERMS = 3
NEAREST_ECHO_PX = 10
# The mean square phase, in radians, that a sharp scene's own objects seldom mimic.
LONG_BLUR = 1.0
ECHOES = 0.012
SMOOTH_BLUR = 0.004


def still_blurred(scene: Scene, phase: FloatArray) -> bool:
    """Whether blur is left once `phase`, on any number of bins, is out of the scene."""
    lines = scene.few_lines
    phase = interpolated(phase, lines.bins)
    step = without_shift(pga_step(lines, phase, lines.bins // 3), lines.energy)
    return (
        lines.energy @ step**2 > LONG_BLUR
        or _echoes(step, lines.energy) > ECHOES
        or _smooth_blur(scene, lines, phase)
    )


def _echoes(phase: FloatArray, energy: FloatArray) -> float:
    """The mean square of the ripple that is left when a moving average is twice taken away."""
    reach = len(phase) // (2 * NEAREST_ECHO_PX)
    for _ in range(2):
        running = phase.cumsum()
        mean = (running[2 * reach + 1 :] - running[: -2 * reach - 1]) / (2 * reach + 1)
        phase, energy = phase[reach + 1 : -reach] - mean, energy[reach + 1 : -reach]
    return float(energy @ phase**2)


def _smooth_blur(scene: Scene, lines: Lines, phase: FloatArray) -> bool:
    """Whether the likelihood pulls at a smooth phase, in all lines alike or by their range."""
    basis = each_interpolated(swapped_halves(scene.aperture.basis[:TERMS]), lines.bins)
    cost = line_cost(lines, phase, basis, np.zeros((TERMS, len(lines.rows))))
    step = cost.term_gradient.sum(axis=1) / (np.abs(cost.sharpness).sum() + 1e-3)
    return step @ step > SMOOTH_BLUR or slopes_with_range(lines, cost)
