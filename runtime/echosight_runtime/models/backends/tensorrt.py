"""The TensorRT back end, on pycuda.

A CUDA context belongs to one thread, so one thread makes, uses and frees everything here.
"""

import importlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.backends.runner import INPUT, OUTPUT, Runner
from echosight_runtime.models.bundle import Network

MAX_BATCH = 16
Value = TypeVar("Value")


class EngineSource(Protocol):
    def __call__(self, rebuild: bool) -> bytes:
        """A serialised engine for this device, from a cache unless `rebuild`."""


def import_tensorrt() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise BackendError(
        "TensorRT is not installed; on a Jetson it comes with JetPack (see docs/jetson.md)"
    )


def import_cuda() -> Any:
    """pycuda's driver module, initialised, with at least one device."""
    try:
        cuda = importlib.import_module("pycuda.driver")
    except ModuleNotFoundError as error:
        raise BackendError("TensorRT needs pycuda, from the `tensorrt` extra") from error
    except ImportError as error:
        raise BackendError(f"pycuda cannot load CUDA: {error}") from error
    try:
        cuda.init()
        checked(cuda.Device.count() or None, "finding a CUDA device")
    except cuda.Error as error:
        raise BackendError(f"CUDA cannot start: {error}") from error
    return cuda


def checked(value: Value | None, action: str) -> Value:
    """TensorRT reports failure by returning None or False."""
    if value is None or value is False:
        raise BackendError(f"{action} failed")
    return value


class TensorRtRunner(Runner):
    max_batch = MAX_BATCH

    def __init__(self, source: EngineSource, network: Network) -> None:
        super().__init__(network)
        self._trt, self._cuda = import_tensorrt(), import_cuda()
        self._owner = ThreadPoolExecutor(1, "tensorrt")
        self._cleanup = ExitStack()
        self._held: dict[str, Any] = {}
        try:
            self._on_owner(self._open, source)
        except BaseException:
            self.close()
            raise

    def _run(self, windows: FloatArray) -> FloatArray:
        return self._on_owner(self._infer, windows)

    def _release(self) -> None:
        try:
            self._on_owner(self._cleanup.close)
        finally:
            self._owner.shutdown()

    def _on_owner(self, action: Callable[..., Value], *arguments: Any) -> Value:
        try:
            return self._owner.submit(action, *arguments).result()
        except self._cuda.Error as error:
            raise BackendError(f"CUDA failed: {error}") from error

    def _open(self, source: EngineSource) -> None:
        cuda = self._cuda
        device_context = cuda.Device(0).retain_primary_context()  # the one that TensorRT uses
        device_context.push()
        self._cleanup.callback(device_context.pop)
        # Whatever holds device memory must go while the context is still current.
        self._cleanup.callback(self._drop_held)
        held = self._held
        held["logger"] = self._trt.Logger(self._trt.Logger.ERROR)
        held["runtime"] = checked(self._trt.Runtime(held["logger"]), "creating a TensorRT runtime")
        held["engine"] = held["runtime"].deserialize_cuda_engine(source(rebuild=False))
        if held["engine"] is None:
            rebuilt = held["runtime"].deserialize_cuda_engine(source(rebuild=True))
            held["engine"] = checked(rebuilt, "loading a freshly built engine")
        held["context"] = checked(held["engine"].create_execution_context(), "creating a context")
        held["stream"] = cuda.Stream()
        shapes = {INPUT: (1, *self.network.window_px), OUTPUT: (self.network.features,)}
        for name, shape in shapes.items():
            stated = tuple(held["engine"].get_tensor_shape(name))[1:]
            if stated != shape or held["engine"].get_tensor_dtype(name) != self._trt.DataType.FLOAT:
                raise BackendError(f"the engine's {name} are not float32 {shape}")
            host = held[f"host {name}"] = cuda.pagelocked_empty((MAX_BATCH, *shape), np.float32)
            device = held[f"device {name}"] = cuda.mem_alloc(host.nbytes)
            checked(held["context"].set_tensor_address(name, int(device)), f"binding {name}")

    def _drop_held(self) -> None:
        while self._held:
            self._held.popitem()  # the last made goes first

    def _infer(self, windows: FloatArray) -> FloatArray:
        held, count = self._held, len(windows)
        context, stream = held["context"], held["stream"]
        inputs, outputs = held[f"host {INPUT}"][:count], held[f"host {OUTPUT}"][:count]
        inputs[...] = windows
        checked(context.set_input_shape(INPUT, windows.shape), f"setting a batch of {count}")
        self._cuda.memcpy_htod_async(held[f"device {INPUT}"], inputs, stream)
        checked(context.execute_async_v3(stream.handle), "running the engine")
        self._cuda.memcpy_dtoh_async(outputs, held[f"device {OUTPUT}"], stream)
        stream.synchronize()
        return outputs.copy()
