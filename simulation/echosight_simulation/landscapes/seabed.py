"""Seabeds as side-scan and synthetic aperture sonars see them, with wrecks, mines and debris."""

from collections.abc import Callable

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.ground import Shape, along, log_uniform, rough_field, smooth_field
from echosight_simulation.landscapes import sunken
from echosight_simulation.landscapes.relief import ROUND, Part, Pose, Relief, Scattering
from echosight_simulation.landscapes.scene import Landscape, free_places, heading, speckled

Maker = Callable[[Rng], list[Part]]
LARGE: tuple[Maker, ...] = (*[sunken.wreck] * 7, sunken.aircraft, sunken.aircraft, sunken.body)
SMALL: tuple[Maker, ...] = (
    *[sunken.mine] * 4,
    *[sunken.debris] * 3,
    *[sunken.body, sunken.wreck] * 2,
    sunken.slab,
)


def wreck_site(shape: Shape, rng: Rng) -> Landscape:
    lengths = [log_uniform(45, 0.95 * min(shape), rng) for _ in range(rng.integers(1, 4))]
    return _survey(shape, LARGE, lengths, rng)


def debris_field(shape: Shape, rng: Rng) -> Landscape:
    lengths = [log_uniform(9, 64, rng) for _ in range(rng.integers(2, 9))]
    return _survey(shape, SMALL, lengths, rng)


def bare_seabed(shape: Shape, rng: Rng) -> Landscape:
    return _survey(shape, (), [], rng)


def _survey(shape: Shape, makers: tuple[Maker, ...], lengths: list[float], rng: Rng) -> Landscape:
    altitude = log_uniform(0.08, 0.8, rng) * shape[1]
    over_track = rng.random() < 0.3
    nadir = int(
        rng.uniform(-0.1, 0.7) * shape[1] if over_track else -altitude * log_uniform(1, 7, rng)
    )
    reach = np.abs(np.arange(shape[1]) - nadir + 0.5)
    gap = min(altitude * rng.uniform(0.2, 0.8), 0.2 * shape[1]) * (
        over_track and rng.random() < 0.65
    )
    slopes = np.clip(altitude / reach, 0.1, 1.5)
    relief = natural_seabed(shape, float(np.median(slopes)), rng, 1.0 if lengths else 1.5)
    for row, column, length in free_places(shape, lengths, rng):
        if abs(column - nadir) > gap + 0.15 * length:
            _sink(relief, makers[rng.integers(len(makers))], row, column, length, rng)
    scattering = Scattering(*rng.uniform([0, 0, 0.3, 0], [1, 0.8, 1, 0.7]) ** [1, 1, 1, 2])
    power, boxes = relief.seen(slopes, scattering, nadir)
    power = np.minimum(power, np.float32(log_uniform(15, 300, rng)))
    floor = np.float32(log_uniform(0.003, 0.3, rng))
    if over_track:
        power = _under_the_track(power, reach, gap, rng)
    boxes = boxes[[_is_lit(power, box) for box in boxes]]
    power = (power + floor) * _gain(shape, reach / reach.mean(), rng) ** 2
    return Landscape(_unsteady(speckled(power, rng), rng), boxes)


def _is_lit(power: FloatArray, box: FloatArray) -> bool:
    """An object may lie in the shadow of another, or of the seabed."""
    left, top, right, bottom = box.clip(0).astype(int)
    within = power[top:bottom, left:right]
    return within.size > 0 and bool((within > 0.5).mean() > 0.08)


def _sink(relief: Relief, make: Maker, row: float, column: float, length: float, rng: Rng) -> None:
    """Stand an object on the seabed, perhaps in the hollow that currents scour round it."""
    turn, spot = (
        heading(rng),
        np.clip([row, column], 0, np.subtract(relief.height.shape, 1)).astype(int),
    )
    albedo = log_uniform(0.8, 2.8, rng) if length > 35 else log_uniform(1.3, 3.8, rng)
    albedo = log_uniform(2.8, 8, rng) if make is sunken.slab else albedo
    albedo *= max(float(relief.albedo[spot[0], spot[1]]), 0.8)
    if rng.random() < 0.25:
        radius, drift = rng.uniform(0.2, 0.45), rng.normal(0, 0.15, 2)
        scour = Part(
            -0.3, 0, 0.3 + drift[0], drift[1], radius, radius, 0, rng.lognormal(0, 0.2), ROUND
        )
        relief.add([scour], Pose(row, column, turn, length), natural=True)
    if length > 60 and rng.random() < 0.35:
        _disturb(relief, row, column, length, rng)
    roll = rng.normal(0, 0.25) * (rng.random() < 0.5) * (make in (sunken.wreck, sunken.aircraft))
    relief.add(make(rng), Pose(row, column, turn, length, albedo, roll))
    if make is not sunken.slab:
        covered = relief.owner == relief.objects
        growth = rough_field(relief.shape, max(length / 14, 2), rng, 0.8)[covered]
        relief.albedo[covered] *= np.exp(rng.uniform(0.05, 0.5) * growth)
        relief.height[covered] += rng.uniform(0, 0.007) * length * growth


