"""DAFI at run time: a network embeds each version of an image, and a small head compares them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.acceleration.dense import apply_layer, packed
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.evidence import Versions
from echosight_runtime.focus.gate import Verdicts

LOG_ODDS, GAIN = 0, 1
"""The head's outputs."""


def head_layers(stored: Mapping[str, FloatArray]) -> list[tuple[FloatArray, FloatArray]]:
    """A judge's head, from the arrays that a bundle keeps of it."""
    return [(stored[f"weight{i}"], stored[f"bias{i}"]) for i in range(len(stored) // 2)]


@dataclass(frozen=True)
class Judge:
    embed: Callable[[FloatArray], FloatArray]
    window_px: tuple[int, int]
    head: Sequence[tuple[FloatArray, FloatArray]]
    """Weights, (inputs, outputs), and biases.

    The inputs are both embeddings, and then as much of the evidence as the head was trained on.
    """
    antisymmetric: bool

    def __call__(self, versions: Versions, trust: float = 1.0) -> Verdicts:
        """`trust` scales the log odds, for versions unlike those that the judge was taught on."""
        return self.weigh(self.embed(versions.windows), versions.evidence, trust)

    def weigh(self, features: FloatArray, evidence: FloatArray, trust: float = 1.0) -> Verdicts:
        features, evidence = np.asarray(features, np.float32), np.asarray(evidence, np.float32)
        has_gain = len(self.head[-1][1]) > GAIN
        return Verdicts(
            _weigh(features, evidence, self._layers, self.antisymmetric, has_gain, trust)
        )

    @cached_property
    def _layers(self) -> tuple[FloatArray, ...]:
        return tuple(packed(*layer) for layer in self.head)


@kernel
def _weigh(
    features: FloatArray,
    evidence: FloatArray,
    layers: tuple[FloatArray, ...],
    antisymmetric: bool,
    has_gain: bool,
    trust: float,
) -> FloatArray:
    count, size = features.shape
    widest = 2 * size + evidence.shape[2]
    if not 2 * size <= len(layers[0]) - 1 <= widest:
        raise ValueError("the judge's head does not fit its embeddings and evidence")
    for layer in layers:
        widest = max(widest, layer.shape[1])
    values, results = zeros(widest, np.float32), zeros(widest, np.float32)
    table = zeros((2, count, count), np.float64)
    log_odds, gain = table[LOG_ODDS], table[GAIN]
    for first in range(count):
        for second in range(count):
            if antisymmetric and first == second:
                continue
            for index in range(size):
                values[index] = features[first, index]
                values[size + index] = features[second, index]
            for index in range(evidence.shape[2]):
                values[2 * size + index] = evidence[first, second, index]
            for layer in layers:
                apply_layer(layer, values, results)
                for index in range(layer.shape[1]):
                    values[index] = max(results[index], np.float32(0))
            log_odds[first, second] += results[LOG_ODDS]
            gain[first, second] += results[GAIN]
            if antisymmetric:
                log_odds[second, first] -= results[LOG_ODDS]
                gain[second, first] -= results[GAIN]
    for first in range(count):
        for second in range(count):
            margin = 0.5 * np.tanh(log_odds[first, second] * trust / 2)
            table[0, first, second] = 0.5 + margin
            if not has_gain:  # the paper's head gives only odds, so its margin stands in
                gain[first, second] = margin
    return table
