"""Reading a bundle's float32 graph with the `onnx` package, which the base install lacks."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


def load_graph(path: Path) -> "ModelProto":
    """With its weights read in. onnx's own reader refuses the hard links that installers make."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            with (path.parent / Path(place["location"]).name).open("rb") as weights:
                weights.seek(int(place["offset"]))
                tensor.raw_data = weights.read(int(place["length"]))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return model
