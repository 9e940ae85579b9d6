"""A hash of everything that decides what a kernel compiles to.

numba looks only at the file that holds a kernel, yet it pastes in the functions and constants
of other files. This follows them all, and ignores paths, times, comments and unrelated code.
"""

import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic


def fingerprint(*things: Any) -> str:
    """Of kernels, numba's types and plain values."""
    return hashlib.sha256("\0".join(_describe(things, set())).encode()).hexdigest()[:24]


def _describe(thing: Any, seen: set[FunctionType]) -> Iterator[str]:
    if isinstance(thing, Dispatcher):
        yield repr(sorted(thing.targetoptions.items()))
        yield from _describe_function(thing.py_func, seen)
    elif isinstance(thing, _Intrinsic):
        yield f"{thing.__name__} {_source_hash(thing.__module__)}"
    elif isinstance(thing, CodeType):
        yield repr((thing.co_code, thing.co_names, thing.co_varnames))
        yield from _describe(thing.co_consts, seen)
    elif isinstance(thing, types.BaseTuple):
        yield from _describe((getattr(thing, "instance_class", None), *thing), seen)
    elif isinstance(thing, tuple):
        yield f"{len(thing)} {getattr(thing, '_fields', '')}"
        for item in thing:
            yield from _describe(item, seen)
    elif isinstance(thing, np.ndarray):
        yield repr((thing.dtype, thing.shape, thing.tobytes()))
    elif isinstance(thing, ModuleType):
        yield thing.__name__
    elif isinstance(thing, type | FunctionType):
        record = getattr(thing, "_fields", None), getattr(thing, "_field_defaults", None)
        yield repr((thing.__module__, thing.__qualname__, record))
    else:
        yield repr(thing)


def _describe_function(function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    yield f"{function.__module__}.{function.__qualname__}"
    if function in seen:
        return
    seen.add(function)
    names = sorted(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    for each in used:  # which grows, to take in what is reached as `module.name`
        if isinstance(each, ModuleType) and each.__name__.split(".")[0] != "numpy":
            members = (vars(each)[name] for name in names if name in vars(each))
            used += [member for member in members if not any(member is old for old in used)]
    yield from _describe((function.__code__, function.__defaults__, *used), seen)


def _names(code: CodeType) -> set[str]:
    nested = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)


@cache
def _source_hash(module: str) -> str:
    """Intrinsics and the operators of their types are in LLVM's terms, so files count whole."""
    shared = (Path(__file__).with_name(name) for name in ("vector.py", "tile.py"))
    files = (Path(str(sys.modules[module].__file__)), *shared)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
