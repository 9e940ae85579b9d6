"""A fully connected layer on one input at a time.

The judge's head is so small that numpy, with its cost for each call, takes twice as long.
"""

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc
from echosight_runtime.acceleration.vector import LANES, load, store
from echosight_runtime.arrays import FloatArray

BLOCK = 4 * LANES  # outputs that are summed side by side, which hides the latency of each sum


def packed(weights: FloatArray, bias: FloatArray) -> FloatArray:
    """(inputs + 1, outputs): the bias is the last row, and outputs are padded to whole blocks."""
    layer = np.vstack([weights, bias], dtype=np.float32)
    return np.ascontiguousarray(np.pad(layer, [(0, 0), (0, -len(bias) % BLOCK)]))


@inner_no_alloc
def apply_layer(layer: FloatArray, values: FloatArray, results: FloatArray) -> None:
    """results = values @ weights + bias, for a `packed` layer. Surplus values are ignored."""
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
