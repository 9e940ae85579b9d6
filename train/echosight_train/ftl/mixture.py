"""Batches of windows drawn from several data engines at once."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray, Rng
from echosight_runtime.recognition.window import cut_window
from echosight_train.ftl.simulated import View

MIRRORED_SHARE = 0.15  # galleries hold the mirror image of each example too


class DataEngine(Protocol):
    classes: int

    def view(self, label: int, rng: Rng) -> View: ...


class Mixture:
    def __init__(
        self, engines: Sequence[DataEngine], shares: Sequence[float], side: int, run: int = 1
    ) -> None:
        """run: how many views in a row are of one object, which is then built only once."""
        self.engines, self.side, self.run = engines, side, run
        self.shares = np.divide(shares, sum(shares))
        self.first_labels = np.cumsum([0, *(engine.classes for engine in engines)])
        self.classes = int(self.first_labels[-1])

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray, IntArray]:
        windows = np.empty((size, 1, self.side, self.side), np.float32)
        labels = np.empty(size, np.int64)
        for index in range(size):
            if index % self.run == 0:
                source = int(rng.choice(len(self.engines), p=self.shares))
                label = int(rng.integers(self.engines[source].classes))
            amplitude, framing = self.engines[source].view(label, rng)
            window = cut_window(amplitude, framing, self.side)
            windows[index] = window[:, ::-1] if rng.random() < MIRRORED_SHARE else window
            labels[index] = self.first_labels[source] + label
        return windows, labels

    def sample(self, size: int, rng: Rng) -> FloatArray:
        """Windows of as many different objects as may be."""
        return Mixture(self.engines, self.shares.tolist(), self.side)(size, 1, rng)[0]
