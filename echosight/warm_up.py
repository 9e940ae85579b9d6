"""Compiling the autofocus kernels in a second process, so that a first run waits half as long."""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from echosight.pipeline import Pipeline
from echosight_runtime.acceleration.compiled import is_cached
from echosight_runtime.focus.aperture import TERMS, Aperture
from echosight_runtime.focus.correction import remove_phase
from echosight_runtime.focus.estimators import ESTIMATORS
from echosight_runtime.focus.estimators.likelihood import most_probable
from echosight_runtime.focus.evidence import corrected_versions


@contextmanager
def compiling_in_background() -> Iterator[None]:
    """Do other work inside the block. When it ends, the kernels are in the cache."""
    if is_cached(most_probable):
        yield
        return
    with subprocess.Popen([sys.executable, "-m", __name__]):
        yield


def _compile_later_steps() -> None:
    """The other process compiles a chip's steps from the first, so this begins at the last."""
    image, phases = np.ones((16, 16), np.complex64), np.zeros((TERMS, 16), np.float32)
    weight = np.full(16, 1 / 16, np.float32)
    aperture = Aperture(np.ones((1, 16, 2, 16), np.float32), weight, phases, 1.0, 1.0)
    remove_phase(image, image[0], phases[0], weight, image.copy())
    corrected_versions(aperture, phases, (16, 16))
    ESTIMATORS["pga"](aperture)


def _compile_scenes() -> None:
    """Points under a vibration whose echoes lie too far off for a tile."""
    rng, frequency = np.random.default_rng(0), np.fft.fftfreq(320)
    scene = rng.standard_normal((64, 320)) + 60 * (rng.random((64, 320)) < 0.004)
    aperture = np.cos(np.pi * frequency) * np.exp(1.2j * np.cos(120 * np.pi * frequency))
    with Pipeline(threads=1) as pipeline:
        pipeline.focus([np.fft.ifft(np.fft.fft(scene) * aperture)], range_direction="up")


if __name__ == "__main__":
    gc.disable()  # collecting the compiler's garbage takes a tenth of this short life
    _compile_later_steps()
    _compile_scenes()
