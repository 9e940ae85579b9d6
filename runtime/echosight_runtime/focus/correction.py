"""An accepted phase, and taking it out of every line of an image."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner_no_alloc, integer, kernel
from echosight_runtime.acceleration.tile import RUN, power, read, scatter, write
from echosight_runtime.acceleration.tile_fft import (
    fast_length,
    fill_centred,
    form_image,
    line_energies,
    new_plan,
    set_factors,
    transform,
)
from echosight_runtime.acceleration.vector import LANES, load, spread, total, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.extrapolation import EXTRAPOLATED_PX, extrapolate, linear_predictor
from echosight_runtime.focus.phase import phase_at, spread_phase, weighted_square


class Correction(NamedTuple):
    phase: FloatArray
    """On the aperture's bins."""
    method: str
    confidence: float
    gain: float
    """With `confidence`, the judge's verdict on the corrected image against the input."""
    rounds: int


class Refocused(NamedTuple):
    image: ComplexArray
    """Never the input's own memory."""
    phase: FloatArray
    """(azimuth blocks, range blocks, bins in rising frequency)."""
    rms_rad: float
    correction: Correction


@kernel
def remove_phase(
    image: ComplexArray,
    phasors: ComplexArray,
    phase: FloatArray,
    weight: FloatArray,
    corrected: ComplexArray,
) -> float:
    """Fill `corrected`, and return the share of the energy that stayed within it.

    `phase` and the power spectrum `weight` are those of the image times `phasors`. Lines are
    padded, so that nothing wraps round.
    """
    height, width = image.shape
    bins = fast_length(width + EXTRAPOLATED_PX + max(_reach_px(phase, weight), EXTRAPOLATED_PX))
    plan, lines, fresh = new_plan(bins), zeros(LANES, np.intp), zeros(LANES, np.float32)
    set_factors(spread_phase(phase, bins), plan.factors)
    tile, predictor, given, kept = plan.tile, linear_predictor(weight), 1e-30, 0.0
    for top in range(0, height, LANES):
        for lane in range(LANES):  # spare lanes repeat the last line
            lines[lane], fresh[lane] = min(top + lane, height - 1), top + lane < height
        fill_centred(tile[:width], image, lines, integer(0), phasors)
        given += total(line_energies(tile[:width]) * load(fresh, 0))
        extrapolate(tile, width, predictor)
        transform(tile, plan.spare, plan.forward)
        form_image(tile, plan)
        energies = spread(0)
        for start in range(0, width, RUN):
            left = min(start, width - RUN)
            for row in range(left, left + RUN):
                value = read(tile, row) * (phasors[row].conjugate() * np.float32(1 / bins))
                write(plan.spare, row - left, value)
                if row >= start:  # the last run overlaps the one before
                    energies = energies + power(value)
            scatter(corrected, lines, left, plan.spare, 0)
        kept += total(energies * load(fresh, 0))
    return kept / given


@inner_no_alloc
def _reach_px(phase: FloatArray, weight: FloatArray) -> int:
    """How far the correction moves most of the energy: three times its typical group delay."""
    bins, square = len(phase), 0.0
    for index in range(1 - bins // 2, bins // 2):
        slope = phase[index] - phase[index - 1]
        square += weight[index] * slope * slope
    return integer(4 + 3 * np.sqrt(square) * bins / (2 * np.pi))


@gil_kernel
def as_reported(
    phases: FloatArray, weight: FloatArray, centre: float, bins: int
) -> tuple[FloatArray, float]:
    """`Refocused.phase` and `.rms_rad`, from (azimuth blocks, range blocks, centred FFT order)."""
    alongs, downs, _ = phases.shape
    reported, square = zeros((alongs, downs, bins), np.float32), 0.0
    for along in range(alongs):
        for down in range(downs):
            phase = phases[along, down]
            for index in range(bins):
                reported[along, down, index] = phase_at(phase, (index - bins // 2) / bins - centre)
            square += weighted_square(phase, weight)
    shares = 0.0
    for share in weight:
        shares += share
    return reported, np.sqrt(square / (alongs * downs * shares))
