"""The method, on one upright complex64 image that has one phase error throughout."""

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import ComplexArray
from echosight_runtime.focus.aperture import Aperture, measure_aperture
from echosight_runtime.focus.carrier import Carrier, measure_carrier
from echosight_runtime.focus.correction import Correction, Refocused, as_reported, remove_phase
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.tiling import choose_tiles

MIN_ENERGY_KEPT = 0.7  # a correction that throws more out of the chip has found nothing in it


def refocus_chip(image: ComplexArray, loop: Loop) -> Refocused | None:
    """Returns None if no correction is accepted."""
    image = np.ascontiguousarray(image)
    carrier, aperture = measure_chip(image)
    correction = loop(aperture, loop.gate_for(aperture))
    return correct_chip(image, carrier, aperture, correction) if correction else None


@kernel
def measure_chip(image: ComplexArray) -> tuple[Carrier, Aperture]:
    carrier = measure_carrier(image)
    return carrier, measure_aperture(image, carrier.phasors, choose_tiles(image))


def correct_chip(
    image: ComplexArray, carrier: Carrier, aperture: Aperture, correction: Correction
) -> Refocused | None:
    phase, weight, corrected = correction.phase, aperture.weight, np.empty_like(image)
    if remove_phase(image, carrier.phasors, phase, weight, corrected) < MIN_ENERGY_KEPT:
        return None
    reported = as_reported(phase[None, None], weight, carrier.centre, image.shape[1])
    return Refocused(corrected, *reported, correction)
