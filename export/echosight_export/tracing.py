"""From a torch network to a float32 ONNX graph that shares its weights with the checkpoint.

The graph's tensors point into the safetensors file, so a bundle stores each weight once, in half
precision, for inference and for fine-tuning alike.
"""

import io
import json
import warnings
from dataclasses import replace
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper
from torch import nn

from echosight_runtime.models.backends.runner import INPUT, OUTPUT
from echosight_train.checkpoint import Checkpoint

OPSET = 17  # the newest that every supported TensorRT parses
IR_VERSION = 8


def write_graph(
    network: nn.Module, prefix: str, shape: tuple[int, ...], checkpoint: Checkpoint, path: Path
) -> None:
    """Write `path` and the checkpoint beside it.

    `prefix` leads the names of the network's tensors there. `shape` is that of one window.
    """
    weights = path.with_suffix(".safetensors")
    # Batch statistics span too many orders of magnitude for halves, and take no room.
    halves = {name: t.half() if t.ndim > 1 else t for name, t in checkpoint.tensors.items()}
    replace(checkpoint, tensors=halves).save(weights)
    model, casts = _trace(network, shape), []
    with weights.open("rb") as stream:
        header_bytes = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(header_bytes))
    for tensor in model.graph.initializer:
        if entry := header.get(prefix + tensor.name):
            start, end = entry["data_offsets"]
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            place = {
                "location": weights.name,
                "offset": 8 + header_bytes + start,
                "length": end - start,
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            if entry["dtype"] == "F16":
                casts.append(
                    helper.make_node(
                        "Cast", [tensor.name + ".half"], [tensor.name], to=TensorProto.FLOAT
                    )
                )
                tensor.name, tensor.data_type = tensor.name + ".half", TensorProto.FLOAT16
    nodes = [*casts, *model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    path.write_bytes(model.SerializeToString())


def _trace(network: nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    traced, windows = io.BytesIO(), torch.zeros(2, *shape)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the newer exporter cannot write opset 17
        dense = network.eval()(windows).ndim == 4
        axes = {INPUT: {0: "batch"}, OUTPUT: {0: "batch"}}
        if dense:
            axes[INPUT] |= {2: "rows", 3: "columns"}
            axes[OUTPUT] |= {2: "cell_rows", 3: "cell_columns"}
        torch.onnx.export(
            network,
            (windows,),
            traced,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes=axes,
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    model.ir_version = IR_VERSION
    for node in model.graph.node:
        node.ClearField("doc_string")
    return model
