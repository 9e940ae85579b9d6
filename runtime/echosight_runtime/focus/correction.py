"""Taking one phase out of every line of an image."""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, stage
from echosight_runtime.acceleration.tile import RUN, power, read, scatter, write
from echosight_runtime.acceleration.tile_fft import (
    fast_length,
    fill_centred,
    new_plan,
    refocus,
    set_turns,
    transform,
)
from echosight_runtime.acceleration.vector import LANES, load, spread, total, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.phase import spread_phase


@stage
def remove_phase(
    image: ComplexArray,
    phasors: ComplexArray,
    phase: FloatArray,
    weight: FloatArray,
    corrected: ComplexArray,
) -> float:
    """Fill `corrected` and return its energy. Lines are padded, so that nothing wraps round."""
    height, width = image.shape
    bins = fast_length(width + _reach_px(phase, weight))
    plan, lines, fresh = new_plan(bins), zeros(LANES, np.intp), zeros(LANES, np.float32)
    set_turns(spread_phase(phase, bins), plan.turns)
    tile, energy = plan.tile, 0.0
    for top in range(0, height, LANES):
        for lane in range(LANES):  # spare lanes repeat the last line
            lines[lane], fresh[lane] = min(top + lane, height - 1), top + lane < height
        fill_centred(tile[:width], image, lines, integer(0), phasors)
        for row in range(width, bins):
            write(tile, row, read(tile, 0) * 0)
        transform(tile, plan.spare, plan.forward)
        refocus(tile, plan)
        energies = spread(0)
        for row in range(width):
            value = read(tile, row) * phasors[row].conjugate() * (1 / bins)
            write(tile, row, value)
            energies = energies + power(value)
        energy += total(energies * load(fresh, 0))
        for start in range(0, width, RUN):
            column = min(start, width - RUN)
            scatter(corrected, lines, column, tile, column)
    return energy


@inner_no_alloc
def _reach_px(phase: FloatArray, weight: FloatArray) -> int:
    """How far the correction moves most of the energy: three times its typical group delay."""
    bins, square = len(phase), 0.0
    for index in range(1 - bins // 2, bins // 2):
        slope = phase[index] - phase[index - 1]
        square += weight[index] * slope * slope
    return integer(4 + 3 * np.sqrt(square) * bins / (2 * np.pi))
