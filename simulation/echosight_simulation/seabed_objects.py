"""Random things that lie on a seabed, one to two metres long."""

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.solids import block, cylinder, dome, lathe, torus, turned
from echosight_simulation.target import Target, coat, scatter_glints

SPACING_M = 0.035


def random_seabed_object(rng: Rng) -> Target:
    """A drum, bottle, cone, crate, tyre, rock, rotor or cable, sometimes with another on it."""
    kinds = (_lying, _lying, _standing, _crate, _tyre, _rock, _rotor, _cable)
    parts = kinds[rng.integers(len(kinds))](rng)
    if rng.random() < 0.3:
        shift = np.r_[rng.uniform(-0.4, 0.4, 2), 0, 0, 0, 0]
        shrink = np.repeat([rng.uniform(0.4, 0.7), 1], 3)
        extra = kinds[rng.integers(len(kinds))](rng)
        parts += [turned(part[::2], 1.0) * shrink + shift for part in extra]
    skin = coat(parts, rng, rng.lognormal(1.1, 0.5), rng.lognormal(-1, 0.8), foot_m=0.08)
    glints = scatter_glints(skin, rng, int(rng.integers(1, 16)), rng.lognormal(1.6, 0.6))
    return Target(skin, glints.astype(np.float32), SPACING_M)


def _outline(rng: Rng, radius: float, length: float) -> FloatArray:
    """A closed profile with up to three shoulders."""
    shoulders = rng.integers(4)
    along = np.r_[0, np.sort(rng.uniform(0.1, 0.9, shoulders)), 1] * length
    radii = radius * np.where(rng.random(len(along)) < 0.6, 1, rng.uniform(0.25, 1, len(along)))
    return np.c_[np.r_[0, radii, 0], np.r_[0, along, length]]


def _lying(rng: Rng) -> list[FloatArray]:
    radius, length = rng.uniform(0.1, 0.4), rng.uniform(1, 1.9)
    return [lathe([-length / 2, 0, radius], _outline(rng, radius, length), SPACING_M, axis=0)]


def _standing(rng: Rng) -> list[FloatArray]:
    return [lathe([0, 0, 0], _outline(rng, *rng.uniform([0.3, 0.25], [0.6, 0.9])), SPACING_M)]


def _crate(rng: Rng) -> list[FloatArray]:
    along, across = rng.uniform(0, 0.9, 2) * (rng.random(2) < 0.4)
    size = rng.uniform([0.9, 0.35, 0.15], [1.6, 1.0, 0.6])
    return [block([0, 0, 0], size, SPACING_M, (along, across))]


def _tyre(rng: Rng) -> list[FloatArray]:
    return [torus([0, 0, 0], rng.uniform(0.35, 0.6), rng.uniform(0.04, 0.18), SPACING_M)]


def _rock(rng: Rng) -> list[FloatArray]:
    return [
        dome(
            np.r_[rng.normal(0, 0.25, 2), 0],
            rng.uniform(0.25, 0.5),
            rng.uniform(0.15, 0.5),
            SPACING_M,
        )
        for _ in range(rng.integers(2, 5))
    ]


def _rotor(rng: Rng) -> list[FloatArray]:
    blades, (reach, width, height) = (
        rng.integers(2, 7),
        rng.uniform([0.5, 0.05, 0], [0.8, 0.3, 0.3]),
    )
    blade = block([reach / 2, 0, height], [reach, width, 0.08], SPACING_M)
    hub = cylinder([0, 0, 0], rng.uniform(0.08, 0.2), height + 0.15, SPACING_M)
    return [hub, *(turned(blade, 2 * np.pi * index / blades) for index in range(blades))]


def _cable(rng: Rng) -> list[FloatArray]:
    links, radius = rng.integers(8, 22), rng.uniform(0.04, 0.1)
    heading = np.cumsum(rng.normal(rng.normal(0, 0.15), 0.15, links))
    path = np.cumsum(np.c_[np.cos(heading), np.sin(heading)], axis=0) * 2.2 / links
    path -= path.mean(axis=0)
    link = cylinder([0, 0, radius], radius, rng.uniform(0.5, 1) * 2.2 / links, SPACING_M, axis=0)
    return [
        turned(link, angle + np.pi) + np.r_[point, 0, 0, 0, 0]
        for angle, point in zip(heading, path, strict=True)
    ]
