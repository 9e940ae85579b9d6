"""Batches of whole surveys: new objects, several views of each, and one sensor for all."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.recognition.window import cut_window
from echosight_train.ftl.simulated import SimulatedEngine

CLASSES, VIEWS = 16, 12


class Surveys:
    def __init__(
        self, engines: Sequence[SimulatedEngine[Any]], shares: Sequence[float], side: int
    ) -> None:
        self.engines, self.shares, self.side = engines, np.divide(shares, sum(shares)), side

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray]:
        """Returns (size, CLASSES, VIEWS, side, side)."""
        return (np.array([self._survey(rng) for _ in range(size)]),)

    def _survey(self, rng: Rng) -> FloatArray:
        engine = self.engines[rng.choice(len(self.engines), p=self.shares)]
        survey = engine.survey(int(rng.integers(2**32, 2**62)))
        views = [survey.view(label, rng) for label in range(CLASSES) for _ in range(VIEWS)]
        # As in a gallery, one ceiling serves all, so a faint object looks faint.
        ceiling = float(np.percentile([each.ceiling for _, each in views], rng.uniform(40, 75)))
        framing = msgspec.structs.replace(views[0][1], ceiling=ceiling)
        windows = np.array([cut_window(amplitude, framing, self.side) for amplitude, _ in views])
        return windows.reshape(CLASSES, VIEWS, self.side, self.side)
