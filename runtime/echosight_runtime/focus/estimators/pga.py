"""Phase gradient autofocus (Wahl, Eichel, Ghiglia and Jakowatz, 1994)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, integer, kernel
from echosight_runtime.acceleration.tile import Tile, conjugate, power, read, write
from echosight_runtime.acceleration.tile_fft import (
    form_image,
    new_plan,
    phasor,
    set_factors,
    transform,
)
from echosight_runtime.acceleration.vector import LANES, lane_of, spread, total, where_above, zeros
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.phase import weighted_square, without_shift


class PhaseGradient(NamedTuple):
    """Centres each line on its brightest point, and integrates their common phase gradient.

    It assumes no shape for the error, so it alone follows fast vibration.
    """

    iterations: int = 6
    widest: float = 0.5
    """The first window, as a share of the tile."""
    narrowest_px: float = 9.0
    weighted: bool = True
    """Weight each line by its signal-to-clutter ratio, and not by its energy."""
    max_tiles: int = 3
    lines: int = LANES
    """How many lines of each tile count: those whose peaks stand out most."""
    settled_rad: float = 0.0
    """A smaller step is the last."""

    def __call__(self, aperture: Aperture) -> FloatArray:
        return phase_gradient(aperture.spectra, aperture.weight, gradient_records([self])[0])


def gradient_records(gradients: Iterable[PhaseGradient]) -> Array:
    """One array, so that a single compiled kernel serves any number of them."""
    return np.array(list(map(tuple, gradients)), list(PhaseGradient.__annotations__.items()))


@kernel
def phase_gradient(spectra: FloatArray, weight: FloatArray, settings: PhaseGradient) -> FloatArray:
    bins, iterations, widest = len(weight), settings.iterations, settings.widest
    plan, centring = new_plan(bins), zeros((1, 2, LANES), np.float32)
    phase = zeros(bins, np.float32)
    narrowing = min(1.0, settings.narrowest_px / (widest * bins))
    for iteration in range(iterations):
        reach = integer(widest * bins * narrowing ** (iteration / (iterations - 1)) / 2 + 1e-9)
        set_factors(phase, plan.factors)
        steps = zeros((bins, 2, LANES), np.float32)
        for index in range(min(len(spectra), settings.max_tiles)):
            form_image(spectra[index], plan)
            _window_peaks(plan.tile, reach, settings.weighted, settings.lines, centring)
            transform(plan.tile, plan.spare, plan.forward)
            last, factors = read(plan.tile, bins - 1), read(centring, 0)
            for row in range(bins):
                here = read(plan.tile, row)
                write(steps, row, read(steps, row) + here * conjugate(last) * factors)
                last = here
        error, change = 0.0, zeros(bins, np.float32)
        for row in range(1 - bins // 2, bins // 2):
            if weight[row] * bins > 0.003:  # an empty bin has no gradient to give
                step = read(steps, row + bins * (row < 0))
                error += math.atan2(total(step.imag), total(step.real))
            phase[row], change[row] = phase[row] + error, error
        if weighted_square(without_shift(change, weight), weight) < settings.settled_rad**2:
            break
    return without_shift(phase, weight)


@inner_no_alloc
def _window_peaks(image: Tile, reach: int, weighted: bool, lines: int, centring: Tile) -> None:
    """Zero each line beyond `reach` of its peak.

    Moving a peak to the origin would add a constant to its line's phase gradient. `centring` gets
    that phasor, times the line's weight, which is zero unless it is among the `lines` best.
    """
    bins = len(image)
    peaks = places = energies = spread(0)
    for row in range(bins):
        here = power(read(image, row))
        places, peaks = where_above(here, peaks, row, places), where_above(here, peaks, here, peaks)
        energies = energies + here
    near, round_the_end = (reach + 0.5) ** 2, (bins - reach - 0.5) ** 2
    for row in range(bins):
        square = (places - row) * (places - row)
        inside = where_above(square, near, where_above(square, round_the_end, 1, 0), 1)
        write(image, row, read(image, row) * inside)
    weights = peaks / (energies + 1e-9) / (energies - peaks + bins) if weighted else spread(1)
    for lane in range(LANES):
        peak, energy = lane_of(peaks, lane), lane_of(energies, lane)
        counts = lines >= LANES or total(where_above(peaks * energy, energies * peak, 1, 0)) < lines
        factor = phasor(np.float32(lane_of(places, lane) / bins)) * lane_of(weights, lane) * counts
        centring[0, 0, lane], centring[0, 1, lane] = factor.real, factor.imag
