"""Refocusing one upright complex image."""

from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import borrowing, integer, kernel
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.carrier import measure_carrier
from echosight_runtime.focus.loop import Correction, Gate, Loop
from echosight_runtime.focus.phase import phase_at, spread_phase
from echosight_runtime.focus.stripmap import correct_blocks, estimate_blocks
from echosight_runtime.focus.tile import RUN, power, read, scatter, write
from echosight_runtime.focus.tile_fft import (
    fast_length,
    fill_centred,
    new_plan,
    refocus,
    set_turns,
    transform,
)
from echosight_runtime.focus.tiling import choose_tiles
from echosight_runtime.focus.vector import LANES, load, spread, total, zeros
from echosight_runtime.pixels import scaled

LEAST_ENERGY_KEPT = 0.7  # a correction that throws more out of the chip has found nothing in it


@dataclass(frozen=True)
class Refocused:
    image: ComplexArray
    phase: FloatArray
    """(azimuth blocks, range blocks, bins in rising frequency)."""
    rms_rad: float
    correction: Correction
    """The global correction or, without one, the local one that gained most."""


def refocus_image(image: ComplexArray, loop: Loop, local: bool = True) -> Refocused | None:
    """Return None if no correction is accepted. `image` is contiguous complex64."""
    # An image and its mirror are worked on the same way round, so they get the same answer.
    energy, moment = _moments(image)
    if mirrored := moment < 0:
        image = scaled(image[:, ::-1], 1.0, image.dtype)
    centre, _, phasors = measure_carrier(image)
    aperture = measure_aperture(image, phasors, choose_tiles(image))
    overall = loop(aperture, Gate.for_aperture(aperture))
    if overall:
        corrected = np.empty_like(image)
        kept = _remove_phase(image, phasors, overall.phase, aperture.weight, corrected)
        if kept < LEAST_ENERGY_KEPT * energy:
            overall = None
        else:
            image = corrected
    blocks = estimate_blocks(image, phasors, loop) if local else None
    phase = overall.phase if overall else np.zeros(aperture.bins, np.float32)
    phases: FloatArray
    if blocks:
        image, residuals = correct_blocks(image * phasors, blocks) * phasors.conj(), blocks.phases()
        bins = residuals.shape[2]
        phases, weight = residuals + spread_phase(phase, bins), spread_phase(aperture.weight, bins)
        overall = overall or max(blocks.corrections.values(), key=lambda each: each.gain)
    elif overall:
        phases, weight, bins = phase[None, None], aperture.weight, image.shape[1]
    else:
        return None
    phases, rms_rad = _as_reported(phases, weight, centre, bins, mirrored)
    return Refocused(image[:, ::-1] if mirrored else image, phases, rms_rad, overall)


@kernel
def _remove_phase(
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


@borrowing
def _reach_px(phase: FloatArray, weight: FloatArray) -> int:
    """How far the correction moves most of the energy: three times its typical group delay."""
    bins, square = len(phase), 0.0
    for index in range(1 - bins // 2, bins // 2):
        slope = phase[index] - phase[index - 1]
        square += weight[index] * slope * slope
    return integer(4 + 3 * np.sqrt(square) * bins / (2 * np.pi))


@kernel
def _as_reported(
    phases: FloatArray, weight: FloatArray, centre: float, bins: int, mirrored: bool
) -> tuple[FloatArray, float]:
    """On the rising frequencies of the image as it was given, and their root mean square."""
    alongs, downs, count = phases.shape
    reported, sign = zeros((alongs, downs, bins), np.float32), -1 if mirrored else 1
    square = weights = 0.0
    for along in range(alongs):
        for down in range(downs):
            phase = phases[alongs - 1 - along if mirrored else along, down]
            for index in range(bins):
                frequency = sign * (index - bins // 2) / bins - centre
                reported[along, down, index] = phase_at(phase, frequency)
            for index in range(count):
                square += weight[index] * phase[index] * phase[index]
                weights += weight[index]
    return reported, np.sqrt(square / weights)


def leans_left(image: ComplexArray) -> bool:
    return _moments(image)[1] < 0


@kernel
def _moments(image: ComplexArray) -> tuple[float, float]:
    """The energy, and its first moment about the middle of azimuth."""
    columns = zeros(image.shape[1], np.float32)
    for row in range(len(image)):
        for column in range(len(columns)):
            pixel = image[row, column]
            columns[column] += pixel.real * pixel.real + pixel.imag * pixel.imag
    energy = moment = 0.0
    for column in range(len(columns)):
        energy += columns[column]
        moment += columns[column] * (column - (len(columns) - 1) / 2)
    return energy, moment
