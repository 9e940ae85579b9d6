"""Phase gradient autofocus over whole lines, from a wide window to a narrow one."""

import math

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc, kernel
from echosight_runtime.acceleration.tile import Tile, conjugate, power, read, write
from echosight_runtime.acceleration.tile_fft import form_image, new_plan, set_factors, transform
from echosight_runtime.acceleration.vector import (
    LANES,
    load,
    spread,
    square_root,
    total,
    where_above,
    zeros,
)
from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.scene.lines import Lines

NARROWEST_WINDOW_PX = 24
EMPTY_BIN = 0.003  # of the fullest; such bins hold only what the window leaks into them


def coarse_phase(lines: Lines) -> FloatArray:
    """An unwrapped phase that is near enough for a likelihood to finish, however long the blur."""
    phase, window_px = np.zeros(lines.bins, np.float32), lines.bins // 2
    while window_px >= NARROWEST_WINDOW_PX:
        phase += pga_step(lines, phase, window_px)
        window_px //= 2
    return phase


def pga_step(lines: Lines, phase: FloatArray, window_px: int) -> FloatArray:
    """The error that is left after `phase`, as far as a window round each line's peak shows it."""
    return _step(lines.spectra, lines.weights, lines.energy, phase, window_px)


@kernel
def _step(
    spectra: FloatArray, weights: FloatArray, energy: FloatArray, phase: FloatArray, window_px: int
) -> FloatArray:
    """Adds up the phase steps from bin to bin, each summed over the lines' brightest objects."""
    bins = len(phase)
    plan, steps = new_plan(bins), zeros(bins, np.complex64)
    set_factors(phase, plan.factors)
    tile, products = plan.tile, plan.spare
    for index in range(len(spectra)):
        form_image(spectra[index], plan)
        _keep_round_peaks(tile, window_px)
        transform(tile, plan.spare, plan.forward)
        mean = read(tile, 0) * 0
        for row in range(1, bins):
            product = read(tile, row) * conjugate(read(tile, row - 1)) * (1 / bins**3)
            write(products, row, product)
            mean = mean + product
        # The mean step is only the object's place. A line counts by the root of its energy.
        size = square_root(power(mean)) + 1e-12
        centring = conjugate(mean) * (load(weights, index * LANES) / (size * square_root(size)))
        for row in range(1, bins):
            step = read(products, row) * centring
            steps[row] += complex(total(step.real), total(step.imag))
    return _accumulated(steps, energy)


@inner
def _accumulated(steps: ComplexArray, energy: FloatArray) -> FloatArray:
    phase, fullest = zeros(len(steps), np.float32), 0.0
    for share in energy:
        fullest = max(fullest, share)
    for row in range(1, len(steps)):
        step = math.atan2(steps[row].imag, steps[row].real)
        phase[row] = phase[row - 1] + step * (energy[row] > EMPTY_BIN * fullest)
    return phase


@inner_no_alloc
def _keep_round_peaks(image: Tile, window_px: int) -> None:
    length = len(image)
    peak = place = spread(0)
    for row in range(length):
        intensity = power(read(image, row))
        place = where_above(intensity, peak, row, place)
        peak = where_above(intensity, peak, intensity, peak)
    near, far = (window_px / 2) ** 2, (length - window_px / 2) ** 2  # the lines wrap round
    for row in range(length):
        square = (place - row) * (place - row)
        kept = where_above(square, near, where_above(square, far, 1, 0), 1)
        write(image, row, read(image, row) * kept)
