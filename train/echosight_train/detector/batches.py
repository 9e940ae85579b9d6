"""Batches that mix real and simulated scenes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from echosight_runtime.arrays import Array, Rng
from echosight_train.detector.boxed import BoxedScene, simulated_scene
from echosight_train.detector.crops import Picture, example

SHAPES = ((96, 128), (128, 128), (128, 160), (160, 160), (128, 224), (192, 192), (224, 256))
"""A batch has one of these. Small crops teach the top of a pyramid, and large ones its base."""
EXAMPLE_PIXELS = 160 * 160
"""A schedule's batch counts examples of this size."""
IN_PLAY = 2000
"""Simulated scenes are drawn from so many, which are replaced one by one as training goes on."""


class RealScenes:
    retouching = 0.55

    def __init__(self, scenes: Sequence[BoxedScene]) -> None:
        self.pictures = [Picture.of(each) for each in scenes]
        # Harbours and crowds are rare, and hold most of what there is to learn.
        odds = [
            (1 + 12 * min(each.clutter, 0.3)) * (1 + len(each.boxes)) ** 0.4
            for each in self.pictures
        ]
        self.cumulative = np.cumsum(odds) / sum(odds)

    def draw(self, progress: float, rng: Rng) -> Picture:
        return self.pictures[int(np.searchsorted(self.cumulative[:-1], rng.random()))]


class SimulatedScenes:
    """A scene takes as long to make as to train on it several times, so each is used often."""

    retouching = 0.25

    def __init__(self, kinds: Mapping[str, float], count: int, seed: int) -> None:
        self.kinds, self.count, self.seed = kinds, count, seed
        self._picture = lru_cache(maxsize=int(1.3 * IN_PLAY))(self._make)

    def draw(self, progress: float, rng: Rng) -> Picture:
        in_play = min(IN_PLAY, self.count)
        return self._picture(int(progress * (self.count - in_play) + rng.integers(in_play)))

    def _make(self, number: int) -> Picture:
        rng, shares = (
            np.random.default_rng([self.seed, 2, number]),
            np.array([*self.kinds.values()]),
        )
        kind = list(self.kinds)[rng.choice(len(shares), p=shares / shares.sum())]
        return Picture.of(simulated_scene(kind, rng))


class Batches:
    def __init__(self, sources: Sequence[tuple[RealScenes | SimulatedScenes, float]]) -> None:
        self.sources, shares = zip(*sources, strict=True)
        self.shares = np.array(shares) / sum(shares)

    def __call__(self, size: int, progress: float, rng: Rng) -> list[Array]:
        shape = SHAPES[rng.integers(len(SHAPES))]
        count = max(2, round(size * EXAMPLE_PIXELS / (shape[0] * shape[1])))
        # Evenly spaced draws give every batch the same mixture.
        draws = np.searchsorted(
            np.cumsum(self.shares)[:-1], (np.arange(count) + rng.random()) / count
        )
        sources = [self.sources[index] for index in draws]
        examples = [example(s.draw(progress, rng), shape, s.retouching, rng) for s in sources]
        contrasts, targets = zip(*examples, strict=True)
        return [np.stack(contrasts)[:, None], *map(np.stack, zip(*targets, strict=True))]
