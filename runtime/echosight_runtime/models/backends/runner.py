"""The contract that every back end keeps."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.bundle import Network, NetworkName, Precision

INPUT = "windows"
OUTPUT = "features"


class BatchSizes(NamedTuple):
    usual: int
    cpu: int
    """The most in one call. A lone window gains nothing there from a batch."""
    gpu: int


BATCH_SIZES: dict[NetworkName, BatchSizes] = {
    "extractor": BatchSizes(usual=1, cpu=1, gpu=16),
    "judge": BatchSizes(usual=6, cpu=16, gpu=16),
    "detector": BatchSizes(usual=1, cpu=1, gpu=1),
}


class NotFiniteError(BackendError):
    """A network ran, but overflowed."""


class Runner(ABC):
    """Maps windows to features. Any thread may call it, until it is closed."""

    backend: str

    def __init__(self, network: Network, precision: Precision, max_batch: int) -> None:
        """Calls with more than `max_batch` windows are split."""
        self.network, self.precision, self.max_batch = network, precision, max_batch
        self.closed = False

    @property
    def description(self) -> str:
        return f"{self.backend} {self.precision}"

    def __call__(self, windows: FloatArray) -> FloatArray:
        if self.closed:
            raise BackendError("the pipeline has been closed")
        network = self.network
        if windows.dtype != np.float32 or not network.takes(windows.shape[1:]):
            smaller = f", or less by multiples of {network.multiple_px}" if network.stride else ""
            raise BackendError(
                f"expected float32 windows of {(network.channels, *network.window_px)}{smaller}, "
                f"not {windows.dtype} {windows.shape[1:]}"
            )
        if 0 < len(windows) <= self.max_batch:  # a dense network's features are too large to copy
            features = self._run(np.ascontiguousarray(windows))
        else:
            features = np.empty((len(windows), *network.output_shape(windows.shape[2:])), "f4")
            for start in range(0, len(windows), self.max_batch):
                batch = slice(start, start + self.max_batch)
                features[batch] = self._run(np.ascontiguousarray(windows[batch]))
        # Both of these find any NaN, and sooner than `isfinite` and `all` would.
        if features.size and not math.isfinite(
            features.item(features.argmax()) - features.item(features.argmin())
        ):
            raise NotFiniteError(
                "the network gave NaN or infinite features; run `echosight selftest`"
            )
        return features

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._release()

    @abstractmethod
    def _run(self, windows: FloatArray) -> FloatArray:
        """Return features that the caller may keep."""

    @abstractmethod
    def _release(self) -> None: ...
