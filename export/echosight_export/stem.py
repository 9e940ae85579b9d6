"""A first convolution on one channel, rewritten as one on four.

Processors multiply 8-bit values four channels at a time. On a single channel onnxruntime must
first copy out every patch, which takes longer than all the arithmetic. In memory, four
neighbouring columns already look like four channels, so this moves no data.
"""

import numpy as np
from onnx import NodeProto, helper

from echosight_export.graph import Graph, attributes
from echosight_runtime.arrays import FloatArray
from echosight_runtime.models.backends.runner import INPUT

COLUMNS = 4
_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def fold_stem(graph: Graph, width: int) -> list[NodeProto]:
    """Rewrite the graph, whose windows have this width. Returns the nodes that it added."""
    stem, relu = graph.trunk()[:2]
    settings, weight = attributes(stem), graph.constants[stem.input[1]]
    (down, across), (top, left, bottom, right) = settings["strides"], settings["pads"]
    outputs, channels, rows, columns = weight.shape
    is_same_size = (left + right - columns) // across == -1
    if channels > 1 or COLUMNS % across or width % COLUMNS or not is_same_size:
        return []
    folded = graph.constants[stem.input[1]] = _folded(weight[:, 0], across, left)
    graph.constants[stem.input[2]] = np.tile(graph.constants[stem.input[2]], COLUMNS // across)
    groups, before = folded.shape[3], -(-left // COLUMNS)
    pads = [top, before, bottom, groups - 1 - before]
    layout = {"kernel_shape": [rows, groups], "strides": [down, 1], "pads": pads}
    stem.ClearField("attribute")
    stem.attribute.extend(helper.make_attribute(*each) for each in layout.items())
    stem.input[0] = "stem.input"
    added = _regrouped(graph, INPUT, stem.input[0], COLUMNS)
    place = graph.nodes.index(stem)
    graph.nodes[place:place] = added
    if across < COLUMNS:  # each group gives several columns, side by side in its channels
        unfolded, relu.output[0] = relu.output[0], "stem.output"
        unfolding, place = (
            _regrouped(graph, "stem.output", unfolded, outputs),
            graph.nodes.index(relu),
        )
        graph.nodes[place + 1 : place + 1] = unfolding
        added += unfolding
    return added


def _folded(weight: FloatArray, stride: int, margin: int) -> FloatArray:
    """From (outputs, rows, columns) to (outputs for each column made, 4, rows, groups read)."""
    (outputs, rows, columns), first = weight.shape, -margin % COLUMNS
    starts = range(first, first + COLUMNS, stride)
    groups = -(-(starts[-1] + columns) // COLUMNS)
    wide = np.zeros((len(starts), outputs, rows, groups * COLUMNS), np.float32)
    for part, start in zip(wide, starts, strict=True):
        part[:, :, start : start + columns] = weight
    return wide.reshape(-1, rows, groups, COLUMNS).transpose(_CHANNELS_FIRST)


def _regrouped(graph: Graph, source: str, target: str, channels: int) -> list[NodeProto]:
    """Each row's values, as so many channels. onnxruntime cancels the transposes with its own."""
    shape, last, regrouped = (f"{target}.{part}" for part in ("shape", "last", "regrouped"))
    graph.constants[shape] = np.array([0, 0, -1, channels], np.int64)
    return [
        helper.make_node("Transpose", [source], [last], last, perm=_CHANNELS_LAST),
        helper.make_node("Reshape", [last, shape], [regrouped], regrouped),
        helper.make_node("Transpose", [regrouped], [target], target, perm=_CHANNELS_FIRST),
    ]
