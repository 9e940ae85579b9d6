"""Does this machine give the right answers, and how fast?"""

import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np

from echosight_runtime.chain import Chain
from echosight_runtime.known_results import SIDE_PX, check_results, point_targets
from echosight_runtime.known_results import Check as Check
from echosight_runtime.models.known_answers import check_answers

TIMED_WINDOWS = {"judge": 6}
"""A chip shows the judge several versions at once. Other networks are timed on one window."""
_GOVERNOR = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")


class SelfTest(msgspec.Struct):
    passed: bool
    bundle: str
    backend: str
    backend_reason: str
    checks: list[Check]
    latency_ms: dict[str, float]
    versions: dict[str, str]
    power_mode: str


def self_test(chain: Chain) -> SelfTest:
    checks, latency_ms = [], {}
    for name in chain.bundle.networks:
        runner, known = chain.backend.runner(name), chain.bundle.known_answers(name)
        passed, detail = check_answers(runner, known)
        checks.append(Check(name, passed, f"{runner.description}, {detail}"))
        windows = known.windows[: TIMED_WINDOWS.get(name, 1)]
        label = f"{name}, {len(windows)} window{'s' * (len(windows) > 1)}"
        latency_ms[label] = _median_ms(partial(runner, windows))
    checks += check_results(chain)
    sharp, blurred = point_targets()
    gallery = chain.enrol([sharp], ["points"])
    latency_ms[f"whole chain, {SIDE_PX} px"] = _median_ms(
        partial(chain.process, [blurred], gallery)
    )
    return SelfTest(
        all(check.passed for check in checks),
        chain.bundle.id,
        chain.backend.name,
        chain.backend.reason,
        checks,
        latency_ms,
        _versions(),
        power_mode(),
    )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "machine": platform.machine()}
    versions |= {name: metadata.version(name) for name in ("echosight", "numpy", "numba")}
    loaded = (name for name in ("onnxruntime", "tensorrt", "tensorrt_rtx") if sys.modules.get(name))
    return versions | {name: sys.modules[name].__version__ for name in loaded}


def power_mode() -> str:
    """A Jetson's mode as nvpmodel names it, or else the processor's frequency governor."""
    if tool := shutil.which("nvpmodel"):
        answer = subprocess.run(
            [tool, "-q"], capture_output=True, text=True, timeout=10, check=False
        )
        if modes := [
            line.split(":", 1)[1] for line in answer.stdout.splitlines() if "Power Mode:" in line
        ]:
            return modes[0].strip()
    return f"{_GOVERNOR.read_text().strip()} governor" if _GOVERNOR.exists() else "unknown"


def _median_ms(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(50):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
        if sum(seconds) > 1:  # on a slow machine, a few runs will do
            break
    return round(1e3 * float(np.median(seconds)), 3)
