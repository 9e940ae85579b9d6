"""A labelled scene, and the steps that all kinds of scene share."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.ground import Shape, log_uniform, speckle


class Landscape(NamedTuple):
    amplitude: FloatArray
    boxes: FloatArray
    """(objects, 4): left, top, right and bottom."""


def speckled(power: FloatArray, rng: Rng, most_looks: float = 30.0) -> FloatArray:
    """The amplitude that a sensor of random resolution and number of looks would record."""
    blur = rng.uniform(0.3, 1.0) * np.array(
        [log_uniform(1, 3, rng) if rng.random() < 0.4 else 1, 1]
    )
    kind = rng.random()
    if kind < 0.3:
        field = speckle(power.shape, rng) * np.sqrt(power)
        return np.abs(ndimage.gaussian_filter(field, blur, truncate=2.5))
    looks = 1.0 if kind < 0.42 else log_uniform(1, most_looks, rng)
    power = power * rng.standard_gamma(looks, power.shape, np.float32) / np.float32(looks)
    return np.sqrt(
        power if rng.random() < 0.35 else ndimage.gaussian_filter(power, blur, truncate=2.5)
    )


def free_places(shape: Shape, lengths: list[float], rng: Rng) -> list[tuple[float, float, float]]:
    """A row, a column and the length of each object for which there is room. Some lie close."""
    placed: list[tuple[float, float, float]] = []
    for length in sorted(lengths, reverse=True):
        inset = np.minimum(0.35 * length, np.divide(shape, 2))
        for _ in range(6):
            row, column = rng.uniform(inset, shape - inset)
            if placed and rng.random() < 0.2:
                turn, reach = rng.uniform(0, 7), (length + placed[-1][2]) * rng.uniform(0.6, 0.9)
                row, column = (
                    placed[-1][0] + reach * np.sin(turn),
                    placed[-1][1] + reach * np.cos(turn),
                )
            if all(np.hypot(row - y, column - x) > 0.58 * (length + size) for y, x, size in placed):
                placed.append((row, column, length))
                break
    return placed


def heading(rng: Rng) -> float:
    """Often along an axis, since surveys are run along what they look at."""
    if rng.random() < 0.4:
        return float(np.pi / 2 * rng.choice([1, 1, 3, 3, 0, 2]) + rng.normal(0, 0.12))
    return rng.uniform(0, 2 * np.pi)
