"""Random land vehicles and ships, as a radar sees them."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.ground import log_uniform
from echosight_simulation.solids import block, cylinder, dome, turned
from echosight_simulation.target import Target, coat, mirrored, scatter_glints

SPACING_M = 0.15


def random_vehicle(rng: Rng, kind: str | None = None) -> Target:
    """A tracked or wheeled `carrier`, a `lorry` or an `earth mover`."""
    kind = kind or ("carrier", "carrier", "carrier", "lorry", "earth mover")[rng.integers(5)]
    body = {"carrier": _carrier, "lorry": _lorry, "earth mover": _earth_mover}[kind]
    parts, length, width, deck, turret_m = body(rng)
    for _ in range(rng.integers(5)):
        base = [rng.uniform(-0.45, 0.45) * length, rng.uniform(-0.4, 0.4) * width, deck - 0.2]
        parts.append(block(base, rng.uniform([0.3, 0.3, 0.3], [1.3, 0.9, 0.7]), SPACING_M))
    skin = coat(parts, rng, rng.lognormal(0.7, 0.4), rng.lognormal(0.4, 0.6), foot_m=0.5)
    skin[:, 6] *= 1 - rng.uniform(0, 0.9) * skin[:, 5] ** 2  # a smooth roof sends little back
    low, high = rng.lognormal(0.6, 0.6), rng.lognormal(0.1, 0.6)
    odds = np.select([skin[:, 2] < 0.6, skin[:, 2] > deck + 0.05], [low, high], 1.0)
    brightness = rng.lognormal(2.15, 0.3)
    glints = np.r_[
        scatter_glints(skin, rng, int(rng.lognormal(5.0, 0.45)), brightness, odds),
        _running_gear(rng, length, width, brightness),
        _corners(rng, length, width, brightness),
    ]
    haze = log_uniform(0.08, 0.9, rng), log_uniform(0.25, 0.9, rng)
    return Target(skin, glints.astype(np.float32), SPACING_M, *haze, turret_m)


def random_car(rng: Rng) -> Target:
    """Smooth panels send little back, so a car shows mostly by its corners and cavities."""
    length, width, waist = rng.uniform([3.8, 1.6, 0.8], [5.4, 2.0, 1.1])
    cabin = [length * rng.uniform(0.45, 0.75), 0.95 * width, rng.uniform(0.45, 0.8)]
    parts = [
        block([0, 0, 0], [length, width, waist], SPACING_M),
        block([-0.1 * length, 0, waist], cabin, SPACING_M, (0.3, 0.15)),
    ]
    skin = coat(parts, rng, rng.lognormal(0, 0.5), rng.lognormal(0, 0.8), foot_m=0.4)
    brightness = rng.lognormal(1.8, 0.4)
    glints = np.r_[
        scatter_glints(skin, rng, int(rng.integers(12, 90)), brightness),
        _corners(rng, length, width, brightness),
    ]
    return Target(skin, glints.astype(np.float32), SPACING_M, rng.uniform(0.1, 0.8), 0.4)


def random_ship(rng: Rng) -> Target:
    length = rng.uniform(70, 300)
    beam, freeboard, spacing = length / rng.uniform(5, 8), rng.uniform(4, 12), length / 70
    parts = [block([0, 0, 0], [length, beam, freeboard], spacing)]
    parts[0][:, 1] *= np.clip((0.52 - parts[0][:, 0] / length) * rng.uniform(4, 9), 0, 1)
    bridge = [rng.uniform(8, 25), 0.9 * beam, rng.uniform(8, 25)]
    parts.append(block([rng.uniform(-0.42, 0.2) * length, 0, freeboard], bridge, spacing))
    hatches, cargo = rng.integers(0, 9), rng.uniform([3, 3, 1], [14, beam, 12])
    for along in np.linspace(-0.28, 0.36, hatches) * length:
        parts.append(block([along, 0, freeboard], cargo, spacing))
    skin = coat(parts, rng, rng.lognormal(2.2, 0.5), rng.lognormal(0.3, 0.6), foot_m=freeboard / 2)
    glints = scatter_glints(skin, rng, int(rng.integers(10, 60)), rng.lognormal(3, 0.5))
    return Target(skin, glints.astype(np.float32), spacing)


class Body(NamedTuple):
    solids: list[FloatArray]
    length_m: float
    width_m: float
    deck_m: float
    turret_m: tuple[float, float] | None = None


def _carrier(rng: Rng) -> Body:
    length, width, deck = rng.uniform([5, 2.2, 1.25], [7.9, 3.7, 2.1])
    tracked = rng.random() < 0.6
    belly = rng.uniform(0.6, 1.0)
    if tracked:
        parts = [block([0, 0, 0], [0.85 * length, width, belly], SPACING_M, (-0.15, 0))]
        taper = (rng.uniform(0, 0.3), rng.uniform(0, 0.2))
    else:
        parts = _wheels(rng, length, width, belly)
        parts.append(block([0, 0, 0.4], [0.8 * length, 0.7 * width, belly], SPACING_M, (-0.2, 0)))
        taper = (rng.uniform(0.05, 0.45), rng.uniform(0.05, 0.45))
    hull = block([0, 0, belly], [length, width, deck - belly], SPACING_M, taper)
    hull[:, 0] -= rng.uniform(0, 0.5) * taper[0] * length * (hull[:, 2] - belly) / (deck - belly)
    parts.append(hull)
    if rng.random() < 0.12:
        return Body(parts, length, width, deck)
    radius = width * (rng.uniform(0.22, 0.48) if tracked else rng.uniform(0.18, 0.32))
    forward = rng.uniform(-0.25, 0.2) * length
    parts += _turret(rng, [forward, 0, deck], radius)
    return Body(parts, length, width, deck, (forward, deck + 0.01))


def _turret(rng: Rng, base: list[float], radius: float) -> list[FloatArray]:
    height, origin = rng.uniform(0.35, 0.6) + rng.uniform(0, 0.45) * radius, [0, 0, 0]
    if rng.random() < 0.5:
        parts = [dome(origin, radius, height, SPACING_M)]
    else:
        size, slope = [radius * rng.uniform(1.7, 2.7), 2 * radius, height], rng.uniform(0, 0.35)
        parts = [block(origin, size, SPACING_M, (slope, slope))]
    if rng.random() < 0.8:
        reach = radius * rng.uniform(1.2, 3.8)
        parts.append(cylinder([0.8 * radius, 0, height / 2], 0.07 * radius, reach, SPACING_M, 0))
    if rng.random() < 0.4:
        mast = rng.uniform([0.2, 0.2, 0.2], [0.8, 1.2, 1.1])
        parts.append(block([rng.uniform(-0.8, 0.3) * radius, 0, height], mast, SPACING_M))
    bearing = rng.normal(0, 0.6) * (rng.random() < 0.1)
    return [turned(part, bearing) + np.r_[base, 0, 0, 0] for part in parts]


def _lorry(rng: Rng) -> Body:
    length, width, floor = rng.uniform([4.5, 1.9, 0.7], [8.5, 2.7, 1.3])
    bonnet, cab = rng.uniform(0.3, 1.6), rng.uniform(1.2, 1.9)
    bed, front = length - bonnet - cab - 0.2, length / 2
    load = rng.uniform(0.3, 0.9) if rng.random() < 0.5 else rng.uniform(1.2, 2.1)
    return Body(
        [
            *_wheels(rng, length, width, floor),
            block([front - bonnet / 2, 0, floor - 0.3], [bonnet, 0.8 * width, 0.9], SPACING_M),
            block(
                [front - bonnet - cab / 2, 0, floor - 0.2],
                [cab, 0.9 * width, rng.uniform(1.1, 1.8)],
                SPACING_M,
                (0.15, 0.1),
            ),
            block([bed / 2 - front, 0, floor], [bed, width, load], SPACING_M),
        ],
        length,
        width,
        floor + 0.4,
    )


def _earth_mover(rng: Rng) -> Body:
    length, width, track = rng.uniform([3.2, 2.0, 0.7], [6, 3.2, 1.2])
    engine = rng.uniform([0.5 * length, 0.4 * width, 0.6], [0.9 * length, 0.8 * width, 1.3])
    parts = [
        block([0, 0, 0], [length, width, track], SPACING_M),
        block([0.05 * length, 0, track], engine, SPACING_M),
    ]
    if rng.random() < 0.7:
        cab = rng.uniform([0.8, 0.9, 1], [1.8, 1.8, 2.1])
        parts.append(block([rng.uniform(-0.35, 0) * length, 0, track], cab, SPACING_M))
    if rng.random() < 0.7:
        blade = [0.3, width * rng.uniform(1, 1.4), rng.uniform(0.8, 1.4)]
        parts.append(block([length / 2 + rng.uniform(0.3, 0.9), 0, 0], blade, SPACING_M))
    return Body(parts, length, width, track + 0.3)


def _wheels(rng: Rng, length: float, width: float, height: float) -> list[FloatArray]:
    radius = min(0.6, height * rng.uniform(0.5, 0.65))
    return [
        cylinder([along, across, radius], radius, 0.35, SPACING_M, axis=1)
        for along in np.linspace(-0.32, 0.32, rng.integers(2, 5)) * length
        for across in (-width / 2, width / 2 - 0.35)
    ]


def _running_gear(rng: Rng, length: float, width: float, brightness: float) -> FloatArray:
    """Evenly spaced glints down both sides, as hubs and suspension give."""
    count = int(rng.integers(2, 9))
    rows = []
    for _ in range(rng.integers(1, 4)):
        along = (np.linspace(-0.38, 0.38, count) + rng.normal(0, 0.02)) * length
        across, up = width / 2 - rng.uniform(0, 0.3), rng.uniform(0, 0.6)
        lobe = [np.pi / 2 + rng.normal(0, 0.6), rng.uniform(0.25, 1.1)]
        strength = brightness * rng.lognormal(-0.2, 0.6) * rng.lognormal(0, 0.3, count)
        delay = np.full(count, rng.exponential(0.25))
        rows.append(np.c_[along, np.tile([across, up, *lobe], (count, 1)), strength, delay])
    side = np.concatenate(rows)
    return np.r_[side, mirrored(side)]


def _corners(rng: Rng, length: float, width: float, brightness: float) -> FloatArray:
    """The track ends and mudguards that shine fore and aft."""
    ends = np.repeat([1, -1], 2)
    side = np.c_[
        ends * length * rng.uniform(0.36, 0.48, 4),
        width * rng.uniform(0.25, 0.48, 4),
        rng.uniform(0, 0.8, 4),
        np.arccos(ends) + rng.normal(0, 0.4, 4),
        rng.uniform(0.2, 1, 4),
        brightness * rng.lognormal(0.2, 0.7, 4),
        rng.exponential(0.25, 4),
    ]
    return np.r_[side, mirrored(side)]
