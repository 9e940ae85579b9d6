"""Where the azimuth spectrum is centred, and how that centre drifts along the chip."""

import math
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, stage
from echosight_runtime.acceleration.tile import power, read, write
from echosight_runtime.acceleration.tile_fft import fast_length, new_plan, phasor, transform
from echosight_runtime.acceleration.vector import LANES, square_root, store, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray

MAX_LINES = 64
FAST_DRIFT = 0.22  # cycles a pixel, end to end; a scene's own objects seldom mimic more
PARTS = 8  # of range, and of azimuth, that must agree on a slower drift
DOUBTED, BELIEVED, CERTAIN = 2.7, 3.5, 4.0  # standard errors
SMALL_ERROR = 0.02
MIN_COHERENCE = 0.13


class Carrier(NamedTuple):
    centre: float
    """Cycles a pixel, in the middle of the chip."""
    drift: float
    """The change in the centre from one pixel to the next."""
    phasors: ComplexArray
    """Multiplying by these along azimuth centres the spectrum."""


class PhaseSteps(NamedTuple):
    """Sums over range of the phasor from each column to the next: real parts, then imaginary."""

    of_clutter: FloatArray
    by_part: FloatArray
    """(PARTS, 2, steps): the same, for each part of range."""
    by_energy: FloatArray


@stage
def measure_carrier(image: ComplexArray) -> Carrier:
    """Measure the carrier of a contiguous (range, azimuth) image from its phase steps."""
    height, width = image.shape
    count = width - 1
    sums = zeros((PARTS + 2, 2, count), np.float32)
    steps = PhaseSteps(sums[0], sums[1:-1], sums[-1])
    trust = _add_phase_steps(image, steps)
    drift, strength = _strongest_tone(steps.of_clutter[0], steps.of_clutter[1])
    chance = 3.5 / np.sqrt(count * min(height, MAX_LINES))
    change, speckle_error = abs(drift) * count, 0.5 * np.sqrt(trust) / (strength + 1e-30)
    if strength < trust * max(MIN_COHERENCE, chance) or change < min(2 * speckle_error, FAST_DRIFT):
        drift = 0.0
    else:
        drift *= _belief(change, _standard_error(steps, drift) * count, speckle_error)
    steady = _middle_step(steps.by_energy, drift)
    centre = math.atan2(steady.imag, steady.real) / (2 * np.pi)
    phasors = zeros(width, np.complex64)
    for column in range(width):
        position = column - count / 2
        cycles = (centre + drift / 2 * position) * position
        phasors[column] = phasor(np.float32(np.floor(cycles) - cycles))
    return Carrier(centre, drift, phasors)


@inner_no_alloc
def _middle_step(steps: FloatArray, drift: float) -> complex:
    """The sum of all steps, each referred to the middle of azimuth."""
    count, result = steps.shape[1], np.complex64(0)
    for column in range(count):
        undrift = phasor(np.float32(drift * ((count - 1) / 2 - column)))
        result += np.complex64(complex(steps[0, column], steps[1, column]) * undrift)
    return complex(result)


@inner_no_alloc
def _belief(change: float, error: float, speckle_error: float) -> float:
    """From 0 to 1, in a drift. All are in cycles a pixel, from one end to the other.

    An error far above what speckle alone would leave shows that objects are being measured.
    So a slow drift needs an even background, and a fast one is doubted only without it.
    """
    if change >= FAST_DRIFT:
        return 0.0 if error > 3 * speckle_error and change < CERTAIN * error else 1.0
    if error > max(2 * speckle_error, SMALL_ERROR):
        return 0.0
    return min(max((change / error - DOUBTED) / (BELIEVED - DOUBTED), 0.0), 1.0)


