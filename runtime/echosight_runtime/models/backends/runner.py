"""The contract that every back end keeps."""

from abc import ABC, abstractmethod

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import BackendError
from echosight_runtime.models.bundle import Network

INPUT = "windows"
OUTPUT = "features"


class Runner(ABC):
    """Maps windows to features. Any thread may call it, until it is closed."""

    max_batch: int
    """Larger calls are split."""

    def __init__(self, network: Network) -> None:
        self.network, self.closed = network, False

    def __call__(self, windows: FloatArray) -> FloatArray:
        if self.closed:
            raise BackendError("the pipeline has been closed")
        expected = (1, *self.network.window_px)
        if windows.shape[1:] != expected or windows.dtype != np.float32:
            raise BackendError(
                f"expected float32 windows of {expected}, not {windows.dtype} {windows.shape[1:]}"
            )
        features = np.empty((len(windows), self.network.features), np.float32)
        for start in range(0, len(windows), self.max_batch):
            batch = slice(start, start + self.max_batch)
            features[batch] = self._run(np.ascontiguousarray(windows[batch]))
        if not np.isfinite(features).all():
            raise BackendError(
                "the network gave NaN or infinite features; run `echosight selftest`"
            )
        return features

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._release()

    @abstractmethod
    def _run(self, windows: FloatArray) -> FloatArray: ...

    @abstractmethod
    def _release(self) -> None: ...
