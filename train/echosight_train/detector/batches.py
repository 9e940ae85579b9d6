"""Batches that mix real and simulated scenes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from echosight_runtime.arrays import Array, FloatArray, Rng
from echosight_runtime.detection.grid import Targets
from echosight_runtime.detection.search import Search
from echosight_simulation.ground import Shape
from echosight_train.detector.boxed import SIMULATED_SHAPE, BoxedScene, simulated_scene
from echosight_train.detector.crops import Picture, example
from echosight_train.detector.recipe import DetectorRecipe

SHAPES = ((96, 128), (128, 128), (128, 160), (160, 160), (128, 224), (192, 192), (224, 256))
"""A batch has one of these. Small crops teach the top of a pyramid, and large ones its base."""
EXAMPLE_PIXELS = 160 * 160
"""A schedule's batch counts examples of this size."""
DECOY_TRIES = 6
IN_PLAY = 2000
"""Simulated scenes are drawn from so many, which are replaced one by one as training goes on."""
LANES = 12
"""Steps take turns among so many parts of them. Loaders take turns too, so if their number divides
this, no two make the same scene."""


class RealScenes:
    def __init__(
        self,
        scenes: Sequence[BoxedScene],
        retouching: float,
        earlier: Search | None,
        negatives: float = 0.0,
    ) -> None:
        self.negatives = negatives
        self.pictures, self.retouching = [Picture.of(each, earlier) for each in scenes], retouching
        # Harbours and crowds are rare, and hold most of what there is to learn.
        odds = [
            (1 + 12 * min(each.clutter, 0.3)) * (1 + len(each.boxes)) ** 0.4
            for each in self.pictures
        ]
        self.cumulative = np.cumsum(odds) / sum(odds)

    def draw(self, progress: float, rng: Rng) -> Picture:
        picture = self.pictures[int(np.searchsorted(self.cumulative[:-1], rng.random()))]
        return picture.inverted() if rng.random() < self.negatives else picture


class SimulatedScenes:
    """A scene takes as long to make as to train on it several times, so each is used often."""

    retouching = 0.25

    def __init__(
        self, recipe: DetectorRecipe, count: int, steps: int, seed: int, earlier: Search | None
    ) -> None:
        self.kinds, self.narrow_share = recipe.simulated, recipe.narrow_share
        self.count, self.steps, self.seed, self.earlier = count, steps, seed, earlier
        self._picture = lru_cache(maxsize=int(1.3 * IN_PLAY))(self._make)

    def draw(self, progress: float, rng: Rng) -> Picture:
        in_play = min(IN_PLAY, self.count)
        number = int(progress * (self.count - in_play) + rng.integers(in_play))
        return self._picture(number - number % LANES + round(progress * self.steps) % LANES)

    def _make(self, number: int) -> Picture:
        rng, shares = (
            np.random.default_rng([self.seed, 2, number]),
            np.array([*self.kinds.values()]),
        )
        kind = list(self.kinds)[rng.choice(len(shares), p=shares / shares.sum())]
        shape = SIMULATED_SHAPE
        if self.narrow_share and kind in ("seabed", "debris") and rng.random() < self.narrow_share:
            shape = 900, int(rng.integers(48, 160))
        return Picture.of(simulated_scene(kind, rng, shape), self.earlier)


Source = RealScenes | SimulatedScenes


class Batches:
    def __init__(self, sources: Sequence[tuple[Source, float]], decoy_share: float) -> None:
        self.decoy_share = decoy_share
        self.sources, shares = zip(*sources, strict=True)
        self.shares = np.array(shares) / sum(shares)

    def __call__(self, size: int, progress: float, rng: Rng) -> list[Array]:
        shape = SHAPES[rng.integers(len(SHAPES))]
        count = max(2, round(size * EXAMPLE_PIXELS / (shape[0] * shape[1])))
        # Evenly spaced draws give every batch the same mixture.
        draws = np.searchsorted(
            np.cumsum(self.shares)[:-1], (np.arange(count) + rng.random()) / count
        )
        examples = [self._example(self.sources[index], shape, progress, rng) for index in draws]
        contrasts, targets = zip(*examples, strict=True)
        return [np.stack(contrasts)[:, None], *map(np.stack, zip(*targets, strict=True))]

    def _example(
        self, source: Source, shape: Shape, progress: float, rng: Rng
    ) -> tuple[FloatArray, Targets]:
        at_decoy = self.decoy_share > 0 and rng.random() < self.decoy_share
        for _ in range(DECOY_TRIES if at_decoy else 1):
            if len((picture := source.draw(progress, rng)).decoys):
                break
        return example(picture, shape, source.retouching, rng, at_decoy)
