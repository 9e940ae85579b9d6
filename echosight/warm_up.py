"""Compiling the autofocus kernels in a second process, so that a first run waits half as long."""

import gc
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from echosight_runtime.acceleration.compiled import is_cached
from echosight_runtime.focus.correction import remove_phase
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.estimators.likelihood import most_probable
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.refocus import measure_chip
from echosight_runtime.focus.shortlist import shortlist


@contextmanager
def compiling_in_background(say: Callable[[str], None]) -> Iterator[None]:
    """Do other work inside the block. When it ends, the kernels are in the cache."""
    if is_cached(most_probable):
        yield
        return
    say("compiling the inner loops, which happens once after installing")
    with subprocess.Popen([sys.executable, "-m", __name__]):
        yield
        _compile_correction()  # this process's share, which it has time for while it waits


def _compile_correction() -> None:
    image, phase = np.ones((16, 16), np.complex64), np.zeros(16, np.float32)
    remove_phase(image, image[0], phase, phase, image.copy())


def _compile_search() -> None:
    _, aperture = measure_chip(np.ones((16, 16), np.complex64))
    proposals = named_estimators(None)(aperture)
    shortlist(aperture, proposals)
    corrected_versions(aperture, proposals, (16, 16))


if __name__ == "__main__":
    gc.disable()  # collecting the compiler's garbage takes a tenth of this short life
    _compile_search()
