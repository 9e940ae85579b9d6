"""Well-focused images to blur: real chips, varied, and simulated scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.focus.carrier import measure_carrier
from echosight_simulation.ground import speckle
from echosight_simulation.scenes import random_scene

SCENE_SHARES = {
    "bare": 0.16,
    "streaks": 0.14,
    "terrain": 0.08,
    "points": 0.07,
    "outline": 0.11,
    "isolated": 0.27,
    "vehicle": 0.06,
    "ship": 0.01,
    "seabed": 0.1,
}
LARGEST_PX = 144


def centred(image: ComplexArray) -> ComplexArray:
    """The image with unit mean amplitude and its azimuth spectrum centred."""
    image = np.ascontiguousarray(image / np.abs(image).mean(), np.complex64)
    return image * measure_carrier(image).phasors


@dataclass(frozen=True)
class Truths:
    real: Sequence[ComplexArray]
    """(range, azimuth) images."""
    simulated_share: float

    def draw(self, rng: Rng) -> ComplexArray:
        """A random image whose azimuth spectrum is centred."""
        if not self.real or rng.random() < self.simulated_share:
            kind = rng.choice(list(SCENE_SHARES), p=list(SCENE_SHARES.values()))
            shape = rng.choice([32, 48, 64, 64, 96, 96]), rng.choice([48, 64, 64, 80, 96, 96, 120])
            return random_scene(kind, (int(shape[0]), int(shape[1])), rng)
        image = self._real(rng)
        if rng.random() < 0.15:  # a larger scene
            other = self._real(rng)
            if other.shape == image.shape:
                return np.concatenate([image, other], axis=rng.integers(2))
        return image

    def _real(self, rng: Rng) -> ComplexArray:
        image = self.real[int(rng.integers(len(self.real)))]
        top, left = (rng.integers(max(side - LARGEST_PX, 0) + 1) for side in image.shape)
        image = image[top : top + LARGEST_PX, left : left + LARGEST_PX]
        image = image[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        if rng.random() < 0.25:  # range is focused too, so it can stand in for azimuth
            image = image.T
        image = np.roll(image, rng.integers(-8, 9), axis=0)
        image = centred(image.conj() if rng.random() < 0.5 else image)
        return _with_clutter(image, rng) if rng.random() < 0.4 else image


def _with_clutter(image: ComplexArray, rng: Rng) -> ComplexArray:
    """Bury the scene in fresh speckle of its own spectrum, so it cannot be learned by heart."""
    power = np.abs(fft.fft2(image)) ** 2
    shape = np.sqrt(np.outer(power.mean(axis=1), power.mean(axis=0)))
    clutter = fft.ifft2(speckle((len(image), image.shape[1]), rng) * shape)
    return image + clutter * float(
        np.median(np.abs(image)) / np.abs(clutter).mean() * rng.lognormal(0, 0.8)
    )
