"""An ONNX graph that is easy to rewrite. No torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from echosight_runtime.arrays import Array
from echosight_runtime.models.backends.runner import INPUT
from echosight_runtime.models.graph_file import load_graph

_TRUNK_OPERATORS = ("Conv", "Relu", "Add", "MaxPool", "Resize")


@dataclass
class Graph:
    shell: onnx.ModelProto
    """Gives the inputs, outputs and opset."""
    nodes: list[NodeProto]
    constants: dict[str, Array]

    @classmethod
    def load(cls, path: Path) -> "Graph":
        """Read a bundle's graph as plain float32, with batch norms folded into convolutions."""
        model = load_graph(path)
        constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        graph = cls(model, [], constants)
        for node in model.graph.node:
            graph._absorb(node)
        return graph

    def model(self) -> onnx.ModelProto:
        used = {name for node in self.nodes for name in node.input}
        tensors = [
            numpy_helper.from_array(v, name) for name, v in self.constants.items() if name in used
        ]
        graph = self.shell.graph
        body = helper.make_graph(self.nodes, graph.name, graph.input, graph.output, tensors)
        return helper.make_model(
            body, opset_imports=self.shell.opset_import, ir_version=self.shell.ir_version
        )

    def trunk(self) -> list[NodeProto]:
        """The convolutional part, which tolerates low precision. BDC and all after it do not."""
        reached, trunk = {INPUT}, []
        for node in self.nodes:
            if node.op_type in _TRUNK_OPERATORS and reached.issuperset(self.activations(node)):
                trunk.append(node)
                reached.update(node.output)
        return trunk

    def activations(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    def producer(self, name: str) -> NodeProto | None:
        return next((node for node in reversed(self.nodes) if name in node.output), None)

    def _absorb(self, node: NodeProto) -> None:
        """Add a node, or the constant that it comes to."""
        settings = attributes(node)
        source = self.constants.get(node.input[0]) if node.input else None
        before = self.producer(node.input[0]) if node.input else None
        if node.op_type == "Constant":
            self.constants[node.output[0]] = numpy_helper.to_array(settings["value"])
        elif node.op_type == "Concat" and not self.activations(node):
            parts = [self.constants[name] for name in node.input]
            self.constants[node.output[0]] = np.concatenate(parts, settings["axis"])
        elif node.op_type == "Identity" and source is not None:
            self.constants[node.output[0]] = source
        elif node.op_type == "Cast" and source is not None:
            self.constants[node.output[0]] = source.astype(
                helper.tensor_dtype_to_np_dtype(settings["to"])
            )
        elif node.op_type == "BatchNormalization" and before and before.op_type == "Conv":
            scale, shift, mean, variance = (self.constants[name] for name in node.input[1:])
            gain = scale / np.sqrt(variance + np.float32(settings["epsilon"]))
            weight, bias = (f"{before.name}.{part}" for part in ("weight", "bias"))
            self.constants[weight] = self.constants[before.input[1]] * gain[:, None, None, None]
            self.constants[bias] = shift - gain * mean
            before.input[1:], before.output[0] = [weight, bias], node.output[0]
        else:
            self.nodes.append(node)


def attributes(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}
