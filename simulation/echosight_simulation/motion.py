"""Phase errors that unmeasured motion leaves across an aperture, and the blur that they cause."""

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng

SCENE_BLURS_RAD = {
    "speed": 16.0,
    "drift": 7.0,
    "wander": 6.0,
    "jitter": 1.5,
    "vibration": 0.8,
    "range-varying": 4.0,
}
"""The largest root mean square of each kind of error. Each spreads a point over tens of pixels."""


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
        phase += size * _unit_error(cause, weight)
    return phase


def scene_phase_error(kind: str, weight: FloatArray, rng: Rng) -> FloatArray:
    """An error of one of the kinds in `SCENE_BLURS_RAD`, as `random_phase_error` gives them."""
    time, steps = 2 * fft.fftfreq(len(weight)), rng.normal(size=len(weight))
    if kind == "speed":
        cause = np.sign(steps[0]) * time**2
    elif kind == "wander":
        cause = fft.ifftshift(steps.cumsum().cumsum())
    elif kind == "jitter":
        cause = fft.ifftshift(steps.cumsum())
    elif kind == "vibration":
        cause = np.sin(np.pi * time * len(weight) * rng.uniform(0.02, 0.1) + rng.uniform(0, 7))
    else:
        cause = np.polynomial.legendre.legval(time, np.r_[0, 0, steps[:6] / np.arange(1, 7) ** 2])
    return _unit_error(cause, weight) * SCENE_BLURS_RAD[kind] * rng.uniform(0.6, 1)


def _unit_error(cause: FloatArray, weight: FloatArray) -> FloatArray:
    """With no constant or linear part, and a root mean square of 1."""
    offset = fft.fftfreq(len(weight)) - weight @ fft.fftfreq(len(weight))
    level = cause - weight @ cause - offset * (weight @ (offset * cause)) / (weight @ offset**2)
    return level / np.sqrt(weight @ level**2)


def with_phase_error(image: ComplexArray, phase: FloatArray) -> ComplexArray:
    """Blur a (range, azimuth) image whose spectrum is centred. The blur wraps round: crop after."""
    return fft.ifft(fft.fft(image) * np.exp(1j * phase).astype(np.complex64))


def blurred(image: ComplexArray, rms_rad: float, rng: Rng) -> ComplexArray:
    """The image under a random phase error of about this size."""
    return with_phase_error(image, random_phase_error(_weight(image), rms_rad, rng))


def scene_blurred(image: ComplexArray, kind: str, rng: Rng) -> ComplexArray:
    """The image under a random error of one of the kinds in `SCENE_BLURS_RAD`."""
    weight = _weight(image)
    phase = scene_phase_error(kind, weight, rng)
    if kind == "range-varying":  # a low vehicle sees its sway at far range, and its heave below it
        grazing = np.arctan(1 / np.linspace(4, 0.6, len(image)))[:, None]
        phase = np.cos(grazing) * phase + np.sin(grazing) * scene_phase_error(kind, weight, rng)
    return with_phase_error(image, phase)


def _weight(image: ComplexArray) -> FloatArray:
    energy = (np.abs(fft.fft(image)) ** 2).sum(axis=0, dtype=float)
    return energy / energy.sum()
