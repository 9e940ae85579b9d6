"""TensorRT's rules for quantised graphs. Its parser lets several violations through in silence."""

from collections.abc import Callable, Iterator

import onnx
from onnx import NodeProto, numpy_helper

from echosight_export.graph import Graph

Rule = Callable[[Graph], Iterator[NodeProto]]
"""Yields the nodes that break it."""


def broken_rules(model: onnx.ModelProto) -> dict[str, list[str]]:
    """The names of the rules that a graph breaks, each with the nodes at fault."""
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    graph = Graph(model, list(model.graph.node), constants)
    faults = {rule.__name__: [node.name for node in rule(graph)] for rule in RULES}
    return {name: nodes for name, nodes in faults.items() if nodes}


def types_are_int8(graph: Graph) -> Iterator[NodeProto]:
    # With no zero point, ONNX means uint8.
    yield from (
        n for n in _pairs(graph) if len(n.input) < 3 or graph.constants[n.input[2]].dtype != "int8"
    )


def zero_points_are_zero(graph: Graph) -> Iterator[NodeProto]:
    yield from (n for n in _pairs(graph) if len(n.input) > 2 and graph.constants[n.input[2]].any())


def scales_are_positive(graph: Graph) -> Iterator[NodeProto]:
    yield from (n for n in _pairs(graph) if not (graph.constants[n.input[1]] > 0).all())


def activations_are_per_tensor(graph: Graph) -> Iterator[NodeProto]:
    yield from (
        n
        for n in _pairs(graph)
        if not _on_weights(graph, n) and graph.constants[n.input[1]].size > 1
    )


def weights_are_per_output_channel(graph: Graph) -> Iterator[NodeProto]:
    for node in _pairs(graph):
        axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
        if _on_weights(graph, node) and graph.constants[node.input[1]].size > 1 and axis != 0:
            yield node


def biases_are_float(graph: Graph) -> Iterator[NodeProto]:
    for node in graph.nodes:
        if (
            node.op_type in ("Conv", "Gemm")
            and len(node.input) > 2
            and _dequantised(graph, node.input[2])
        ):
            yield node


def residual_skips_are_quantised(graph: Graph) -> Iterator[NodeProto]:
    for node in graph.nodes:
        branch = graph.producer(node.input[0]) if node.op_type == "Add" else None
        quantised = branch and branch.op_type == "Conv" and _dequantised(graph, branch.input[1])
        if quantised and not _dequantised(graph, node.input[1]):
            yield node


def bdc_is_float32(graph: Graph) -> Iterator[NodeProto]:
    """BDC begins with a product of two activations, and nothing from there on is narrowed."""
    after: set[str] = set()
    for node in graph.nodes:
        begins = node.op_type == "MatMul" and len(graph.activations(node)) == 2
        narrows = node.op_type == "QuantizeLinear" and node.input[0] in after
        if narrows or (begins and any(_dequantised(graph, name) for name in node.input)):
            yield node
        if begins or after.intersection(node.input):
            after.update(node.output)


RULES: tuple[Rule, ...] = (
    types_are_int8,
    zero_points_are_zero,
    scales_are_positive,
    activations_are_per_tensor,
    weights_are_per_output_channel,
    biases_are_float,
    residual_skips_are_quantised,
    bdc_is_float32,
)


def _pairs(graph: Graph) -> list[NodeProto]:
    return [node for node in graph.nodes if node.op_type in ("QuantizeLinear", "DequantizeLinear")]


def _dequantised(graph: Graph, name: str) -> bool:
    producer = graph.producer(name)
    return producer is not None and producer.op_type == "DequantizeLinear"


def _on_weights(graph: Graph, node: NodeProto) -> bool:
    before = graph.producer(node.input[0])
    source = before.input[0] if before and before.op_type == "QuantizeLinear" else node.input[0]
    return source in graph.constants
