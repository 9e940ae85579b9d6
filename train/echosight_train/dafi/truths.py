"""Well-focused images to blur: real chips, varied, and simulated scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, Rng
from echosight_runtime.focus.carrier import measure_carrier
from echosight_simulation.ground import Shape, speckle
from echosight_simulation.imaging import aperture_weights
from echosight_simulation.scenes import random_scene

SCENE_SHARES = {
    "bare": 0.15,
    "streaks": 0.12,
    "terrain": 0.08,
    "points": 0.07,
    "outline": 0.1,
    "isolated": 0.22,
    "vehicle": 0.06,
    "ship": 0.01,
    "seabed": 0.08,
    "reflectors": 0.11,
}
LARGEST_PX = 144


def centred(image: ComplexArray) -> ComplexArray:
    """The image with unit mean amplitude and its azimuth spectrum centred."""
    image = np.ascontiguousarray(image / np.abs(image).mean(), np.complex64)
    return image * measure_carrier(image).phasors


def simulated_scene(kind: str, shape: Shape, rng: Rng) -> ComplexArray:
    return _reflectors(shape, rng) if kind == "reflectors" else random_scene(kind, shape, rng)


def _reflectors(shape: Shape, rng: Rng) -> ComplexArray:
    """One to three bright objects in speckle, as on a calibration site or on open water.

    Most are points. The rest are a few points close together, which are sharp but look blurred.
    """
    spectrum = fft.fft2(speckle(shape, rng))
    down, across = fft.fftfreq(shape[0])[:, None], fft.fftfreq(shape[1])
    on_grid, level = rng.random() < 0.4, 10 ** (rng.uniform(18, 65) / 20)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        centre = rng.uniform(0.2, 0.8, 2) * shape
        offsets = rng.normal(size=(1 if rng.random() < 0.7 else rng.integers(2, 7), 2))
        for row, column in centre + offsets * rng.uniform(0, [1.5, 4]):
            delay = np.exp(-2j * np.pi * down * (round(row) if on_grid else row))
            echo = level * rng.lognormal(0, 0.5) * np.exp(2j * np.pi * rng.random())
            spectrum += echo * delay * np.exp(-2j * np.pi * across * column)
    for axis, side in enumerate(shape):
        band = 1.0 if rng.random() < 0.35 else rng.uniform(0.4, 1)
        taper = 0.0 if rng.random() < (0.4, 0.15)[axis] else rng.uniform(0, 1)
        spectrum *= np.expand_dims(aperture_weights(side, band, taper), 1 - axis)
    return fft.ifft2(spectrum) + speckle(shape, rng) * float(np.exp(rng.uniform(-5, -1.4)))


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
            return simulated_scene(kind, (int(shape[0]), int(shape[1])), rng)
        image = self._real(rng)
        if rng.random() < 0.15:  # a larger scene
            other = self._real(rng)
            if other.shape == image.shape:
                return np.concatenate([image, other], axis=rng.integers(2))
        return image

    def draw_long(self, rng: Rng) -> ComplexArray:
        """A few hundred pixels of track: a simulated scene, or a row of real chips."""
        width = int(rng.choice([192, 256, 384]))
        if not self.real or rng.random() < self.simulated_share:
            kind = rng.choice(list(SCENE_SHARES), p=list(SCENE_SHARES.values()))
            return simulated_scene(kind, (48, width), rng)
        chips = [self._real(rng)]
        while sum(chip.shape[1] for chip in chips) < width:
            chips.append(self._real(rng))
        lines = min(map(len, chips))
        return np.hstack([chip[:lines] for chip in chips])[:, :width]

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
