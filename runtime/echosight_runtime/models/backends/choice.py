"""Opening a bundle's networks on the best back end at hand."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, get_args

from echosight_runtime.errors import BackendError, InputError
from echosight_runtime.models.backends.runner import Runner
from echosight_runtime.models.backends.tensorrt import (
    EngineSource,
    TensorRtRunner,
    import_cuda,
    import_tensorrt,
)
from echosight_runtime.models.bundle import NETWORKS, Bundle, NetworkName

BackendName = Literal["auto", "onnxruntime", "tensorrt"]
EngineBuilder = Callable[[Bundle, NetworkName], EngineSource]
log = logging.getLogger("echosight.backend")

# One window a call gains nothing from a batch on a CPU, and cannot feel its neighbours.
_CPU_BATCH = {"extractor": 1, "judge": 16}


@dataclass(frozen=True)
class Backend:
    name: str
    reason: str
    """Why this one was taken."""
    extractor: Runner
    judge: Runner

    def close(self) -> None:
        self.extractor.close()
        self.judge.close()


def open_backend(bundle: Bundle, wanted: BackendName, engines: EngineBuilder | None) -> Backend:
    if wanted not in get_args(BackendName):
        raise InputError(f"backend is {wanted!r}; expected {', '.join(get_args(BackendName))}")
    reason = "it was asked for"
    if wanted != "onnxruntime":
        try:
            return _on_tensorrt(
                bundle, engines, reason if wanted == "tensorrt" else "a GPU is ready"
            )
        except BackendError as error:
            if wanted == "tensorrt":
                raise
            reason = str(error)
    from echosight_runtime.models.backends.onnx_runtime import OnnxRunner

    log.info("using onnxruntime: %s", reason)
    runners = (
        OnnxRunner(
            bundle.folder / bundle.network(name).cpu_graph, bundle.network(name), _CPU_BATCH[name]
        )
        for name in NETWORKS
    )
    return Backend("onnxruntime", reason, *runners)


def _on_tensorrt(bundle: Bundle, engines: EngineBuilder | None, reason: str) -> Backend:
    import_cuda()  # first, because it fails far sooner than TensorRT loads
    import_tensorrt()
    if engines is None:
        raise BackendError("no engine builder was given")
    with ExitStack() as on_failure:
        runners = []
        for name in NETWORKS:
            runners.append(TensorRtRunner(engines(bundle, name), bundle.network(name)))
            on_failure.callback(runners[-1].close)
        on_failure.pop_all()
    log.info("using tensorrt: %s", reason)
    return Backend("tensorrt", reason, *runners)
