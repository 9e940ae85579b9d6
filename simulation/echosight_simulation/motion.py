"""Phase errors that unmeasured motion leaves across an aperture, and the blur that they cause."""

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng


def random_phase_error(weight: FloatArray, rms_rad: float, rng: Rng) -> FloatArray:
    """A phase error over a spectrum that holds the shares `weight` of the energy, in FFT order.

    It is a wrong speed (quadratic), a drifting track, a sway or vibration, or all three.
    It has no linear part, which would only move the image.
    """
    frequency = fft.fftfreq(len(weight))
    half_band = min(0.5, rng.uniform(2, 3.4) * np.sqrt(weight @ frequency**2))
    time = np.clip(frequency / max(half_band, 0.02), -1.15, 1.15)
    orders = np.arange(1, rng.integers(4, 9))
    wander = rng.normal(size=len(orders)) / orders ** rng.uniform(1.1, 2)
    cycles = np.exp(rng.uniform(np.log(0.7), np.log(3)))
    causes = [
        rng.choice([-1, 1]) * time**2,
        np.polynomial.legendre.legval(time, np.r_[0, 0, wander]),
        np.sin(np.pi * cycles * time + rng.uniform(0, 2 * np.pi)),
    ]
    # The faster a platform sways, the less far it goes.
    sizes = np.array([1, 1, min(1, 0.7 / cycles)]) * rms_rad
    shares = np.eye(3)[rng.integers(3)] if rng.random() < 0.8 else rng.dirichlet([1, 1, 1]) ** 0.5
    phase = np.zeros(len(weight))
    for cause, size in zip(causes, sizes * shares, strict=True):
        offset = frequency - weight @ frequency
        level = cause - weight @ cause - offset * (weight @ (offset * cause)) / (weight @ offset**2)
        phase += size * level / np.sqrt(weight @ level**2)
    return phase


def with_phase_error(image: ComplexArray, phase: FloatArray) -> ComplexArray:
    """Blur a (range, azimuth) image whose spectrum is centred. The blur wraps round: crop after."""
    return fft.ifft(fft.fft(image) * np.exp(1j * phase).astype(np.complex64))


def blurred(image: ComplexArray, rms_rad: float, rng: Rng) -> ComplexArray:
    """The image under a random phase error of about this size."""
    energy = (np.abs(fft.fft(image)) ** 2).sum(axis=0, dtype=float)
    return with_phase_error(image, random_phase_error(energy / energy.sum(), rms_rad, rng))
