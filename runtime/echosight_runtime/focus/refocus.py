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
    mirrored = leans_left(image)
    if mirrored:
        image = np.ascontiguousarray(image[:, ::-1])
    carrier = measure_carrier(image)
    phasors = carrier.phasors(image.shape[1])
    aperture = measure_aperture(image, phasors, choose_tiles(image))
    overall = loop(aperture, Gate())
    centred: ComplexArray = image * phasors
    if overall:
        corrected = remove_phase(centred, overall.phase, _reach_px(aperture, overall.phase))
        if _energy(corrected) < LEAST_ENERGY_KEPT * _energy(centred):
            overall = None
        else:
            centred = corrected
    blocks = estimate_blocks(centred, loop) if local else None
    phase = overall.phase if overall else np.zeros(aperture.bins, np.float32)
    phases: FloatArray
    if blocks:
        centred, residuals = correct_blocks(centred, blocks), blocks.phases()
        bins = residuals.shape[2]
        phases, weight = residuals + spread_phase(phase, bins), spread_phase(aperture.weight, bins)
        overall = overall or max(blocks.corrections.values(), key=lambda each: each.gain)
    elif overall:
        phases, weight, bins = phase[None, None], aperture.weight, image.shape[1]
    else:
        return None
    centred *= phasors.conj()
    rms_rad = float(np.sqrt(np.mean(phases**2 @ weight) / weight.sum()))
    phases = _by_frequency(phases, carrier, bins, mirrored)
    return Refocused(centred[:, ::-1] if mirrored else centred, phases, rms_rad, overall)


def remove_phase(centred: ComplexArray, phase: FloatArray, reach_px: int) -> ComplexArray:
    """Take out a phase, padded by `reach_px` so that nothing wraps round to the far edge."""
    bins = fft.next_fast_len(centred.shape[1] + reach_px, real=True)
    spectrum = fft.fft(centred, bins)
    spectrum *= np.exp(-1j * spread_phase(phase, bins)).astype(np.complex64)
    return np.ascontiguousarray(fft.ifft(spectrum, overwrite_x=True)[:, : centred.shape[1]])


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


def _energy(image: ComplexArray) -> float:
    return _moments(image)[0]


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
