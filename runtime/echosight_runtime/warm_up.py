"""Compiling the autofocus kernels in a second process, so that a first run waits half as long."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from echosight_runtime.focus import likelihood
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.tiling import choose_tiles


@contextmanager
def compiling_in_background(say: Callable[[str], None]) -> Iterator[None]:
    """Do other work inside the block. When it ends, the kernels are in numba's cache."""
    if any(Path(likelihood._relay.stats.cache_path).glob("likelihood._relay-*.nbi")):  # type: ignore[attr-defined]
        yield
        return
    say("compiling the inner loops, which happens once after installing")
    with subprocess.Popen([sys.executable, "-m", __name__]):
        yield


if __name__ == "__main__":
    image = np.random.default_rng(0).standard_normal((32, 64), np.float32).view(np.complex64)
    aperture = measure_aperture(image, np.ones(32, np.complex64), choose_tiles(image))
    corrected_versions(aperture, named_estimators(None)(aperture), (32, 64))
