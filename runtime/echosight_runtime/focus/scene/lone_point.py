"""A scene that holds one bright point and nothing else, as a calibration site does.

A heavy-tailed likelihood hardly feels one pixel, however bright, so its peak is weighed instead.
"""

import numpy as np

from echosight_runtime.acceleration.vector import LANES
from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.scene.lines import Lines

MAX_LINES = 2.5
FLATNESS = 0.92  # speckle has pi / 4, and so has any object of several like points
FINER = 8


def lone_point(lines: Lines) -> ComplexArray | None:
    """The spectrum of the only line that counts, if its amplitude is as even as a point's."""
    best = int(lines.weights.argmax())
    if lines.weights.sum() > MAX_LINES * lines.weights[best]:
        return None
    real, imag = lines.spectra[best // LANES, :, :, best % LANES].T
    amplitude = np.hypot(real, imag)
    is_even = (amplitude @ np.sqrt(lines.energy)) ** 2 > FLATNESS * (amplitude @ amplitude)
    return real + 1j * imag if is_even else None


def peak_nats(spectrum: ComplexArray, phase: FloatArray) -> float:
    """The log likelihood of a point against bare clutter, with `phase` taken out."""
    image = np.fft.fft(spectrum * np.exp(-1j * phase), FINER * len(spectrum))
    return float(np.abs(image).max() ** 2)
