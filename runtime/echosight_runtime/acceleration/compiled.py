"""The ways in which inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher

from echosight_runtime.acceleration.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

integer = cast(Callable[[Any], int], np.intp)
"""`int` for kernels. A constant passed through it does not make numba compile its callee again."""

_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL and assume finite input."""
    return _compiled(function, nogil=True, no_cfunc_wrapper=True)


def stage(function: Function) -> Function:
    """A part of one larger kernel. Pasting it there saves compiling it twice.

    Python can still call it, and it is then compiled by itself.
    """
    return _compiled(function, nogil=True, inline="always")


def gil_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, because handing it to another thread would take longer."""
    return _compiled(function, no_cfunc_wrapper=True)


def inner(function: Function) -> Function:
    """A kernel that only other kernels call. It needs no Python wrapper, so it compiles sooner."""
    return _compiled(function, **_UNWRAPPED)


def inner_no_alloc(function: Function) -> Function:
    """An inner kernel that neither makes nor returns arrays.

    It need not count references, which takes an atomic instruction for every view.
    """
    return _compiled(function, **_UNWRAPPED, _nrt=False)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether this kernel, as its sources now stand, has been compiled and stored before."""
    return KernelCache(function).holds_any()


class _Unwrapped(CPUDispatcher):
    def __call__(self, *arguments: Any) -> None:
        """numba would jump to a wrapper that is not there, and crash the interpreter."""
        raise TypeError(f"only kernels can call {self.__name__}; declare it with @kernel")


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(fastmath=True, error_model="numpy", **options)(function)
    dispatcher._cache = KernelCache(dispatcher)
    if options.get("no_cpython_wrapper"):
        dispatcher.__class__ = _Unwrapped
    return cast(Function, dispatcher)
