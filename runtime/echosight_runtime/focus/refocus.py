"""Refocusing one upright complex image."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import kernel
from echosight_runtime.focus.aperture import Aperture, choose_tiles, measure_aperture, spread_phase
from echosight_runtime.focus.carrier import Carrier, measure_carrier
from echosight_runtime.focus.loop import Correction, Gate, Loop
from echosight_runtime.focus.stripmap import correct_blocks, estimate_blocks

CACHED_PIXELS = 2**15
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
        image = np.ascontiguousarray(image[:, ::-1])
    carrier = measure_carrier(image)
    phasors = carrier.phasors(image.shape[1])
    aperture = measure_aperture(image, phasors, choose_tiles(image))
    overall = loop(aperture, Gate.for_aperture(aperture))
    if overall:
        corrected = _without_phase(
            image, phasors, overall.phase, _reach_px(aperture, overall.phase)
        )
        if _moments(corrected)[0] < LEAST_ENERGY_KEPT * energy:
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
    rms_rad = float(np.sqrt(np.mean(phases**2 @ weight) / weight.sum()))
    phases = _by_frequency(phases, carrier, bins, mirrored)
    return Refocused(image[:, ::-1] if mirrored else image, phases, rms_rad, overall)


def _without_phase(
    image: ComplexArray, phasors: ComplexArray, phase: FloatArray, reach_px: int
) -> ComplexArray:
    """Padded by `reach_px`, so that nothing wraps round to the far edge."""
    width = image.shape[1]
    bins = fft.next_fast_len(width + reach_px, real=True)
    turns = np.exp(-1j * spread_phase(phase, bins)).astype(np.complex64)
    result, step = np.empty_like(image), max(1, CACHED_PIXELS // bins)
    for top in range(0, len(image), step):
        lines = image[top : top + step]
        padded = np.zeros((len(lines), bins), np.complex64)
        np.multiply(lines, phasors, out=padded[:, :width])
        spectrum = fft.fft(padded, overwrite_x=True)
        spectrum *= turns
        np.multiply(
            fft.ifft(spectrum, overwrite_x=True)[:, :width],
            phasors.conj(),
            out=result[top : top + step],
        )
    return result


def _reach_px(aperture: Aperture, phase: FloatArray) -> int:
    """How far the correction moves most of the energy: three times its typical group delay."""
    slope = (phase[1:] - phase[:-1]) * (aperture.bins / (2 * np.pi))
    slope[aperture.bins // 2 - 1] = 0  # the two ends of the spectrum
    return int(4 + 3 * np.sqrt(aperture.weight[1:] @ slope**2))


def _by_frequency(phases: FloatArray, carrier: Carrier, bins: int, mirrored: bool) -> FloatArray:
    """From centred FFT order to the rising frequencies of the image as it was given."""
    rising = (np.arange(bins) - bins // 2) / bins
    count = phases.shape[2]
    place = ((-rising if mirrored else rising) - carrier.centre) * count
    below = np.floor(place)
    lower, upper = (phases.take(below.astype(int) + step, 2, mode="wrap") for step in (0, 1))
    phases = (lower + (place - below) * (upper - lower)).astype(np.float32)
    return phases[::-1] if mirrored else phases


def leans_left(image: ComplexArray) -> bool:
    return _moments(image)[1] < 0


@kernel
def _moments(image: ComplexArray) -> tuple[float, float]:
    """The energy, and its first moment about the middle of azimuth."""
    columns = np.zeros(image.shape[1], np.float32)
    for row in range(len(image)):
        for column in range(len(columns)):
            columns[column] += image[row, column].real ** 2 + image[row, column].imag ** 2
    energy = moment = 0.0
    for column in range(len(columns)):
        energy += columns[column]
        moment += columns[column] * (column - (len(columns) - 1) / 2)
    return energy, moment
