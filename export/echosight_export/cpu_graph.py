"""The int8 graph for onnxruntime, which wants unsigned activations where TensorRT wants signed."""

import logging
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from echosight_export.graph import Graph
from echosight_export.stem import fold_stem
from echosight_runtime.arrays import FloatArray
from echosight_runtime.models.backends.runner import INPUT

LARGE_MATRIX = 100_000


class _Windows(quantization.CalibrationDataReader):
    def __init__(self, windows: FloatArray) -> None:
        self._batches = iter(np.array_split(windows, -(-len(windows) // 16)))

    def get_next(self) -> dict[str, FloatArray] | None:
        return next(({INPUT: batch} for batch in self._batches), None)


def write_int8_graph(source: Path, windows: FloatArray, target: Path) -> None:
    """Quantise the trunk and the large projections. BDC stays float32."""
    graph = Graph.load(source)
    projections = [
        node
        for node in graph.nodes
        if node.op_type in ("Gemm", "MatMul")
        and np.size(graph.constants.get(node.input[1], 0)) > LARGE_MATRIX
    ]
    quantised = graph.trunk() + projections + fold_stem(graph, windows.shape[-1])
    logging.disable(logging.WARNING)  # it advises pre-processing that Graph.load has done
    try:
        quantization.quantize_static(
            graph.model(),
            target,
            _Windows(windows),
            per_channel=True,
            reduce_range=True,  # 8-bit weights saturate on x86 processors that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=[node.name for node in quantised],
        )
    finally:
        logging.disable(logging.NOTSET)
