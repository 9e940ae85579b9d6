"""How bright plain seabed is, by range, by angle and from ping to ping.

In logarithms the level is a sum of three terms: spreading and the sonar's own gain law follow slant
range, the beam pattern and backscatter follow the angle, and each ping has a gain of its own.
Keeping the first two apart lets the model hold while the altitude changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import BoolArray, FloatArray
from echosight_runtime.sonar.echoes import joined

RANGE_KNOTS, ANGLE_KNOTS = 20, 28
KNOTS = RANGE_KNOTS + ANGLE_KNOTS
PINGS_A_PROFILE = 16
STIFFNESS = 0.5
REFITS = 3
PLAIN_NEPERS = 0.3
"""Plain seabed seldom strays further than this from the model."""


@dataclass(frozen=True)
class Profiles:
    """The logarithm of amplitude against ground range, each a mean over a few pings."""

    levels: FloatArray
    """(profiles, sides, cells), NaN for no data."""
    altitude_m: FloatArray

    @classmethod
    def of(cls, levels: FloatArray, altitude_m: FloatArray) -> "Profiles":
        """levels: (pings, sides, cells)."""
        count = -(-len(levels) // PINGS_A_PROFILE)
        starts = np.arange(count) * len(levels) // count
        heard = np.isfinite(levels)
        centred = np.where(heard, levels - _quantiles(levels, 0.5)[0][..., None], 0)
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(centred, starts) / np.add.reduceat(heard, starts, dtype="f4")
        return cls(means, np.add.reduceat(altitude_m, starts) / np.diff([*starts, len(levels)]))

    @classmethod
    def joined(cls, parts: Sequence["Profiles"]) -> "Profiles":
        altitude_m = np.concatenate([part.altitude_m for part in parts])
        return cls(joined([part.levels for part in parts], np.nan), altitude_m)


@dataclass(frozen=True)
class Gain:
    knots: FloatArray
    """(sides, KNOTS): the curve in range, then the curve in angle."""
    range_m: float
    cell_m: float

    @classmethod
    def fitted(cls, profiles: Profiles, range_m: float, cell_m: float) -> "Gain":
        """By least squares, in which objects and their shadows soon cease to count."""
        heard = np.isfinite(profiles.levels)
        places = _knot_places(profiles.altitude_m, heard.shape[2], cell_m, range_m)
        levels = np.where(heard, profiles.levels, 0)
        # Gain is smooth and objects are not, which tells them apart before there is any model.
        edges = np.nan_to_num(profiles.levels[..., 2:] - profiles.levels[..., :-2])
        weights = _plainness(edges, heard) * heard
        offsets = np.zeros((len(levels), 2, 1), np.float32)
        for refit in range(REFITS + 1):
            normal, sums = _PENALTY.copy(), np.zeros((2, KNOTS))
            _accumulate(places, levels - offsets, weights, normal, sums)
            knots = np.array(
                [dposv(*side, lower=True)[1] for side in zip(normal, sums, strict=True)]
            )
            if refit < REFITS:
                misfit = profiles.levels - _evaluate(places, knots)
                offsets = np.nan_to_num(_quantiles(misfit, 0.5)[0])[..., None]
                misfit = np.where(heard, misfit - offsets, 0)
                weights = _plainness(misfit, heard) * heard / (1 + (misfit / PLAIN_NEPERS) ** 2)
        return cls(knots, range_m, cell_m)

    def levels(self, altitude_m: FloatArray, cells: int) -> FloatArray:
        """(pings, sides, cells): the level of plain seabed, but for each ping's own gain."""
        return _evaluate(_knot_places(altitude_m, cells, self.cell_m, self.range_m), self.knots)

    def ping_levels(self, levels: FloatArray, altitude_m: FloatArray) -> FloatArray:
        """(pings, sides): each ping's own gain.

        A side that is much taken up by an object or a shadow goes by the other side.
        """
        misfit = levels - self.levels(altitude_m, levels.shape[2])
        low, own, high = _quantiles(misfit, 0.15, 0.5, 0.85)
        spread = high - low
        difference = (own - own[:, ::-1])[spread.max(axis=1) <= _median(spread.max(axis=1))]
        by_other = own[:, ::-1] + (np.median(difference, axis=0) if len(difference) else np.nan)
        doubt = np.clip((spread - spread[:, ::-1]) / PLAIN_NEPERS - 1, 0, 1)
        guess = np.nan_to_num(own + np.nan_to_num(doubt * (by_other - own)))
        stray = misfit - guess[..., None]
        plain = np.abs(stray) < PLAIN_NEPERS
        return guess + np.where(plain, stray, 0).sum(axis=2) / (plain.sum(axis=2) + 1)


