"""The mean amplitude of the ground or seabed, about 1, on a (range, azimuth) grid."""

from functools import lru_cache

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng

Shape = tuple[int, int]


def speckle(shape: Shape, rng: Rng) -> ComplexArray:
    """White circular Gaussian noise of unit power."""
    pairs = rng.standard_normal((*shape, 2), dtype=np.float32) * np.float32(0.5**0.5)
    return pairs.view(np.complex64)[..., 0]


def smooth_field(shape: Shape, scale_px: int, rng: Rng) -> FloatArray:
    """Gaussian noise of unit variance with features about `scale_px` across."""
    down, across = (_smoother(side, scale_px) for side in shape)
    noise = rng.standard_normal((down.shape[1], across.shape[1]), dtype=np.float32)
    return down @ noise @ across.T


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
        along = (rows * float(np.cos(bearing)) + columns * float(np.sin(bearing))) / wavelength
        crest = np.sin(2 * np.pi * along + 1.5 * smooth_field(shape, 14, rng))
        level *= np.maximum(1 + rng.uniform(0.3, 1.1) * crest, 0.12)
    elif kind < 0.5:
        level *= np.exp(smooth_field(shape, int(rng.integers(3, 12)), rng) * rng.uniform(0.2, 0.6))
    return level


@lru_cache(maxsize=256)
def _smoother(side: int, scale_px: int) -> FloatArray:
    knots = np.arange(-scale_px, side + scale_px, scale_px)
    weights = np.exp(-(((np.arange(side)[:, None] - knots) / scale_px) ** 2))
    weights[weights < 1e-6] = 0  # denormal numbers are very slow to multiply
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
