"""Map drift: a phase slope shifts the image that its part of the aperture forms."""

from dataclasses import dataclass

import numpy as np
from numpy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture

UPSAMPLING = 8


@dataclass(frozen=True)
class MapDrift:
    """Fits a polynomial to the shifts between looks. It needs texture, but no bright point."""

    looks: int = 4
    iterations: int = 3

    def __call__(self, aperture: Aperture) -> FloatArray:
        frequency = fft.fftfreq(aperture.bins).astype(np.float32)
        spread = max(aperture.rms(frequency), 2 / aperture.bins)
        centres = np.linspace(-1.4, 1.4, self.looks)[:, None] * spread
        masks = np.exp(-(((frequency - centres) * self.looks / (2.6 * spread)) ** 2))
        masks = (masks * (masks > 1e-4)).astype(np.float32)
        # How far each term moves each look: the energy-weighted slope, in pixels.
        basis = aperture.basis[: self.looks - 1]
        slopes = fft.ifftshift(np.gradient(fft.fftshift(basis, 1), axis=1), 1)
        energy = masks**2 * aperture.weight + 1e-12
        moves = -(energy / energy.sum(1, keepdims=True)) @ slopes.T * aperture.bins / (2 * np.pi)
        first, second = np.triu_indices(self.looks, 1)
        phase = np.zeros(aperture.bins, np.float32)
        for _ in range(self.iterations):
            looks = np.abs(fft.ifft(aperture.corrected(phase).lines() * masks[:, None]))
            shifts = _shifts(fft.rfft(looks), first, second, aperture.bins)
            phase += np.linalg.lstsq(moves[second] - moves[first], shifts, rcond=None)[0] @ basis
        return phase


def _shifts(looks: ComplexArray, first: IntArray, second: IntArray, bins: int) -> FloatArray:
    cross = (looks[second] * looks[first].conj()).sum(axis=1)
    peaks = fft.irfft(cross, UPSAMPLING * bins).argmax(axis=1)
    return (peaks / UPSAMPLING + bins / 2) % bins - bins / 2
