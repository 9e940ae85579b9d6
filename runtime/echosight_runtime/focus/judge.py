"""DAFI at run time: a network embeds each version of an image, and a small head compares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.evidence import Versions


@dataclass(frozen=True)
class Verdicts:
    """Each array is (first, second): what to expect of replacing the first by the second."""

    probability: FloatArray
    """That the second is better focused."""
    gain: FloatArray
    """In squared coherence with the perfect image."""


@dataclass(frozen=True)
class Judge:
    embed: Callable[[FloatArray], FloatArray]
    window_px: tuple[int, int]
    head: Sequence[tuple[FloatArray, FloatArray]]
    """Weights, (inputs, outputs), and biases. The inputs are both embeddings, then any evidence."""
    antisymmetric: bool

    def __call__(self, versions: Versions) -> Verdicts:
        # Versions that differ by more than a phase are outside what the judge was taught.
        trust = min(max((versions.explained - 0.5) / 0.45, 0.15), 1.0) ** 2
        return self.weigh(self.embed(versions.windows), versions.evidence, trust)

    def weigh(self, features: FloatArray, evidence: FloatArray, trust: float = 1.0) -> Verdicts:
        (weight, bias), size = self.head[0], features.shape[1]
        values = (features @ weight[:size] + bias)[:, None] + features @ weight[size : 2 * size]
        values = values.reshape(len(features) ** 2, -1)
        if len(weight) > 2 * size:
            values += evidence.reshape(len(values), -1) @ weight[2 * size :]
        for weight, bias in self.head[1:]:
            values = np.maximum(values, 0) @ weight + bias
        values = values.reshape(len(features), len(features), -1).astype(float)
        if self.antisymmetric:
            values = values - values.transpose(1, 0, 2)
        lean = 0.5 * np.tanh(values[..., 0] * (trust / 2))
        # The paper's head gives only odds, so its margin stands in for the gain.
        return Verdicts(0.5 + lean, values[..., 1] if values.shape[2] > 1 else lean)
