"""The back end of last resort: ONNX's reference implementation, in numpy."""

from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.backends.runner import INPUT, OUTPUT, Runner
from echosight_runtime.models.bundle import Network, Precision
from echosight_runtime.models.graph_file import load_graph


class ReferenceRunner(Runner):
    backend = "numpy"

    def __init__(self, graph: Path, network: Network, precision: Precision, max_batch: int) -> None:
        super().__init__(network, precision, max_batch)
        try:
            from onnx.reference import ReferenceEvaluator
            from onnx.reference.op_run import OpRun
        except ImportError as error:
            raise BackendError("this needs onnx, from the `tensorrt` extra") from error
        # onnx's own forms of these two loop over pixels in Python.
        faster: list[Any] = [
            type(name, (OpRun,), {"_run": staticmethod(run)})
            for name, run in (("MaxPool", _max_pool), ("Resize", _enlarge))
        ]
        self._evaluator = ReferenceEvaluator(load_graph(graph), new_ops=faster)
        self._one_caller = Lock()  # it keeps every layer's output: 700 MB for a detector's tile

    def _run(self, windows: FloatArray) -> FloatArray:
        with self._one_caller:
            [features] = self._evaluator.run([OUTPUT], {INPUT: windows})
        return np.asarray(features, np.float32)

    def _release(self) -> None:
        del self._evaluator


def _max_pool(
    maps: FloatArray, kernel_shape: list[int], pads: list[int], strides: list[int], **_: object
) -> tuple[FloatArray]:
    margins = [(0, 0), (0, 0), *zip(pads[:2], pads[2:], strict=True)]
    padded = np.pad(maps, margins, constant_values=-np.inf)
    windows = sliding_window_view(padded, tuple(kernel_shape), (2, 3))
    parts = windows[:, :, :: strides[0], :: strides[1]]
    return (np.maximum.reduce([parts[..., i, j] for i, j in np.ndindex(*kernel_shape)]),)


def _enlarge(maps: FloatArray, roi: None, scales: FloatArray, **_: object) -> tuple[FloatArray]:
    """By whole factors, from the nearest pixel."""
    return (maps.repeat(int(scales[2]), axis=2).repeat(int(scales[3]), axis=3),)
