"""The ways in which inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

integer = cast(Callable[[Any], int], np.intp)
"""`int` for kernels. A constant passed through it does not make numba compile its callee again."""

_SHARED = {"cache": True, "fastmath": True, "error_model": "numpy"}
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL and assume finite input."""
    return cast(Function, numba.njit(**_SHARED, nogil=True, no_cfunc_wrapper=True)(function))


def stage(function: Function) -> Function:
    """A part of one larger kernel. Pasting it there saves compiling it twice.

    Python can still call it, and it is then compiled by itself.
    """
    return cast(Function, numba.njit(**_SHARED, nogil=True, inline="always")(function))


def gil_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, because handing it to another thread would take longer."""
    return cast(Function, numba.njit(**_SHARED, no_cfunc_wrapper=True)(function))


def inner(function: Function) -> Function:
    """A kernel that only other kernels call. It needs no Python wrapper, so it compiles sooner."""
    return cast(Function, numba.njit(**_SHARED, **_UNWRAPPED)(function))


def inner_no_alloc(function: Function) -> Function:
    """An inner kernel that neither makes nor returns arrays.

    It need not count references, which takes an atomic instruction for every view.
    """
    return cast(Function, numba.njit(**_SHARED, **_UNWRAPPED, _nrt=False)(function))
