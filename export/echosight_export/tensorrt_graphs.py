"""The graphs that TensorRT builds from. Strongly typed networks take their precision from these."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from echosight_export.graph import Graph
from echosight_runtime.arrays import FloatArray
from echosight_runtime.models.backends.runner import INPUT, OUTPUT
from echosight_runtime.models.bundle import Precision

Ranges = Mapping[str, tuple[float, float]]


def tensorrt_graph(path: Path, precision: Precision, ranges: Ranges) -> onnx.ModelProto:
    """Derive a graph from a bundle's float32 one. Inputs, outputs and BDC stay float32."""
    graph = Graph.load(path)
    if precision == "float16":
        _halve_trunk(graph)
    elif precision == "int8":
        _quantise_trunk(graph, ranges)
    return graph.model()


def quantised_inputs(node: NodeProto) -> list[str]:
    """A convolution's input; or a residual sum's skip, without which TensorRT cannot fuse it."""
    return list({"Conv": node.input[:1], "Add": node.input[1:]}.get(node.op_type, []))


def _quantise_trunk(graph: Graph, ranges: Ranges) -> None:
    trunk, nodes = {node.name for node in graph.trunk()}, []

    def through_int8(name: str, peak: FloatArray, **axis: Any) -> str:
        scale, zero, narrow, restored = (f"{name}.{part}" for part in ("scale", "zero", "q", "dq"))
        if scale not in graph.constants:
            graph.constants[scale] = np.asarray(np.maximum(peak, 1e-6) / 127, np.float32)
            graph.constants[zero] = np.zeros(peak.shape, np.int8)
            steps = (("QuantizeLinear", name, narrow), ("DequantizeLinear", narrow, restored))
            for operator, source, result in steps:
                inputs = [source, scale, zero]
                nodes.append(helper.make_node(operator, inputs, [result], result, **axis))
        return restored

    for node in graph.nodes:
        if node.name in trunk:
            for name in quantised_inputs(node):
                node.input[list(node.input).index(name)] = through_int8(
                    name, np.abs(ranges[name]).max()
                )
            if node.op_type == "Conv":
                peaks = np.abs(graph.constants[node.input[1]]).max(axis=(1, 2, 3))
                node.input[1] = through_int8(node.input[1], peaks, axis=0)
        nodes.append(node)
    graph.nodes = nodes


def _halve_trunk(graph: Graph) -> None:
    trunk = graph.trunk()
    names = {node.name for node in trunk}
    needed_outside = {name for node in graph.nodes if node.name not in names for name in node.input}
    needed_outside.add(OUTPUT)
    nodes = [helper.make_node("Cast", [INPUT], [f"{INPUT}.16"], to=TensorProto.FLOAT16)]
    for node in trunk:
        halved = node.input[:1] if node.op_type == "Resize" else node.input[:]  # not its scales
        for name in set(halved) & set(graph.constants):
            graph.constants[f"{name}.16"] = graph.constants[name].astype(np.float16)
        result = node.output[0]
        node.input[: len(halved)] = [f"{name}.16" for name in halved]
        node.output[:] = [f"{result}.16"]
        nodes.append(node)
        if result in needed_outside:
            nodes.append(helper.make_node("Cast", node.output, [result], to=TensorProto.FLOAT))
    graph.nodes = nodes + [node for node in graph.nodes if node.name not in names]