def _plainness(strays: FloatArray, heard: BoolArray) -> FloatArray:
    """(profiles, sides, 1): a weight that is small for a profile that crosses a large object."""
    counts = heard.sum(axis=2, keepdims=True, dtype=np.float32)
    roughness = np.square(strays).sum(axis=2, keepdims=True) / (counts + 1) + PLAIN_NEPERS**2 / 20
    smoothest = roughness.min(axis=0, where=2 * counts >= counts.max(axis=0), initial=np.inf)
    return np.minimum(2 * smoothest / roughness + 0.01, 1) ** 2


def _quantiles(values: FloatArray, *shares: float) -> list[FloatArray]:
    """Along the last axis, without the NaNs. `np.nanquantile` is a hundred times slower."""
    ordered, counts = np.sort(values), np.isfinite(values).sum(axis=-1)
    starts = np.arange(0, values.size, values.shape[-1]).reshape(values.shape[:-1])
    return [ordered.take(starts + (counts * share).astype(np.intp)) for share in shares]


def _median(values: FloatArray) -> FloatArray:
    return _quantiles(values, 0.5)[0]


def _knot_places(altitude_m: FloatArray, cells: int, cell_m: float, range_m: float) -> FloatArray:
    """(pings, cells, 2): where each cell falls among the knots of the two curves."""
    ground = (np.arange(cells, dtype=np.float32) + np.float32(0.5)) * np.float32(cell_m)
    altitude = altitude_m[:, None].astype(np.float32)
    share = np.minimum((ground**2 + altitude**2) / np.float32(range_m**2), 1) ** np.float32(0.25)
    angle = np.arctan2(ground, altitude) / np.float32(np.pi / 2)
    return np.stack([share * (RANGE_KNOTS - 1.001), RANGE_KNOTS + angle * (ANGLE_KNOTS - 1.001)], 2)


def _penalty() -> FloatArray:
    """On bending. A little on slope and size as well, so that there is always one answer."""
    penalty = 1e-6 * np.eye(KNOTS)
    for curve in (np.eye(KNOTS)[:RANGE_KNOTS], np.eye(KNOTS)[RANGE_KNOTS:]):
        slope, bend = np.diff(curve, axis=0), np.diff(curve, 2, axis=0)
        penalty += STIFFNESS * (bend.T @ bend + 0.01 * slope.T @ slope)
    return np.stack([penalty, penalty])


_PENALTY = _penalty()


@kernel
def _accumulate(
    places: FloatArray,
    levels: FloatArray,
    weights: FloatArray,
    normal: FloatArray,
    sums: FloatArray,
) -> None:
    """Add to the lower triangle of the normal equations, and to their right-hand sides."""
    knots, shares = np.empty(4, np.uintp), np.empty(4)
    for profile in range(len(places)):
        for cell in range(places.shape[1]):
            for curve in range(2):
                below = int(places[profile, cell, curve])
                beyond = places[profile, cell, curve] - below
                knots[2 * curve], knots[2 * curve + 1] = below, below + 1
                shares[2 * curve], shares[2 * curve + 1] = 1 - beyond, beyond
            for side in range(2):
                for i in range(4):
                    weight = weights[profile, side, cell] * shares[i]
                    sums[side, knots[i]] += weight * levels[profile, side, cell]
                    for j in range(i + 1):
                        normal[side, knots[i], knots[j]] += weight * shares[j]


@kernel
def _evaluate(places: FloatArray, knots: FloatArray) -> FloatArray:
    levels = np.zeros((len(places), 2, places.shape[1]), np.float32)
    for profile in range(len(places)):
        for cell in range(places.shape[1]):
            for curve in range(2):
                below = int(places[profile, cell, curve])
                beyond = places[profile, cell, curve] - below
                for side in range(2):
                    near, far = knots[side, below], knots[side, below + 1]
                    levels[profile, side, cell] += near + beyond * (far - near)
    return levels
