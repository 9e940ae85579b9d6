"""Stand-ins for TensorRT and pycuda that really compute, and that object to any misuse.

Device memory is host memory reached only by address. Work queued on a stream happens at
`synchronize`, and not before. The engine is its ONNX graph, run by onnxruntime.
"""

import ctypes
import enum
import functools
import json
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import onnxruntime


class CudaError(Exception):
    pass


class FakeGpu:
    def __init__(self, version="10.3.0", device="Orin"):
        self.version, self.device = version, device
        self.calls = set()
        """(class, method, number of arguments), for checking against the real bindings."""
        self.failing = set()
        self.wrong_at_batch = self.poison = None
        self.wrong_precisions = set()
        self.builds = self.allocations = 0
        self.current = set()
        """The threads in which a context is pushed."""
        self.memory = weakref.WeakValueDictionary()
        self.pinned = []
        self.faults = []
        self.modules = {"tensorrt": _tensorrt(self), "pycuda.driver": _driver(self)}

    def need_context(self):
        if threading.get_ident() not in self.current:
            raise CudaError("invalid device context")

    def view(self, address, shape):
        assert 4 * np.prod(shape) <= self.memory[address].size, "past the end of an allocation"
        return _array_at(address, shape)

    def enqueue(self, stream, work):
        self.streams[stream].queue.append(work)


class OnMockDriver(FakeGpu):
    """Only TensorRT is a stand-in. The real pycuda runs on board/mock_cuda.c."""

    def __init__(self):
        super().__init__()
        self.driver = ctypes.CDLL("libcuda.so.1")

    def need_context(self):
        assert self.driver.mock_depth(), "TensorRT was called with no context"

    def view(self, address, shape):
        return _array_at(address, shape)

    def enqueue(self, stream, work):
        work()


def _array_at(address, shape):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)


def _recorded(gpu):
    """Notes each call, and makes it fail the way TensorRT does if its name is in `failing`."""

    def record(kind):
        def wrap(name, method):
            @functools.wraps(method)
            def call(self, *arguments):
                gpu.calls.add((kind.__name__, name, len(arguments)))
                return None if name in gpu.failing else method(self, *arguments)

            return call

        for name, method in list(vars(kind).items()):
            if callable(method) and (
                (name == "__init__" and kind.__name__[0] != "I") or name[0] != "_"
            ):
                setattr(kind, name, wrap(name, method))
        return kind

    return record


