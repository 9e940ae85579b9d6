"""DAFI at run time: a network embeds each version of an image, and a small head compares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.acceleration.vector import LANES, load, store, zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.evidence import Versions

BLOCK = 4 * LANES  # outputs that are summed side by side, which hides the latency of each sum


class Verdicts(NamedTuple):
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
        features, evidence = np.asarray(features, np.float32), np.asarray(evidence, np.float32)
        has_gain = len(self.head[-1][1]) > 1
        probability, gain = _weigh(features, evidence, self._layers, self.antisymmetric, trust)
        # The paper's head gives only odds, so its margin stands in for the gain.
        return Verdicts(probability, gain if has_gain else probability - 0.5)

    @cached_property
    def _layers(self) -> tuple[FloatArray, ...]:
        """Each has its bias as a last row, and its outputs padded to whole blocks."""
        stacked = (np.vstack(layer, dtype=np.float32) for layer in self.head)
        padded = (np.pad(each, [(0, 0), (0, -each.shape[1] % BLOCK)]) for each in stacked)
        return tuple(map(np.ascontiguousarray, padded))


@kernel
def _weigh(
    features: FloatArray,
    evidence: FloatArray,
    layers: tuple[FloatArray, ...],
    antisymmetric: bool,
    trust: float,
) -> tuple[FloatArray, FloatArray]:
    count, size = features.shape
    widest = 2 * size + evidence.shape[2]
    if len(layers[0]) - 1 != widest and len(layers[0]) - 1 != 2 * size:
        raise ValueError("the judge's head does not fit its embeddings and evidence")
    for layer in layers:
        widest = max(widest, layer.shape[1])
    values, results = zeros(widest, np.float32), zeros(widest, np.float32)
    probability, gain = zeros((count, count), np.float64), zeros((count, count), np.float64)
    for first in range(count):
        for second in range(count):
            if antisymmetric and first == second:
                continue
            for index in range(size):
                values[index], values[size + index] = (
                    features[first, index],
                    features[second, index],
                )
            for index in range(evidence.shape[2]):
                values[2 * size + index] = evidence[first, second, index]
            for layer in layers:
                _apply(layer, values, results)
                for index in range(layer.shape[1]):
                    values[index] = results[index] if results[index] > 0 else np.float32(0)
            probability[first, second] += results[0]
            gain[first, second] += results[1]
            if antisymmetric:
                probability[second, first] -= results[0]
                gain[second, first] -= results[1]
    for first in range(count):
        for second in range(count):
            odds = probability[first, second] * trust
            probability[first, second] = 0.5 + 0.5 * np.tanh(odds / 2)
    return probability, gain


@inner_no_alloc
def _apply(layer: FloatArray, values: FloatArray, results: FloatArray) -> None:
    inputs, outputs = len(layer) - 1, layer.shape[1]
    for block in range(0, outputs, BLOCK):
        at = inputs * outputs + block
        a, b = load(layer, at), load(layer, at + LANES)
        c, d = load(layer, at + 2 * LANES), load(layer, at + 3 * LANES)
        for index in range(inputs):
            at, value = index * outputs + block, values[index]
            a, b = a + load(layer, at) * value, b + load(layer, at + LANES) * value
            c, d = c + load(layer, at + 2 * LANES) * value, d + load(layer, at + 3 * LANES) * value
        store(results, block, a)
        store(results, block + LANES, b)
        store(results, block + 2 * LANES, c)
        store(results, block + 3 * LANES, d)
