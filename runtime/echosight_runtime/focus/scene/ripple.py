"""The rough part of a phase error, from vibration or jitter, for which every bin is free.

So many unknowns would fit noise, so each frequency of ripple is kept only as far as it stands
above the noise that the lines' own curvature predicts.
"""

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.scene.likelihood import Cost

OVERSTEP = 1.4  # the cost is flatter far from focus than its curvature says
NOISE = 0.6
CHANCE = 2.5
"""In units of 1 / information: the power of noise, and what chance adds to one measure of it."""


def denoised(
    phase: FloatArray, energy: FloatArray, terms: FloatArray, information: float
) -> FloatArray:
    """Shrinks what the polynomial `terms` leave. The linear part is dropped."""
    from scipy import fft

    coefficients, amplitude = terms @ (phase * energy), np.sqrt(energy)
    ripple = fft.dct((phase - coefficients @ terms) * amplitude, norm="ortho")
    _shrink(ripple, information)
    rough = fft.idct(ripple, norm="ortho") * amplitude / (energy + 1e-3 * energy.max())
    return coefficients[2:] @ terms[2:] + rough


@gil_kernel
def _shrink(ripple: FloatArray, information: float) -> None:
    count = len(ripple)
    running = zeros(count + 1, np.float64)
    for index in range(count):
        running[index + 1] = running[index] + ripple[index] * ripple[index] * information
    for index in range(count):
        # Jitter is broad, and a vibration is one narrow line.
        reach = 2 + index // 4
        low, high = max(index - reach, 0), min(index + reach + 1, count)
        broad = (running[high] - running[low]) / (high - low)
        narrow = (running[min(index + 2, count)] - running[max(index - 1, 0)]) / 12
        noise = NOISE + CHANCE / np.sqrt(reach)
        ripple[index] *= max(1 - (noise / (max(broad, narrow) + 1e-9)) ** 2, 0)


def ripple_step(cost: Cost, energy: FloatArray, terms: FloatArray) -> FloatArray:
    """Newton's step in each bin, apart from what the polynomial `terms` could do."""
    gradient = cost.bin_gradient - (terms @ cost.bin_gradient) @ terms * energy
    curvature = np.maximum(cost.bin_curvature, cost.information * energy / 2)
    return -OVERSTEP * np.arctan2(gradient, curvature)
