"""A quick look at a few whole lines, for blur that tiles are too short to see."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.basis import frequency_terms, interpolated, without_shift
from echosight_runtime.focus.scene.likelihood import TESTED_TERMS, line_cost, slopes_with_range
from echosight_runtime.focus.scene.lone_point import lone_point
from echosight_runtime.focus.scene.pga import pga_step
from echosight_runtime.focus.scene.scene import Scene

NEAREST_ECHO_PX = 10


class Blur(NamedTuple):
    """Mean square phases, in radians."""

    whole: float
    echoes: float

    def exceeds(self, limit: "Blur") -> bool:
        return self.whole > limit.whole or self.echoes > limit.echoes


OF_SHARP_SCENES = Blur(whole=1.0, echoes=0.012)  # their own objects seldom mimic more
WITHIN_TILES = Blur(whole=6.0, echoes=0.06)


def blur_shown(scene: Scene, phase: FloatArray) -> Blur:
    """By one step of PGA, once `phase`, on any number of bins, is out of the scene."""
    if scene.is_bare:
        return Blur(0, 0)
    lines = scene.few_lines
    step = pga_step(lines, interpolated(phase, lines.bins), lines.bins // 3)
    step = without_shift(step, lines.energy)
    return Blur(float(lines.energy @ step**2), _echoes(step, lines.energy))


def shows_smooth_blur(scene: Scene, phase: FloatArray, limit: float) -> bool:
    """Whether the likelihood may still pull at a smooth phase, in all lines alike or by range.

    `limit` is the mean square, in radians, of the smallest step that counts.
    """
    if scene.is_bare:
        return False
    lines = scene.few_lines
    if lone_point(lines) is not None:  # the likelihood cannot tell
        return True
    basis, nothing = (
        frequency_terms(lines.energy, TESTED_TERMS)[2:],
        np.zeros((TESTED_TERMS, len(lines.rows)), np.float32),
    )
    cost = line_cost(lines, interpolated(phase, lines.bins), basis, nothing)
    step = cost.term_gradient.sum(axis=1) / (np.abs(cost.sharpness).sum() + 1e-3)
    return bool(step @ step > limit) or slopes_with_range(lines, cost)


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
