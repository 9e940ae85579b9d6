"""Clocks and gauges."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]

# The kernel's own high-water mark, because a child's rusage starts from its parent's.
_GAUGED = """
import atexit, pathlib, sys
out = pathlib.Path(sys.argv.pop(1))
atexit.register(lambda: out.write_text(pathlib.Path("/proc/self/status").read_text()))
from echosight.cli import main
main()
"""


def seconds(action: Callable[..., object], *arguments: Any, **options: Any) -> float:
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def cold(*arguments: object, repeats: int = 1, env: dict[str, str] | None = None) -> Row:
    """The median time and the peak memory of a command in a new process."""
    with tempfile.NamedTemporaryFile() as status:
        call = [sys.executable, "-c", _GAUGED, status.name, *map(str, arguments)]
        options = {"check": True, "capture_output": True, "env": env}
        times = [seconds(subprocess.run, call, **options) for _ in range(repeats)]
        return {"s": float(np.median(times)), "peak_mb": memory_mb(Path(status.name), "VmHWM")}


def memory_mb(status: Path, field: str) -> float:
    line = next(line for line in status.read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024
