"""Focused complex scenes of every kind that an autofocus should expect to meet."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_simulation import ground
from echosight_simulation.ground import Shape, smooth_field, speckle
from echosight_simulation.imaging import Placement, Sensor, reflectivity, through_aperture
from echosight_simulation.seabed_objects import random_seabed_object
from echosight_simulation.target import Target
from echosight_simulation.vehicles import random_ship, random_vehicle

STOCK = 64  # objects of each kind, kept because they take longer to build than to image


def random_scene(kind: str, shape: Shape, rng: Rng) -> ComplexArray:
    """A scene of one of the kinds in `SCENES`, through a random aperture."""
    scene = SCENES[kind](shape, rng).astype(np.complex64)
    band = rng.uniform(0.55, 1) if rng.random() < 0.7 else rng.uniform(0.22, 0.55)
    sensor = Sensor(band=(rng.uniform(0.4, 1), band), taper=rng.uniform(0, 1))
    if kind in ("outline", "seabed") and rng.random() < 0.6:
        scene = fft.ifft2(fft.fft2(scene) * _wedge(shape, sensor, rng))
    else:
        scene = through_aperture(scene, sensor)
    return scene + speckle(shape, rng) * float(np.exp(rng.uniform(-4.5, -1.2)))


def _wedge(shape: Shape, sensor: Sensor, rng: Rng) -> FloatArray:
    """The spectrum of a wide-band, wide-beam sonar: higher frequencies span more azimuth."""
    down, across = fft.fftfreq(shape[0])[:, None] / sensor.band[0], fft.fftfreq(shape[1])
    position = across / sensor.band[1] / (1 + rng.uniform(0.3, 1.1) * down.clip(-0.5, 0.5))
    weights = (np.abs(down) <= 0.5) * (np.abs(position) <= 0.5)
    weights = weights * (1 - sensor.taper * np.sin(np.pi * position) ** 2)
    weights *= 1 - rng.random() * np.sin(np.pi * down) ** 2
    return (weights / np.sqrt(np.mean(weights**2))).astype(np.float32)


@lru_cache(maxsize=3 * STOCK)
def _stock(make: Callable[[Rng], Target], number: int) -> Target:
    return make(np.random.default_rng(number))


def _standing(make: Callable[[Rng], Target], level: FloatArray, rng: Rng) -> ComplexArray:
    target = _stock(make, int(rng.integers(STOCK)))
    sensor = Sensor(
        pixel_m=max(target.length_m / rng.uniform(10, 50), target.spacing_m),
        depression_deg=rng.uniform(12, 50),
        noise=rng.uniform(0.05, 0.45),
    )
    row, column = rng.normal(0.5, 0.12, 2) * level.shape
    placed = Placement(target, row, column, rng.uniform(0, 7), rng.lognormal(-0.5, 0.9))
    return reflectivity(level, [placed], sensor, rng)


def _bare(shape: Shape, rng: Rng) -> ComplexArray:
    return speckle(shape, rng) * (ground.field(shape, rng) if rng.random() < 0.5 else 1)


def _terrain(shape: Shape, rng: Rng) -> ComplexArray:
    """Fields, ripples and pools of shadow, with no bright point to lock on to."""
    pools = smooth_field(shape, int(rng.integers(3, 16)), rng) > rng.uniform(0, 2)
    level = np.where(pools, rng.lognormal(-0.8, 0.8), ground.seabed(shape, rng))
    return speckle(shape, rng) * level


def _points(shape: Shape, rng: Rng) -> ComplexArray:
    scene = speckle(shape, rng) * ground.field(shape, rng)
    count = int(np.exp(rng.uniform(0, 5.5)))
    strength = rng.lognormal(rng.uniform(0.5, 2.5), rng.uniform(0.3, 1), count)
    return scene + _deposit(shape, rng.random((count, 2)) * shape, strength * _turns(count, rng))


def _outline(shape: Shape, rng: Rng) -> ComplexArray:
    """Smooth edges and arcs, whose echoes stay in phase along them: sharp, but not point-like."""
    scene = speckle(shape, rng)
    wavenumber, brightness = rng.uniform(2, 9), rng.lognormal(2.0, 0.9)
    for _ in range(rng.integers(2, 14)):
        count = int(rng.uniform(6, 50) * 3)
        heading = rng.normal(0, 0.7) + rng.normal(0, 0.03) * (rng.random() < 0.6) * np.arange(count)
        path = np.cumsum(np.c_[np.sin(heading), np.cos(heading)], axis=0) / 3
        path += rng.normal(0.5, 0.17, 2) * shape - path.mean(axis=0)
        roughness = np.cumsum(rng.normal(0, rng.exponential(0.25), count))
        echo = np.exp(1j * (wavenumber * path[:, 0] + roughness))
        scene += _deposit(shape, path, brightness * rng.lognormal(-1, 0.6) * echo)
    body = smooth_field(shape, 10, rng) > rng.uniform(0.3, 2.5)
    return scene + body * speckle(shape, rng) * brightness * rng.uniform(0, 0.4)


def _turns(count: int, rng: Rng) -> ComplexArray:
    return np.exp(2j * np.pi * rng.random(count))


def _deposit(shape: Shape, positions: FloatArray, echoes: ComplexArray) -> ComplexArray:
    """Share each echo between its two nearest azimuth pixels."""
    scene = np.zeros(shape, np.complex64)
    inside = ((positions >= 0) & (positions < np.subtract(shape, 1))).all(axis=1)
    rows, columns = positions[inside].astype(int).T
    share = positions[inside, 1] - columns
    np.add.at(scene, (rows, columns), echoes[inside] * (1 - share))
    np.add.at(scene, (rows, columns + 1), echoes[inside] * share)
    return scene


SCENES: dict[str, Callable[[Shape, Rng], ComplexArray]] = {
    "bare": _bare,
    "terrain": _terrain,
    "points": _points,
    "outline": _outline,
    "vehicle": lambda shape, rng: _standing(random_vehicle, ground.field(shape, rng), rng),
    "ship": lambda shape, rng: _standing(random_ship, ground.field(shape, rng), rng),
    "seabed": lambda shape, rng: _standing(random_seabed_object, ground.seabed(shape, rng), rng),
}
