"""A side-looking coherent sensor. Images are (range, azimuth), with shadows pointing up."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_simulation.ground import speckle
from echosight_simulation.target import Target

RAYS_PER_PX = 2  # in elevation, where a low grazing angle stretches one pixel over many


@dataclass(frozen=True)
class Sensor:
    pixel_m: float = 0.2
    depression_deg: float = 16.0
    band: tuple[float, float] = (0.8, 0.8)
    """The share of the range and azimuth spectrum that holds signal."""
    taper: float = 0.85
    """0 is a flat aperture with high side lobes; 1 falls to nothing at the edges."""
    noise: float = 0.25
    """The amplitude left in a shadow, where clutter is 1."""
    penumbra_px: float = 0.8
    """How soft a shadow's edge is, since the shadow moves during a pass."""


@dataclass(frozen=True)
class Placement:
    target: Target
    row: float
    column: float
    heading_rad: float
    gain: float = 1.0


def render(ground: FloatArray, objects: list[Placement], sensor: Sensor, rng: Rng) -> ComplexArray:
    """Return the focused complex image of objects standing on the ground."""
    return through_aperture(reflectivity(ground, objects, sensor, rng), sensor)


def reflectivity(
    ground: FloatArray, objects: list[Placement], sensor: Sensor, rng: Rng
) -> ComplexArray:
    """Return the scene as an infinitely sharp sensor would see it."""
    lit = np.ones(ground.shape, np.float32)
    echoes, haze = np.zeros(ground.shape, np.complex64), np.zeros(ground.shape, np.float32)
    for placed in objects:
        target = placed.target
        rough = speckle((1, len(target.skin)), rng)[0] * (target.spacing_m / sensor.pixel_m)
        flicker = np.exp(rng.normal(0, 0.35, len(target.glints)))
        flicker = flicker * np.exp(2j * np.pi * rng.random(len(flicker)))
        _illuminate(
            echoes,
            haze,
            lit,
            target.skin,
            target.glints,
            (placed.gain * np.r_[rough, flicker]).astype(np.complex64),
            (float(placed.row), float(placed.column), float(placed.heading_rad)),
            (float(sensor.pixel_m), float(np.radians(sensor.depression_deg))),
            (float(target.reverberation), float(target.ringing_m / sensor.pixel_m)),
        )
    lit = ndimage.gaussian_filter(lit, sensor.penumbra_px, truncate=2.5)
    level = np.sqrt(ground**2 * lit + haze + np.float32(sensor.noise**2))
    return echoes + level * speckle(ground.shape, rng)


def through_aperture(scene: ComplexArray, sensor: Sensor) -> ComplexArray:
    """Limit the scene to the sensor's bandwidth, keeping the power of its clutter."""
    down, across = (
        aperture_weights(side, band, sensor.taper)
        for side, band in zip(scene.shape, sensor.band, strict=True)
    )
    return fft.ifft2(fft.fft2(scene) * np.outer(down, across), overwrite_x=True)


def aperture_weights(bins: int, band: float, taper: float) -> FloatArray:
    """A raised cosine over `band` of the spectrum, in FFT order."""
    position = fft.fftfreq(bins) / band
    weights = (1 - taper * np.sin(np.pi * position) ** 2) * (np.abs(position) <= 0.5)
    return (weights * np.sqrt(bins / (weights @ weights))).astype(np.float32)


@kernel
def _illuminate(
    echoes: ComplexArray,
    haze: FloatArray,
    lit: FloatArray,
    skin: FloatArray,
    glints: FloatArray,
    chance: ComplexArray,
    pose: tuple[float, float, float],
    geometry: tuple[float, float],
    ringing: tuple[float, float],
) -> None:
    """Add the echoes of whatever the sensor can see of one object, and darken its shadow."""
    (row, column, heading), (pixel_m, depression) = pose, geometry
    (reverberation, ringing_px), fading = ringing, np.exp(-1 / ringing[1])
    cos, sin = np.cos(depression), np.sin(depression)
    turn_cos, turn_sin = np.cos(heading), np.sin(heading)
    count = len(skin) + len(glints)
    across, slant, rise = np.empty(count), np.empty(count), np.empty(count)
    for index in range(count):
        point = skin[index] if index < len(skin) else glints[index - len(skin)]
        away = (point[0] * turn_sin + point[1] * turn_cos) / pixel_m
        across[index] = column + (point[0] * turn_cos - point[1] * turn_sin) / pixel_m
        slant[index] = away * cos - point[2] / pixel_m * sin
        rise[index] = (away * sin + point[2] / pixel_m * cos) * RAYS_PER_PX

    left, lowest = int(np.floor(across.min())), rise.min() - 1
    nearest = np.full((int(across.max() - left) + 2, int(rise.max() - lowest) + 3), 1e9)
    for index in range(len(skin)):
        line, ray = int(across[index] - left + 0.5), int(rise[index] - lowest)
        for near in (ray, ray + 1):
            nearest[line, near] = min(nearest[line, near], slant[index])

    for line in range(max(0, -left), min(len(nearest), lit.shape[1] - left)):
        for ray in range(nearest.shape[1]):
            if nearest[line, ray] < 1e9:
                start = (ray + lowest - 0.5) / RAYS_PER_PX * cos / sin
                stop = start + cos / sin / RAYS_PER_PX
                start = max(start, nearest[line, ray])
                for y in range(max(0, round(row - stop)), min(len(lit), round(row - start))):
                    lit[y, left + line] = 0

    depth = 1.5 + 1 / (RAYS_PER_PX * sin / cos)
    for index in range(count):
        hidden = slant[index] - nearest[int(across[index] - left + 0.5), int(rise[index] - lowest)]
        if index < len(skin):
            point = skin[index]
            toward = -(point[3] * turn_sin + point[4] * turn_cos)
            facing = max(toward * cos + point[5] * sin, 0.0)
            bounce = point[7] * max(toward, 0.0) * (1 + 5 * toward**128)
            strength = point[6] * (0.35 + facing) * (1 + bounce) * (hidden < depth)
        else:
            point = glints[index - len(skin)]
            off = (point[3] + heading + 1.5 * np.pi) % (2 * np.pi) - np.pi
            strength = point[5] * np.exp(-0.5 * (off / point[4]) ** 2) * (hidden < depth + 4)
            slant[index] += point[6] / pixel_m
        y, x = round(row - slant[index]), round(across[index])
        if 0 <= y < echoes.shape[0] and 0 <= x < echoes.shape[1]:
            echoes[y, x] += strength * chance[index]
            late = reverberation * (1 - fading) * abs(strength * chance[index]) ** 2
            for behind in range(min(y + 1, int(5 * ringing_px)) if late else 0):
                haze[y - behind, x] += late
                late *= fading
