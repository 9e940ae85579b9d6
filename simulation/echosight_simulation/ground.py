"""The mean amplitude of the ground or seabed, about 1, on a (range, azimuth) grid."""

from functools import lru_cache

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng

Shape = tuple[int, int]


def speckle(shape: Shape, rng: Rng) -> ComplexArray:
    """White circular Gaussian noise of unit power."""
    pairs = rng.standard_normal((*shape, 2), dtype=np.float32) * np.float32(0.5**0.5)
    return pairs.view(np.complex64)[..., 0]


def smooth_field(shape: Shape, scale_px: int | tuple[int, int], rng: Rng) -> FloatArray:
    """Gaussian noise of unit variance with features about `scale_px` across, or (down, across)."""
    scales = scale_px if isinstance(scale_px, tuple) else (scale_px, scale_px)
    down, across = map(_smoother, shape, scales)
    noise = rng.standard_normal((down.shape[1], across.shape[1]), dtype=np.float32)
    return down @ noise @ across.T


def rough_field(shape: Shape, scale_px: float, rng: Rng, roughness: float = 0.5) -> FloatArray:
    """Like `smooth_field`, with detail at finer scales: each keeps `roughness` of the last."""
    total, weight, power = np.zeros(shape, np.float32), 1.0, 0.0
    for octave in range(4):
        if (scale := round(scale_px / 2.6**octave)) >= 2 or not octave:
            total += weight * smooth_field(shape, max(scale, 2), rng)
            power += weight**2
        weight *= roughness
    return total / np.float32(power**0.5)


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return float(low * (high / low) ** rng.random())


def along(shape: Shape, bearing_rad: float) -> FloatArray:
    """Each pixel's distance from the middle, measured along a bearing. At 0 it rises rightward."""
    rows, columns = (np.arange(side, dtype=np.float32) - side / 2 for side in shape)
    return rows[:, None] * float(np.sin(bearing_rad)) + columns * float(np.cos(bearing_rad))


def field(shape: Shape, rng: Rng) -> FloatArray:
    """Grass or sand: nearly even, with patches."""
    fine = smooth_field(shape, int(rng.integers(2, 6)), rng) * rng.uniform(0, 0.22)
    return np.exp(fine + smooth_field(shape, 16, rng) * rng.uniform(0, 0.18))


def seabed(shape: Shape, rng: Rng) -> FloatArray:
    """Sand, ripples or rocky patches."""
    level = field(shape, rng)
    kind = rng.random()
    if kind < 0.3:
        rows, columns = np.indices(shape, dtype=np.float32, sparse=True)
        bearing, wavelength = rng.normal(0, 0.6), rng.uniform(5, 18)
        cycles = (rows * float(np.cos(bearing)) + columns * float(np.sin(bearing))) / wavelength
        crest = np.sin(2 * np.pi * cycles + 1.5 * smooth_field(shape, 14, rng))
        level *= np.maximum(1 + rng.uniform(0.3, 1.1) * crest, 0.12)
    elif kind < 0.5:
        level *= np.exp(smooth_field(shape, int(rng.integers(3, 12)), rng) * rng.uniform(0.2, 0.6))
    return level


@lru_cache(maxsize=1024)
def _smoother(side: int, scale_px: int) -> FloatArray:
    knots = np.arange(-scale_px, side + scale_px, scale_px)
    weights = np.exp(-(((np.arange(side)[:, None] - knots) / scale_px) ** 2))
    weights[weights < 1e-6] = 0  # denormal numbers are very slow to multiply
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
