"""Compiled kernels on disk, each in a file that is named after all that went into it.

A file is never changed once it is written, so processes and installations can share the folder.
"""

import logging
import os
import pickle
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from echosight_runtime.acceleration.fingerprint import fingerprint
from echosight_runtime.files.atomic import whole_file
from echosight_runtime.files.pruning import mark_used, prune

MAX_CACHE_BYTES = 2**27
_VERSIONS = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)


def cache_folder() -> Path:
    if config.CACHE_DIR:  # from NUMBA_CACHE_DIR
        return Path(config.CACHE_DIR, "echosight")
    try:
        caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    except RuntimeError:  # a user with no home, who can then store nothing
        caches = os.devnull
    return Path(caches, "echosight", "kernels")


class KernelCache(NullCache):
    """Takes the place of numba's own cache in one kernel."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def holds_any(self) -> bool:
        return any(cache_folder().glob(f"{self._stem()}-*"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature)
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # absent or cut short: compile it
            _before_compiling(path.parent)
            return None
        mark_used(path)
        if self._kernel.targetoptions.get("no_cpython_wrapper"):
            return CompileResult._rebuild(context, *parts)
        return _rebuilt_for_python(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses within this process
            return
        path = self._path(signature)
        try:
            with whole_file(path) as draft:
                draft.write_bytes(dumps(compiled._reduce()))
        except OSError:
            _warn_once(path.parent)

    def _stem(self) -> str:
        processor = self._kernel.targetctx.codegen().magic_tuple()
        switches = config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE
        return (
            f"{self._kernel.__name__}-{fingerprint(self._kernel, processor, switches, _VERSIONS)}"
        )

    def _path(self, signature: Any) -> Path:
        return cache_folder() / f"{self._stem()}-{fingerprint(tuple(signature))}.nbc"


def _rebuilt_for_python(context: Any, library: Any, function: Any, *rest: Any) -> Any:
    """Most of a load goes on parsing bitcode, which only another kernel's compilation needs.

    So that waits. Until then numba is told only the name of the wrapper that Python calls.
    """
    name, kind, (machine_code, bitcode) = library
    names = parse_assembly(f'define void @"{function.llvm_cpython_wrapper_name}"() {{ ret void }}')
    library = name, kind, (machine_code, names.as_bitcode())
    compiled = CompileResult._rebuild(context, library, function, *rest)
    compiled.library._get_module_for_linking = cache(partial(parse_bitcode, bitcode))
    return compiled


@cache
def _before_compiling(folder: Path) -> None:
    logging.getLogger("echosight.kernels").info(
        "compiling inner loops, which is needed only on their first use"
    )
    prune(folder, r".*\.nbc", MAX_CACHE_BYTES)


@cache
def _warn_once(folder: Path) -> None:
    logging.getLogger(__name__).warning(
        "cannot write to %s, so every start compiles again; "
        "set NUMBA_CACHE_DIR to a folder that can be written",
        folder,
    )
