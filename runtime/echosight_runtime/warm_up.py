"""Compiling the autofocus kernels in a second process, so that a first run waits half as long."""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from echosight_runtime.backends.choice import open_backend
from echosight_runtime.bundle import Bundle
from echosight_runtime.chain import Chain
from echosight_runtime.chip import Chip
from echosight_runtime.focus.loop import prepare_round


@contextmanager
def compiling_in_background(say: Callable[[str], None]) -> Iterator[None]:
    """Do other work inside the block. When it ends, the kernels are in numba's cache."""
    if any(Path(prepare_round.stats.cache_path).glob("loop.prepare_round-*.nbi")):  # type: ignore[attr-defined]
        yield
        return
    say("compiling the inner loops, which happens once after installing")
    with subprocess.Popen([sys.executable, "-m", __name__]):
        yield


def _focus_a_blurred_point() -> None:
    spectrum = np.exp(60j * np.fft.fftfreq(64) ** 2 + 1j * np.pi * np.arange(64))
    image = np.tile(np.fft.ifft(spectrum), (16, 1)).astype(np.complex64)
    bundle = Bundle.load()
    chain = Chain(bundle, open_backend(bundle, "onnxruntime", None), threads=1)
    chain.process([Chip(image, range_direction="up")], None)


if __name__ == "__main__":
    gc.disable()  # collecting the compiler's garbage takes a tenth of this short life
    _focus_a_blurred_point()