def _disturb(relief: Relief, row: float, column: float, length: float, rng: Rng) -> None:
    """Currents heap, dig and sort the sediment round a wreck."""
    shape = relief.shape
    down, across = (
        np.exp(
            -np.minimum(((np.arange(side, dtype=np.float32) - at) / float(0.6 * length)) ** 2, 20)
        )
        for side, at in zip(shape, (float(row), float(column)), strict=True)
    )
    near = np.outer(down, across)
    relief.height += (
        near * rough_field(shape, length / 5, rng, 0.35) * (length * rng.uniform(0, 0.015))
    )
    relief.albedo *= np.exp(near * rough_field(shape, length / 4, rng, 0.7) * rng.uniform(0, 0.5))


def natural_seabed(shape: Shape, slope: float, rng: Rng, variety: float = 1.0) -> Relief:
    """Any mixture of the bed forms below. `slope` is the tangent of the usual grazing angle."""
    relief = Relief.level(shape)
    relief.albedo *= np.exp(
        rough_field(shape, log_uniform(4, 90, rng), rng, 0.8) * rng.uniform(0, 0.25)
    )
    for form, chance in BED_FORMS:
        if rng.random() < chance * variety:
            form(relief, slope, rng)
    return relief


def _patches(shape: Shape, rng: Rng) -> FloatArray:
    """Where a bed form is present, from 0 to 1."""
    field = rough_field(shape, log_uniform(25, 140, rng), rng, rng.uniform(0.3, 0.6))
    return np.clip((field - rng.uniform(-1, 1.2)) * log_uniform(1, 12, rng), 0, 1)


def _sediments(relief: Relief, slope: float, rng: Rng) -> None:
    shape = relief.shape
    grain = smooth_field(shape, int(rng.integers(2, 6)), rng) * rng.uniform(0, 0.4)
    relief.albedo *= np.exp(_patches(shape, rng) * (rng.uniform(-1, 0.9) + grain))


def _ripples(relief: Relief, slope: float, rng: Rng) -> None:
    shape, wavelength = relief.shape, log_uniform(3.5, 60, rng)
    wander = smooth_field(shape, int(wavelength * rng.uniform(1, 4)), rng) * rng.uniform(0.5, 3)
    crests = np.sin(along(shape, rng.normal(0, 0.9)) * (2 * np.pi / wavelength) + wander)
    crests = 1 - np.abs(crests) * 1.5 if rng.random() < 0.3 else crests
    steepness = (
        slope * log_uniform(0.3, 2.5, rng) * (_patches(shape, rng) if rng.random() < 0.6 else 1)
    )
    relief.height += crests * steepness * wavelength / (2 * np.pi)


def _hummocks(relief: Relief, slope: float, rng: Rng) -> None:
    scale = log_uniform(3, 70, rng)
    swell = rough_field(relief.shape, scale, rng, rng.uniform(0.15, 0.45))
    relief.height += swell * (scale * slope * log_uniform(0.08, 0.6, rng))


def _outcrop(relief: Relief, slope: float, rng: Rng) -> None:
    shape, scale = relief.shape, log_uniform(6, 45, rng)
    where, rock = _patches(shape, rng), rough_field(shape, scale, rng, rng.uniform(0.3, 0.6))
    rock = np.abs(rock) if rng.random() < 0.6 else np.round(1.5 * rock) / 3 + rock / 3 + 0.6
    relief.height += where * rock * (scale * slope * log_uniform(0.25, 1.5, rng))
    relief.albedo *= 1 + where * rng.uniform(-0.2, 0.8)


def _stones(relief: Relief, slope: float, rng: Rng) -> None:
    """The larger they are the more of them there are, since a lone boulder is worth a look."""
    shape, radius = relief.shape, log_uniform(0.8, 5, rng)
    count = int(log_uniform(max(4, 7 * radius**2), 900, rng) * shape[0] * shape[1] / 1e5)
    rows, columns = (rng.random((count, 2)) * shape).T
    if rng.random() < 0.5:
        kept = _patches(shape, rng)[rows.astype(int), columns.astype(int)] > 0.4
        rows, columns = (rows[kept], columns[kept]) if kept.mean() > 0.25 else (rows, columns)
    parts, radii = (
        np.zeros((len(rows), len(Part._fields))),
        radius * rng.lognormal(-0.2, 0.35, len(rows)),
    )
    parts[:, :2] = np.c_[columns, rows]
    parts[:, 2:4] = parts[:, :2] + rng.normal(0, 0.6, (len(rows), 2)) * radii[:, None]
    parts[:, 4], parts[:, 5] = radii, radii * rng.uniform(0.5, 1, len(rows))
    parts[:, 6] = radii * rng.uniform(0.3, 1, len(rows)) * min(1.0, 3 * slope)
    parts[:, 7] = rng.uniform(1, 1.5)
    relief.add(parts, Pose(0, 0, 0, 1), natural=True)


def _pits(relief: Relief, slope: float, rng: Rng) -> None:
    scale = int(log_uniform(3, 16, rng))
    depth = np.maximum(smooth_field(relief.shape, scale, rng) - rng.uniform(1, 2), 0)
    relief.height -= depth * (scale * slope * rng.uniform(0.4, 2))