def _tensorrt(gpu):
    recorded = _recorded(gpu)
    flags = enum.IntEnum("Flags", {"STRONGLY_TYPED": 1 if gpu.version < "11" else 0})

    @recorded
    class Logger:
        ERROR = 1

        def __init__(self, severity):
            self.severity = severity

    @recorded
    class IOptimizationProfile:
        def set_shape(self, name, least, usual, most):
            assert all(a <= b <= c for a, b, c in zip(least, usual, most, strict=True))
            self.limits = (least, most)

    @recorded
    class ITimingCache:
        def __init__(self, content):
            self.content = content

        def serialize(self):
            return self.content

    @recorded
    class IBuilderConfig:
        flags = frozenset({"TF32"})

        def clear_flag(self, flag):
            self.flags -= {flag}

        def set_memory_pool_limit(self, pool, size):
            assert size > 0

        def add_optimization_profile(self, profile):
            self.profile = profile
            return 0

        def create_timing_cache(self, content):
            return ITimingCache(content) if not content.strip(b"t") else None

        def set_timing_cache(self, cache, ignore_mismatch):
            self.cache = cache
            return not ignore_mismatch

    @recorded
    class OnnxParser:
        num_errors = 0

        def __init__(self, network, logger):
            self.network = network

        def parse(self, graph):
            self.network.graph = graph
            return True

        def get_error(self, index):
            raise IndexError(index)

    @recorded
    class Builder:
        def __init__(self, logger):
            if "Builder" in gpu.failing:
                raise TypeError("pybind11::init(): factory function returned nullptr")

        def create_network(self, chosen):
            assert chosen == 1 << flags.STRONGLY_TYPED
            return SimpleNamespace()

        def create_builder_config(self):
            return IBuilderConfig()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def build_serialized_network(self, network, config):
            assert "TF32" not in config.flags, "float32 would be rounded to 10 bits"
            gpu.builds += 1
            config.cache.content += b"t"
            return (
                json.dumps([gpu.version, gpu.device, config.profile.limits]).encode()
                + b"\n"
                + network.graph
            )

    @recorded
    class IExecutionContext:
        def __init__(self, engine):
            self.engine, self.addresses, self.shape = engine, {}, None

        def set_tensor_address(self, name, address):
            self.addresses[name] = address
            return type(address) is int

        def set_input_shape(self, name, shape):
            self.shape = shape
            least, most = self.engine.limits
            return name == "windows" and np.array_equal(np.clip(shape, least, most), shape)

        def execute_async_v3(self, handle):
            gpu.need_context()
            shape = self.shape

            def execute():
                [features] = self.engine.session.run(
                    None, {"windows": gpu.view(self.addresses["windows"], shape)}
                )
                if shape[0] == gpu.wrong_at_batch or self.engine.precision in gpu.wrong_precisions:
                    features = features[::-1, ::-1]
                gpu.view(self.addresses["features"], features.shape)[...] = gpu.poison or features

            gpu.enqueue(handle, execute)
            return True

    @recorded
    class ICudaEngine:
        def __init__(self, graph, limits):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            self.session, self.limits = onnxruntime.InferenceSession(graph, options), limits
            self.precision = (
                "int8"
                if b"windows.dq" in graph
                else "float16"
                if b"windows.16" in graph
                else "float32"
            )

        def create_execution_context(self):
            return IExecutionContext(self)

        def get_tensor_shape(self, name):
            least, most = self.limits
            blank = np.zeros(least, "f4")
            values = blank if name == "windows" else self.session.run([name], {"windows": blank})[0]
            return (
                (-1, *values.shape[1:]) if least[2:] == most[2:] else (-1, len(values[0]), -1, -1)
            )

        def get_tensor_dtype(self, name):
            return "float"

    @recorded
    class Runtime:
        def __init__(self, logger):
            self.logger = logger

        def deserialize_cuda_engine(self, content):
            gpu.need_context()
            stamp, _, graph = content.partition(b"\n")
            version, device, limits = json.loads(stamp)
            assert (version, device) == (gpu.version, gpu.device), "a foreign engine was loaded"
            return ICudaEngine(graph, limits)

    return SimpleNamespace(
        **{kind.__name__: kind for kind in (Logger, Builder, OnnxParser, Runtime)},
        __name__="tensorrt",
        __version__=gpu.version,
        NetworkDefinitionCreationFlag=flags,
        BuilderFlag=SimpleNamespace(TF32="TF32"),
        MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        DataType=SimpleNamespace(FLOAT="float"),
    )


def _driver(gpu):
    gpu.streams = weakref.WeakValueDictionary()

    class Allocation:
        def __init__(self, size):
            gpu.need_context()
            self.block, self.size = np.full(size // 4, np.nan, "f4"), size
            gpu.memory[int(self)] = self
            gpu.allocations += 1

        def __int__(self):
            return self.block.ctypes.data

        def __del__(self):
            if threading.get_ident() not in gpu.current:
                gpu.faults.append("device memory was freed outside its context")

    class Stream:
        def __init__(self):
            gpu.need_context()
            self.queue, self.handle = [], id(self)
            gpu.streams[self.handle] = self

        def synchronize(self):
            gpu.need_context()
            while self.queue:
                self.queue.pop(0)()

    def pagelocked_empty(shape, dtype):
        gpu.need_context()
        gpu.pinned.append(np.full(shape, np.nan, dtype))
        return gpu.pinned[-1]

    def copy(host, device, stream, to_device):
        gpu.need_context()
        assert host.flags.c_contiguous
        assert any(np.shares_memory(host, block) for block in gpu.pinned), "not pinned"
        pair = (gpu.view(int(device), host.shape), host)
        stream.queue.append(lambda: np.copyto(*(pair if to_device else pair[::-1])))

    class Device:
        count = staticmethod(lambda: 1)

        def __init__(self, number):
            assert number == 0

        def name(self):
            return gpu.device

        def compute_capability(self):
            return (8, 7)

        def retain_primary_context(self):
            return SimpleNamespace(
                push=lambda: gpu.current.add(threading.get_ident()),
                pop=lambda: gpu.current.remove(threading.get_ident()),
            )

    return SimpleNamespace(
        Error=CudaError,
        init=lambda: None,
        Device=Device,
        Stream=Stream,
        mem_alloc=Allocation,
        pagelocked_empty=pagelocked_empty,
        memcpy_htod_async=lambda device, host, stream: copy(host, device, stream, True),
        memcpy_dtoh_async=lambda host, device, stream: copy(host, device, stream, False),
    )
