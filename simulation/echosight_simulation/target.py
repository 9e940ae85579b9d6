"""What an object does to an incoming wave: a rough skin, and glints that come and go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng


@dataclass(frozen=True)
class Target:
    skin: FloatArray
    """(points, 8): position in metres, normal, diffuse reflectivity, gain of the ground bounce."""
    glints: FloatArray
    """(glints, 7): position, bearing faced, width in radians, amplitude, delay in metres."""
    spacing_m: float
    """The distance between the skin's points."""
    reverberation: float = 0.0
    """The share of its echoes' power that comes back again, late and diffuse."""
    ringing_m: float = 1.0
    """The range over which that haze fades."""
    turret_m: tuple[float, float] | None = None
    """How far forward and how high the pivot of a turret is."""

    @property
    def length_m(self) -> float:
        return float(np.ptp(self.skin[:, :2], axis=0).max())


def coat(
    parts: Sequence[FloatArray], rng: Rng, reflectivity: float, bounce: float, foot_m: float
) -> FloatArray:
    """Join solids into a skin, each with its own roughness. Walls below `foot_m` bounce twice."""
    surface = np.concatenate(parts)
    roughness = np.repeat(rng.lognormal(0, 0.3, len(parts)), [len(part) for part in parts])
    patches = np.sin(surface[:, :3] @ rng.normal(0, 0.5 / foot_m, (3, 4)) + rng.uniform(0, 7, 4))
    roughness *= reflectivity * np.exp(rng.uniform(0, 0.3) * patches.sum(axis=1))
    at_foot = (surface[:, 2] < foot_m) & (np.abs(surface[:, 5]) < 0.6)
    return np.c_[surface, roughness, bounce * at_foot].astype(np.float32)


def scatter_glints(
    skin: FloatArray, rng: Rng, count: int, amplitude: float, odds: FloatArray | None = None
) -> FloatArray:
    """Corners and cavities at random points of the skin, most with a twin on the other side."""
    sites = skin[rng.choice(len(skin), count, p=None if odds is None else odds / odds.sum())]
    facing = np.arctan2(sites[:, 4], sites[:, 3]) + rng.normal(0, 0.7, count)
    facing = np.where(sites[:, 5] > 0.8, rng.uniform(-np.pi, np.pi, count), facing)
    width = np.exp(rng.uniform(np.log(0.08), np.log(1.5), count) + rng.normal(0, 0.2))
    strength = amplitude * rng.lognormal(0, rng.uniform(0.4, 0.8), count) * (0.5 / width) ** 0.25
    # An echo that rattles round a cavity comes back late, and so appears behind the skin.
    delay = rng.exponential(np.ptp(skin[:, 0]) * rng.uniform(0.01, 0.07), count)
    glints = np.c_[sites[:, :3], facing, width, strength, delay]
    return np.r_[glints, mirrored(glints[rng.random(count) < rng.uniform(0.5, 1)])]


def refitted(target: Target, rng: Rng) -> Target:
    """The same object on another day: its turret has turned, and hatches have opened or shut."""
    skin, glints = target.skin.copy(), target.glints.copy()
    if target.turret_m and rng.random() < 0.6:
        (forward, deck), angle = target.turret_m, rng.normal(0, 0.7)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        pivot, aloft, glints_aloft = np.r_[forward, 0], skin[:, 2] > deck, glints[:, 2] > deck
        for points, moved in ((skin, aloft), (glints, glints_aloft)):
            points[moved, :2] = (points[moved, :2] - pivot) @ turn + pivot
        skin[aloft, 3:5] = skin[aloft, 3:5] @ turn
        glints[glints_aloft, 3] += angle
    changed = rng.random(len(glints)) < rng.uniform(0.05, 0.3)
    glints[changed, :3] = skin[rng.integers(len(skin), size=changed.sum()), :3]
    return replace(target, skin=skin, glints=glints)


def buried(target: Target, share: float) -> Target:
    """Sunk into the ground by a share of its height."""
    depth = share * target.skin[:, 2].max()
    skin, glints = (each[each[:, 2] >= depth] for each in (target.skin, target.glints))
    skin[:, 2] -= depth
    glints[:, 2] -= depth
    return replace(target, skin=skin, glints=glints)


def mirrored(glints: FloatArray) -> FloatArray:
    return glints * np.array([1, -1, 1, -1, 1, 1, 1])