def _scars(relief: Relief, slope: float, rng: Rng) -> None:
    """The furrows that trawls and anchors leave."""
    shape, bearing = relief.shape, rng.uniform(0, np.pi)
    bend = smooth_field(shape, 150, rng) * rng.uniform(0, 12)
    for _ in range(rng.integers(1, 5)):
        width = log_uniform(1, 6, rng)
        offset = along(shape, bearing + rng.normal(0, 0.3)) + bend + rng.normal(0, shape[0] / 4)
        relief.height -= np.maximum(1 - np.abs(offset) / width, 0) * (
            width * slope * rng.uniform(0.4, 2)
        )


def _ledge(relief: Relief, slope: float, rng: Rng) -> None:
    """A scarp, a bank or a lone sand wave, which winds across the whole scene."""
    shape, width = relief.shape, log_uniform(2, 25, rng)
    bends = rough_field(shape, log_uniform(50, 160, rng), rng, 0.3) * rng.uniform(5, 45)
    offset = (along(shape, rng.normal(0, 0.8)) + bends + rng.normal(0, shape[1] / 5)) / width
    profile = np.tanh(offset) if rng.random() < 0.6 else np.maximum(1 - np.abs(offset), 0)
    relief.height += profile * float(rng.choice([-1, 1]) * width * slope * log_uniform(0.7, 3, rng))


def _shells(relief: Relief, slope: float, rng: Rng) -> None:
    """Specks of a pixel or two: shells, gravel, gas or fish."""
    shape = relief.shape
    specks = smooth_field(shape, (int(rng.integers(2, 4)), 2), rng) - rng.uniform(1.2, 3)
    relief.albedo *= 1 + np.clip(specks * 4, 0, 1) * rng.uniform(0.5, 2.5)


BED_FORMS = (
    (_sediments, 0.35),
    (_ripples, 0.28),
    (_hummocks, 0.35),
    (_outcrop, 0.17),
    (_stones, 0.27),
    (_pits, 0.08),
    (_scars, 0.1),
    (_ledge, 0.1),
    (_shells, 0.2),
)


def _under_the_track(power: FloatArray, reach: FloatArray, gap: float, rng: Rng) -> FloatArray:
    """The water column and first bottom return; or, in ground range, the seam that they leave."""
    rows = len(power)
    wander = smooth_field((rows, 1), int(log_uniform(15, 150, rng)), rng) * rng.uniform(0, 0.2)
    wander += smooth_field((rows, 1), 2, rng) * rng.uniform(0, 0.02)
    beyond = reach.astype(np.float32) - np.float32(gap) * (1 + wander)
    if not gap:
        seam = np.exp(-np.minimum((beyond / log_uniform(3, 35, rng)) ** 2, 20))
        streaks = smooth_field((rows, power.shape[1]), (2, 20), rng) * rng.uniform(0.1, 0.9)
        return power * (1 - seam) + seam * np.exp(streaks + rng.normal(0, 0.9))
    first_return = np.exp(-np.abs(beyond).clip(0, 60) / log_uniform(2, 30, rng)) * log_uniform(
        0.2, 8, rng
    )
    bed = np.clip(beyond / log_uniform(1, 12, rng), 0, 1)
    water = np.exp(rough_field((rows, power.shape[1]), 20, rng) * rng.uniform(0, 1)) * log_uniform(
        0.001, 0.1, rng
    )
    for line in (0, rng.uniform(0, gap)):  # the transmission itself, and the echo of the surface
        water += (np.abs(reach - line) < rng.uniform(0.6, 3)) * np.float32(
            rng.exponential(1.5) * (rng.random() < 0.5)
        )
    return power * bed * (1 + first_return) + (1 - bed) * water


def _gain(shape: Shape, reach: FloatArray, rng: Rng) -> FloatArray:
    """What falloff, the beam's lobes, the vehicle's roll and the operator leave uncorrected."""
    across = np.maximum(reach, 0.15) ** -(rng.uniform(-0.2, 1.3) * (rng.random() < 0.6))
    bands = smooth_field(shape, (400, int(log_uniform(6, 90, rng))), rng) * rng.uniform(0, 0.3)
    pings = smooth_field((shape[0], 1), int(log_uniform(1, 20, rng)), rng) * rng.exponential(0.06)
    gain = np.exp(bands + pings) * across.astype(np.float32)
    if rng.random() < 0.2:
        lines = gain if rng.random() < 0.65 else gain.T
        start = rng.integers(len(lines))
        lines[start : start + int(log_uniform(8, 600, rng))] *= rng.lognormal(0, 0.7)
    return gain


def _unsteady(amplitude: FloatArray, rng: Rng) -> FloatArray:
    """Pings that were lost, or drowned by another sounder."""
    if rng.random() < 0.12:
        for row in rng.integers(len(amplitude), size=rng.integers(1, 8)):
            start = rng.integers(amplitude.shape[1]) * (rng.random() < 0.4)
            amplitude[row : row + rng.integers(1, 4), start:] *= rng.choice([0, 0.3, 2.5])
    return amplitude
