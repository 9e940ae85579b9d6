"""Compiling the autofocus kernels in a second process, so that a first run waits half as long."""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from echosight_runtime.acceleration.compiled import is_cached
from echosight_runtime.chain import Chain
from echosight_runtime.focus.loop import Gate, prepare_round
from echosight_runtime.focus.refocus import correct, survey
from echosight_runtime.models.backends.choice import open_backend
from echosight_runtime.models.bundle import Bundle


@contextmanager
def compiling_in_background(say: Callable[[str], None]) -> Iterator[None]:
    """Do other work inside the block. When it ends, the kernels are in numba's cache."""
    if is_cached(prepare_round):
        yield
        return
    say("compiling the inner loops, which happens once after installing")
    with subprocess.Popen([sys.executable, "-m", __name__]):
        yield
        _compile_correction()  # this process's share, which it has time for while it waits


def _compile_correction() -> None:
    image, phase = np.ones((16, 16), np.complex64), np.zeros(16, np.float32)
    correct(image, False, 1.0, image[0], phase, phase)


def _compile_search() -> None:
    spectrum = np.exp(60j * np.fft.fftfreq(64) ** 2 + 1j * np.pi * np.arange(64))
    blurred_points = np.tile(np.fft.ifft(spectrum), (16, 1)).astype(np.complex64)
    *_, aperture = survey(blurred_points)
    bundle = Bundle.load()
    Chain(bundle, open_backend(bundle, "onnxruntime", None), threads=1).loop(aperture, Gate())


if __name__ == "__main__":
    gc.disable()  # collecting the compiler's garbage takes a tenth of this short life
    _compile_search()
