"""A quick look at a few whole lines, for blur that tiles are too short to see."""

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.basis import (
    frequency_terms,
    interpolated,
    without_shift,
)
from echosight_runtime.focus.scene.likelihood import line_cost, slopes_with_range
from echosight_runtime.focus.scene.lines import Lines
from echosight_runtime.focus.scene.pga import pga_step
from echosight_runtime.focus.scene.scene import Scene

TERMS = 3
SPECKLE_CONTRAST = 1.8  # by the root of its length; no line of bare speckle has this much
NEAREST_ECHO_PX = 10
# The mean square phase, in radians, that a sharp scene's own objects seldom mimic.
LONG_BLUR = 1.0
ECHOES = 0.012
SMOOTH_BLUR = 0.004


def still_blurred(scene: Scene, phase: FloatArray) -> bool:
    """Whether blur is left once `phase`, on any number of bins, is out of the scene."""
    if scene.contrasts.max() < SPECKLE_CONTRAST / np.sqrt(scene.width):
        return False
    lines = scene.few_lines
    phase = interpolated(phase, lines.bins)
    step = without_shift(pga_step(lines, phase, lines.bins // 3), lines.energy)
    return (
        lines.energy @ step**2 > LONG_BLUR
        or _echoes(step, lines.energy) > ECHOES
        or _smooth_blur(lines, phase)
    )


@gil_kernel
def _echoes(phase: FloatArray, energy: FloatArray) -> float:
    """The mean square of the ripple that is left when a moving average is twice taken away."""
    bins, reach = len(phase), len(phase) // (2 * NEAREST_ECHO_PX)
    ripple, running, square = phase.copy(), zeros(bins + 1, np.float64), 0.0
    for done in range(1, 3):
        for index in range(bins):
            running[index + 1] = running[index] + ripple[index]
        square = 0.0
        for index in range(done * reach, bins - done * reach):
            ripple[index] -= (running[index + reach + 1] - running[index - reach]) / (2 * reach + 1)
            square += energy[index] * ripple[index] * ripple[index]
    return square


def _smooth_blur(lines: Lines, phase: FloatArray) -> bool:
    """Whether the likelihood pulls at a smooth phase, in all lines alike or by their range."""
    basis = frequency_terms(lines.energy, TERMS)[2:]
    cost = line_cost(lines, phase, basis, np.zeros((TERMS, len(lines.rows))))
    step = cost.term_gradient.sum(axis=1) / (np.abs(cost.sharpness).sum() + 1e-3)
    return step @ step > SMOOTH_BLUR or slopes_with_range(lines, cost)
