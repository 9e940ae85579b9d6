"""Which proposals are worth the judge's time."""

import numpy as np

from echosight_runtime.acceleration.compiled import stage
from echosight_runtime.acceleration.tile_fft import new_plan
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.phase import distance
from echosight_runtime.focus.pixel_cost import MIXED, new_maps, pixel_cost

MIN_STEP_RAD = 0.15  # phases r radians apart differ by at most r squared in squared coherence
MIN_NATS = 5.0  # fitting bare speckle gains about this much


@stage
def shortlist(
    aperture: Aperture, steps: FloatArray, held: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Keep the steps that sharpen the tiles, and differ from no step and from those before them.

    `aperture` already has the phase `held` taken out. Returns rows of the whole phase after each
    kept step, followed by `held` and by zero; and which steps were kept.
    """
    spectra, weight, bins = aperture.spectra, aperture.weight, len(held)
    plan, maps, no_pull = new_plan(bins), new_maps(bins), zeros((0, bins), np.float32)
    phases, kept = zeros((len(steps) + 2, bins), np.float32), zeros(len(steps), np.intp)
    count, no_step = 0, phases[-1]
    bar = pixel_cost(spectra, no_step, MIXED, plan, maps, no_pull) - MIN_NATS
    for index in range(len(steps)):
        step = steps[index]
        novel = distance(step, no_step, weight) > MIN_STEP_RAD
        for earlier in range(count):
            novel &= distance(step, steps[kept[earlier]], weight) > MIN_STEP_RAD
        if novel and pixel_cost(spectra, step, MIXED, plan, maps, no_pull) < bar:
            kept[count] = index
            count += 1
    for row in range(count + 1):
        step = steps[kept[row]] if row < count else no_step
        for index in range(bins):
            phases[row, index] = held[index] + step[index]
    return phases[: count + 2], kept[:count]
