"""The nearest neighbours of many unit vectors, in time that grows about as their number does."""

from collections.abc import Iterator

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import FloatArray, IntArray, Rng

EXACT_UP_TO = 3200
TREES = 6


def nearest_neighbours(points: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """The indices and cosines, (points, count), of each point's nearest, itself included.

    A large set is cut into groups of similar points, in several ways, and searched within each.
    """
    nearest = np.full((len(points), count), -1)
    cosines = np.full((len(points), count), -2, np.float32)
    rng, everyone = np.random.default_rng(0), np.arange(len(points))
    for _ in range(1 if len(points) <= EXACT_UP_TO else TREES):
        for members in _groups(points, everyone, rng):
            group = points[members]
            _keep_nearest(group @ group.T, members, nearest, cosines)
    return nearest, cosines


def _groups(points: FloatArray, members: IntArray, rng: Rng) -> Iterator[IntArray]:
    if len(members) <= EXACT_UP_TO:
        yield members
        return
    # One step of power iteration turns a random direction toward one that parts clusters.
    sample = points[rng.choice(members, 64)]
    direction = rng.standard_normal(64, np.float32) @ (sample := sample - sample.mean(axis=0))
    along = points[members] @ (sample @ direction @ sample)
    for half in np.array_split(members[along.argsort()], 2):
        yield from _groups(points, half, rng)


@kernel
def _keep_nearest(
    between: FloatArray, members: IntArray, nearest: IntArray, cosines: FloatArray
) -> None:
    for row, member in enumerate(members):
        known, kept = nearest[member], cosines[member]
        worst = kept.argmin()
        for column, other in enumerate(members):
            if between[row, column] > kept[worst] and other not in known:
                known[worst], kept[worst] = other, between[row, column]
                worst = kept.argmin()
