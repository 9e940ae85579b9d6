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

WIDE_BEAM_SHARES = {"outline": 0.6, "seabed": 0.6, "isolated": 0.8, "terrain": 0.25}
STOCK = 64  # objects of each kind, kept because they take longer to build than to image


def random_scene(kind: str, shape: Shape, rng: Rng) -> ComplexArray:
    """A scene of one of the kinds in `SCENES`, through a random aperture."""
    scene = SCENES[kind](shape, rng).astype(np.complex64)
    bands = [
        rng.uniform(0.55, 1) if rng.random() < usual else np.exp(rng.uniform(np.log(least), -0.6))
        for usual, least in ((0.65, 0.13), (0.6, 0.22))
    ]
    sensor = Sensor(band=(bands[0], bands[1]), taper=rng.uniform(0, 1))
    if rng.random() < WIDE_BEAM_SHARES.get(kind, 0):
        scene = _through_wide_beam(scene, sensor, rng)
    else:
        scene = through_aperture(scene, sensor)
    return scene + speckle(shape, rng) * float(np.exp(rng.uniform(-5, -1.4)))


def _through_wide_beam(scene: ComplexArray, sensor: Sensor, rng: Rng) -> ComplexArray:
    """As a sonar with tens of degrees of aperture sees it, which fills a sector of the spectrum.

    Over such angles the parts of a scene flare and fade, and an echo that comes late or from
    above the focal plane stays a little blurred in even a perfect image.
    """
    half_angle = rng.uniform(0.15, 0.45)
    centre = sensor.band[1] / 2 / np.sin(half_angle)
    down = (fft.fftfreq(len(scene))[:, None] + centre * np.cos(half_angle / 2)).astype(np.float32)
    across = fft.fftfreq(scene.shape[1]).astype(np.float32)
    wavenumber, aspect = np.hypot(down, across), np.arctan2(across, down) / half_angle
    offset = (wavenumber - np.float32(centre)) / np.float32(min(sensor.band[0], 1.2 * centre))
    weights = np.exp(-np.minimum((2 * offset) ** 2 * np.float32(1.2), 40)) * (np.abs(aspect) < 1)
    weights *= 1 - np.float32(sensor.taper) * np.sin(np.pi / 2 * aspect) ** 2
    parts = np.digitize(smooth_field(scene.shape, int(rng.integers(2, 9)), rng), [-0.5, 0.5])
    unsteady, late_px = rng.uniform(0, 1), rng.exponential(2.5)
    spectrum = np.zeros_like(scene)
    for part in range(3):
        lobes = np.cos(float(rng.uniform(1, 5)) * aspect + float(rng.uniform(0, 7)))
        delay = (wavenumber - down) * float(2 * np.pi * late_px * rng.normal())
        response = np.exp(float(unsteady) * lobes) * (np.cos(delay) + 1j * np.sin(delay))
        spectrum += fft.fft2(scene * (parts == part)) * response
    return fft.ifft2(spectrum * (weights / np.sqrt(np.mean(weights**2))).astype(np.float32))


@lru_cache(maxsize=4 * STOCK)
def stock(make: Callable[[Rng], Target], number: int) -> Target:
    return make(np.random.default_rng(number))


def _standing(make: Callable[[Rng], Target], level: FloatArray, rng: Rng) -> ComplexArray:
    target = stock(make, int(rng.integers(STOCK)))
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


def _streaks(shape: Shape, rng: Rng) -> ComplexArray:
    """Faint, drawn-out texture, as of waves or crops. Along azimuth, it mimics blur."""
    down, across = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
    bearing, (long_px, short_px) = rng.normal(0, 0.6), np.sort(rng.lognormal(0.9, 0.9, 2))[::-1]
    along = across * np.cos(bearing) + down * np.sin(bearing)
    aside = down * np.cos(bearing) - across * np.sin(bearing)
    response = 1 / (1 + (4 * long_px * along) ** 2 + (2 * short_px * aside) ** 2)
    texture = fft.irfft2(fft.rfft2(rng.standard_normal(shape)) * response, shape)
    return speckle(shape, rng) * np.exp(texture / texture.std() * rng.uniform(0.03, 0.55) ** 1.3)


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


def _isolated(shape: Shape, rng: Rng) -> ComplexArray:
    """One object against next to nothing, as in a tank, in mid-water or on smooth mud."""
    scene = np.zeros(shape, np.complex64)
    half = rng.uniform(0.06, 0.33, 2) * shape
    centre, angle = rng.normal(0.5, 0.05, 2) * shape, rng.uniform(0, np.pi) * (rng.random() < 0.8)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    count = int(np.exp(rng.uniform(2, 6.5)))
    inside = rng.uniform(-1, 1, (count, 2))
    strength = rng.lognormal(0, rng.uniform(0.2, 0.9), count) * _turns(count, rng) / np.sqrt(count)
    scene += _deposit(shape, centre + (inside * half) @ turn, strength)
    wavenumber, along = rng.uniform(1, 6), np.linspace(-1, 1, 120)
    for side in range(4):
        edge = np.c_[along, (1 - rng.uniform(0, 0.3) * along**2) * (-1) ** side]
        path = centre + (np.roll(edge, side // 2, axis=1) * half) @ turn
        echo = np.exp(1j * (wavenumber * path[:, 0] + np.cumsum(rng.normal(0, 0.15, 120))))
        scene += _deposit(shape, path, echo * rng.lognormal(-3.5, 1))
    return scene * 40 * rng.lognormal(2.2, 0.7) + speckle(shape, rng)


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
    "streaks": _streaks,
    "points": _points,
    "outline": _outline,
    "isolated": _isolated,
    "vehicle": lambda shape, rng: _standing(random_vehicle, ground.field(shape, rng), rng),
    "ship": lambda shape, rng: _standing(random_ship, ground.field(shape, rng), rng),
    "seabed": lambda shape, rng: _standing(random_seabed_object, ground.seabed(shape, rng), rng),
}
