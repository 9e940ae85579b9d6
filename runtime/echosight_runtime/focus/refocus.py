"""Refocusing one upright complex image."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner_no_alloc, kernel, stage
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture, measure_aperture
from echosight_runtime.focus.carrier import Carrier, measure_carrier
from echosight_runtime.focus.correction import remove_phase
from echosight_runtime.focus.loop import Correction, Gate, Loop
from echosight_runtime.focus.phase import phase_at, spread_phase
from echosight_runtime.focus.stripmap import correct_blocks, estimate_blocks, find_suspects
from echosight_runtime.focus.tiling import best_tiles, range_oversampling

MIN_ENERGY_KEPT = 0.7  # a correction that throws more out of the chip has found nothing in it


class Refocused(NamedTuple):
    image: ComplexArray
    """Contiguous."""
    phase: FloatArray
    """(azimuth blocks, range blocks, bins in rising frequency)."""
    rms_rad: float
    correction: Correction
    """The global correction or, without one, the local one that gained most."""


def refocus_image(image: ComplexArray, loop: Loop, local: bool = True) -> Refocused | None:
    """Return None if no correction is accepted. `image` is complex64."""
    # Threads pay for each hand-over of the GIL, so the work is grouped into a few long kernels.
    image, mirrored, energy, (centre, _, phasors), aperture = survey(np.ascontiguousarray(image))
    overall, weight = loop(aperture, Gate.for_aperture(aperture)), aperture.weight
    phase = overall.phase if overall else weight[:0]
    image, corrected, suspects = correct(image, mirrored, energy, phasors, phase, weight)
    if not corrected:
        overall, phase = None, np.zeros(aperture.bins, np.float32)
    phases, bins = phase[None, None], image.shape[1]
    if local and len(suspects):
        step = -1 if mirrored else 1
        if blocks := estimate_blocks(image[:, ::step], phasors, suspects, loop):
            image = correct_blocks(image[:, ::step] * phasors, blocks) * phasors.conj()
            image, residuals = np.ascontiguousarray(image[:, ::step]), blocks.phases()
            bins = residuals.shape[2]
            phases, weight = residuals + spread_phase(phase, bins), spread_phase(weight, bins)
            overall = overall or max(blocks.corrections.values(), key=lambda each: each.gain)
    if overall is None:
        return None
    return Refocused(image, *_as_reported(phases, weight, centre, bins, mirrored), overall)


@kernel
def survey(image: ComplexArray) -> tuple[ComplexArray, bool, float, Carrier, Aperture]:
    """The image to work on, whether that is a mirrored copy, its energy, carrier and aperture."""
    # An image and its mirror are worked on the same way round, so they get the same answer.
    energy, moment = _moments(image)
    if moment < 0:
        given, image = image, np.empty(image.shape, np.complex64)
        _mirror(given, image)
    carrier, tiling = measure_carrier(image), best_tiles(image, range_oversampling(image))
    return image, moment < 0, energy, carrier, measure_aperture(image, carrier.phasors, tiling)


@kernel
def correct(
    image: ComplexArray,
    mirrored: bool,
    energy: float,
    phasors: ComplexArray,
    phase: FloatArray,
    weight: FloatArray,
) -> tuple[ComplexArray, bool, IntArray]:
    """The image the right way round, whether `phase` came out of it, and its suspect blocks.

    `phase` is empty if there is none to take out.
    """
    corrected = False
    if len(phase):
        result = np.empty(image.shape, np.complex64)
        if remove_phase(image, phasors, phase, weight, result) >= MIN_ENERGY_KEPT * energy:
            image, corrected = result, True
    suspects = find_suspects(image, phasors)
    if mirrored:
        _mirror(image, image)
    return image, corrected, suspects


@inner_no_alloc
def _mirror(source: ComplexArray, target: ComplexArray) -> None:
    """Reverse azimuth, which may be in place."""
    width = source.shape[1]
    for row in range(len(source)):
        for left in range((width + 1) // 2):
            right = np.uintp(width - 1 - left)
            target[row, left], target[row, right] = source[row, right], source[row, left]


@gil_kernel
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


@stage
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
