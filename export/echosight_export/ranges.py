"""Calibration for int8: the range of values that each tensor takes."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from echosight_export.graph import Graph
from echosight_export.tensorrt_graphs import quantised_inputs
from echosight_runtime.arrays import FloatArray
from echosight_runtime.models.backends.runner import INPUT


def measure_ranges(path: Path, windows: FloatArray) -> dict[str, tuple[float, float]]:
    """The range that each quantised tensor takes on these windows."""
    graph = Graph.load(path)
    names = sorted({name for node in graph.trunk() for name in quantised_inputs(node)} - {INPUT})
    model = graph.model()
    model.graph.output.extend(
        helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in names
    )
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    extremes = [
        [(values.min(), values.max()) for values in (batch, *session.run(names, {INPUT: batch}))]
        for batch in np.array_split(windows, -(-len(windows) // 16))
    ]
    # The mean over batches ignores the rarest peaks, which would waste most of the 8 bits.
    spans = zip([INPUT, *names], np.mean(extremes, axis=0).tolist(), strict=True)
    return {name: (round(low, 5), round(high, 5)) for name, (low, high) in spans}
