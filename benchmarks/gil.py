"""What share of its time a piece of work holds Python's global lock, by sampling.

A timer's signal runs a compiled handler, which asks the interpreter without disturbing it.
"""

import ctypes
import os
import signal
from collections.abc import Callable

import numba

INTERVAL_S = 200e-6

_libc = ctypes.CDLL(None)
_holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", _libc))
_add = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint64)(("eventfd_write", _libc))


def gil_share(work: Callable[[], object]) -> float:
    """The work must run on the main thread. No number of threads can speed up this share of it."""
    samples, held = os.eventfd(0), os.eventfd(1)  # a counter at zero cannot be read

    @numba.cfunc("void(intc)")
    def sample(_: int) -> None:
        _add(samples, 1)
        _add(held, _holds_gil())

    _libc.signal(signal.SIGALRM, sample.ctypes)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL_S, INTERVAL_S)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    share = (os.eventfd_read(held) - 1) / os.eventfd_read(samples)
    os.close(samples)
    os.close(held)
    return share