@stage
def _standard_error(steps: PhaseSteps, drift: float) -> float:
    """Of a drift: from the scatter among parts of range or of azimuth, whichever is greater.

    A true drift is steady along the image and the same at every range. An object's is not.
    """
    count, middle = steps.of_clutter.shape[1], _middle_step(steps.of_clutter, drift).conjugate()
    tilts, offsets, stiffness = zeros(PARTS, np.float64), zeros(PARTS, np.float64), 1e-30
    for column in range(count):
        position = column - (count - 1) / 2
        back = phasor(np.float32(-drift * position)) * middle
        for part in range(PARTS):
            step = complex(steps.by_part[part, 0, column], steps.by_part[part, 1, column]) * back
            tilts[part] += step.imag * position
            offsets[column * PARTS // count] += step.imag
            stiffness += step.real * position * position
    in_range = in_azimuth = 1e-30
    for part in range(PARTS):
        in_range += tilts[part] * tilts[part] * PARTS / (PARTS - 1)
        in_azimuth += offsets[part] * offsets[part] * PARTS / (PARTS - 2) * count * count / 12
    return np.sqrt(max(in_range, in_azimuth)) / (2 * np.pi * abs(stiffness))


@inner_no_alloc
def _mean_power(line: ComplexArray) -> float:
    energy = np.float32(0)
    for column in range(len(line)):
        energy += line[column].real * line[column].real + line[column].imag * line[column].imag
    return float(energy) / len(line)


@inner_no_alloc
def _add_phase_steps(image: ComplexArray, steps: PhaseSteps) -> float:
    """Sum the step from each column to the next over the clutter, and then by energy.

    A blurred bright point is a chirp itself, so only the clutter can be trusted to show drift.
    Refactors the weight of all the clutter.
    """
    skip = -(-len(image) // MAX_LINES)
    inverse_sum = filled = weights = 1e-30
    for row in range(0, len(image), skip):
        level = _mean_power(image[row])
        if level > 0:
            inverse_sum, filled = inverse_sum + 1 / np.sqrt(level), filled + 1
    quiet = filled * filled / (inverse_sum * inverse_sum)
    per_excess = np.float32(1 / (3 * quiet))
    for row in range(0, len(image), skip):
        line, line_weight = image[row], np.float32(0)
        part = steps.by_part[row * PARTS // len(image)]
        line_trust = np.float32(min(1.0, quiet / (_mean_power(line) + 1e-30)))
        for column in range(len(line) - 1):
            step = line[column + 1] * line[column].conjugate()
            size = np.sqrt(step.real * step.real + step.imag * step.imag) + np.float32(1e-18)
            weight = (
                line_trust
                * line_trust
                / (np.float32(1) + (size * per_excess) * (size * per_excess))
            )
            part[0, column] += step.real * (weight / size)
            part[1, column] += step.imag * (weight / size)
            steps.by_energy[0, column] += step.real
            steps.by_energy[1, column] += step.imag
            line_weight += weight
        weights += float(line_weight)
    for part in steps.by_part:
        for column in range(part.shape[1]):
            steps.of_clutter[0, column] += part[0, column]
            steps.of_clutter[1, column] += part[1, column]
    return weights


@stage
def _strongest_tone(real: FloatArray, imag: FloatArray) -> tuple[float, float]:
    """Its cycles a sample, and its height. Each lane looks a sixteenth of a bin further on."""
    length = fast_length(len(real))
    plan, heights = new_plan(length), zeros(length * LANES, np.float32)
    for lane in range(LANES):
        offset = phasor(np.float32(-lane / len(heights)))
        plan.spare[0, 0, lane], plan.spare[0, 1, lane] = offset.real, offset.imag
    factors = offsets = read(plan.spare, 0)
    for row in range(len(real)):
        write(plan.tile, row, factors * complex(real[row], imag[row]))
        factors = factors * offsets
    transform(plan.tile, plan.spare, plan.forward)
    for row in range(length):
        store(heights, row * LANES, square_root(power(read(plan.tile, row))))
    peak, top = 0, heights[0]
    for index in range(len(heights)):
        if heights[index] > top:
            peak, top = index, heights[index]
    before, after = heights[peak - 1], heights[(peak + 1) % len(heights)]
    cycles = (peak + 0.5 * (before - after) / min(before - 2.0 * top + after, -1e-30)) / len(
        heights
    )
    return cycles - np.floor(cycles + 0.5), float(top)
