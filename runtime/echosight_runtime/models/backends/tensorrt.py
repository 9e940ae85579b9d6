"""The TensorRT back end, on pycuda.

pycuda aborts the process if a thread ends with a context still pushed. So the context is pushed
for each action and popped after it, and a runner that nobody closes does no harm.
"""

import importlib
import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, Protocol, TypeVar

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.backends.runner import INPUT, OUTPUT, Runner
from echosight_runtime.models.bundle import Network, Precision

Value = TypeVar("Value")


class EngineSource(Protocol):
    def __call__(self, rebuild: bool) -> bytes:
        """A serialised engine for this device, from a cache unless `rebuild`."""


def import_tensorrt() -> Any:
    for name in ("tensorrt", "tensorrt_rtx"):
        if module := _installed(name):
            return module
    raise BackendError(
        "TensorRT is not installed; on a Jetson it comes with JetPack (see docs/jetson.md)"
    )


def import_cuda() -> Any:
    """pycuda's driver module, initialised, with at least one device."""
    if not (cuda := _installed("pycuda.driver")):
        raise BackendError("TensorRT needs pycuda, from the `tensorrt` extra")
    try:
        cuda.init()
        checked(cuda.Device.count() or None, "finding a CUDA device")
    except cuda.Error as error:
        raise BackendError(f"CUDA cannot start: {error}") from error
    return cuda


def checked(value: Value | None, action: str) -> Value:
    """TensorRT reports most failures by returning None or False."""
    if value is None or value is False:
        raise BackendError(f"{action} failed")
    return value


@contextmanager
def reporting_failures() -> Iterator[None]:
    """The rest it raises as built-in errors: a constructor that fails gives a TypeError."""
    try:
        yield
    except BackendError:
        raise
    except (RuntimeError, TypeError, ValueError) as error:
        raise BackendError(f"TensorRT failed: {error}") from error


class TensorRtRunner(Runner):
    backend = "tensorrt"

    def __init__(
        self, source: EngineSource, network: Network, precision: Precision, max_batch: int
    ) -> None:
        super().__init__(network, precision, max_batch)
        self._trt, self._cuda = import_tensorrt(), import_cuda()
        self._held: dict[str, Any] = {}
        """Everything that owns device memory, in the order in which it was made."""
        self._one_caller = Lock()
        self._free = weakref.finalize(self, _free, self._cuda, self._held, self._one_caller)
        try:
            with _on_device(self._cuda):
                self._load(source)
                self._allocate()
        except BaseException:
            self.close()
            raise

    def _load(self, source: EngineSource) -> None:
        held = self._held
        held["logger"] = self._trt.Logger(self._trt.Logger.ERROR)
        held["runtime"] = self._trt.Runtime(held["logger"])
        held["engine"] = held["runtime"].deserialize_cuda_engine(source(rebuild=False))
        if held["engine"] is None:
            held["engine"] = checked(
                held["runtime"].deserialize_cuda_engine(source(rebuild=True)),
                "loading a freshly built engine",
            )
        held["context"] = checked(held["engine"].create_execution_context(), "creating a context")
        held["stream"] = self._cuda.Stream()

    def _allocate(self) -> None:
        held, network = self._held, self.network
        shapes = {
            INPUT: (network.channels, *network.window_px),
            OUTPUT: network.output_shape(network.window_px),
        }
        for name, shape in shapes.items():
            stated = tuple(held["engine"].get_tensor_shape(name))[1:]
            fits = len(stated) == len(shape) and all(
                side in (-1, wanted) for side, wanted in zip(stated, shape, strict=True)
            )
            if not fits or held["engine"].get_tensor_dtype(name) != self._trt.DataType.FLOAT:
                raise BackendError(f"the engine's {name} are not float32 {shape}")
            size = self.max_batch * math.prod(shape)
            held[f"host {name}"] = self._cuda.pagelocked_empty((size,), np.float32)
            held[f"device {name}"] = self._cuda.mem_alloc(held[f"host {name}"].nbytes)
            address = int(held[f"device {name}"])
            checked(held["context"].set_tensor_address(name, address), f"binding {name}")

    def _run(self, windows: FloatArray) -> FloatArray:
        with self._one_caller, _on_device(self._cuda):
            if not self._held:
                raise BackendError("the pipeline has been closed")
            return self._infer(windows)

    def _infer(self, windows: FloatArray) -> FloatArray:
        held, shape = self._held, (len(windows), *self.network.output_shape(windows.shape[2:]))
        context, stream = held["context"], held["stream"]
        inputs = held[f"host {INPUT}"][: windows.size]
        outputs = held[f"host {OUTPUT}"][: math.prod(shape)]
        inputs[:] = windows.ravel()
        checked(context.set_input_shape(INPUT, windows.shape), f"setting a shape {windows.shape}")
        self._cuda.memcpy_htod_async(held[f"device {INPUT}"], inputs, stream)
        checked(context.execute_async_v3(stream.handle), "running the engine")
        self._cuda.memcpy_dtoh_async(outputs, held[f"device {OUTPUT}"], stream)
        stream.synchronize()
        return outputs.reshape(shape).copy()

    def _release(self) -> None:
        self._free()


def _installed(name: str) -> Any:
    """The module, or None if it is absent."""
    try:
        return importlib.import_module(name)
    except Exception as error:  # one that was built against another numpy raises SystemError
        absent = isinstance(error, ModuleNotFoundError)
        if absent and getattr(error, "name", "") in (name, name.partition(".")[0]):
            return None
        raise BackendError(f"{name} cannot be loaded: {error}") from error


@cache
def _primary_context(device_type: Any) -> Any:
    """The context that TensorRT uses. It is kept, since pycuda would detach it once dropped."""
    return device_type(0).retain_primary_context()


@contextmanager
def _on_device(cuda: Any) -> Iterator[None]:
    try:
        context = _primary_context(cuda.Device)
        context.push()
        try:
            with reporting_failures():
                yield
        finally:
            context.pop()
    except cuda.Error as error:
        raise BackendError(f"CUDA failed: {error}") from error


def _free(cuda: Any, held: dict[str, Any], one_caller: Lock) -> None:
    with one_caller, _on_device(cuda):
        while held:
            held.popitem()  # the last made goes first
