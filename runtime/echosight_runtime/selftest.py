"""Does this machine give the right answers, and how fast?"""

import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
from scipy import fft

from echosight_runtime.arrays import FloatArray
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.models.bundle import ANSWERS_FILE, NETWORKS

_GOVERNOR = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")


class Check(msgspec.Struct):
    name: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.name}: {self.detail}"


class SelfTest(msgspec.Struct):
    passed: bool
    bundle: str
    backend: str
    backend_reason: str
    checks: list[Check]
    latency_ms: dict[str, float]
    versions: dict[str, str]
    power_mode: str


def relative_errors(features: FloatArray, expected: FloatArray) -> FloatArray:
    return np.linalg.norm(features - expected, axis=1) / (np.linalg.norm(expected, axis=1) + 1e-9)


def known_answers(chain: Chain, every_batch: bool) -> list[Check]:
    """Engines have been known to be wrong at one batch size only, so the long form tries each."""
    stored, checks = chain.bundle.arrays(ANSWERS_FILE), []
    for name in NETWORKS:
        runner, tolerance = getattr(chain.backend, name), float(stored[f"{name}-tolerance"])
        windows, expected = stored[f"{name}-windows"].astype(np.float32), stored[f"{name}-features"]
        sizes = range(1, len(windows) + 1) if every_batch else (1, 6)
        errors = {n: relative_errors(runner(windows[-n:]), expected[-n:]).max() for n in sizes}
        wrong = [size for size, error in errors.items() if error > tolerance]
        detail = f"largest error {max(errors.values()):.4f} of {tolerance:.4f} allowed"
        checks.append(
            Check(name, not wrong, detail + f"; wrong at batch sizes {wrong}" * bool(wrong))
        )
    return checks


def refocuses_points(chain: Chain) -> Check:
    """The whole chain on a known blur. This also compiles every kernel that a chip needs."""
    sharp, blurred = _point_targets()
    gallery = chain.enrol([sharp], ["points"])
    [result] = chain.process([blurred], gallery)
    image = result.focused.image
    coherence = (
        abs(np.vdot(image, sharp.image)) / np.linalg.norm(image) / np.linalg.norm(sharp.image)
    )
    return Check("autofocus", bool(coherence > 0.9), f"coherence with the truth {coherence:.3f}")


def self_test(chain: Chain) -> SelfTest:
    checks = [*known_answers(chain, every_batch=True), refocuses_points(chain)]
    (sharp, blurred), stored = _point_targets(), chain.bundle.arrays(ANSWERS_FILE)
    gallery = chain.enrol([sharp], ["points"])
    windows = {name: stored[f"{name}-windows"].astype(np.float32) for name in NETWORKS}
    latency_ms = {
        "extractor, 1 window": _median_ms(
            lambda: chain.backend.extractor(windows["extractor"][:1])
        ),
        "judge, 6 windows": _median_ms(lambda: chain.backend.judge(windows["judge"][:6])),
        "whole chain, 128 px": _median_ms(lambda: chain.process([blurred], gallery)),
    }
    versions = {"python": platform.python_version(), "machine": platform.machine()}
    versions |= {
        name: metadata.version(name) for name in ("echosight", "numpy", "numba", "onnxruntime")
    }
    versions |= {
        n: sys.modules[n].__version__ for n in ("tensorrt", "tensorrt_rtx") if n in sys.modules
    }
    passed, backend = all(check.passed for check in checks), chain.backend
    return SelfTest(
        passed,
        chain.bundle.id,
        backend.name,
        backend.reason,
        checks,
        latency_ms,
        versions,
        power_mode(),
    )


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


def _point_targets() -> tuple[Chip, Chip]:
    rng = np.random.default_rng(0)
    scene = rng.standard_normal((128, 128, 2)) @ [1, 1j]
    scene[rng.integers(30, 98, 24), rng.integers(30, 98, 24)] += 40
    frequency = fft.fftfreq(128)
    spectrum = fft.fft(scene) * np.cos(np.pi * frequency)
    error = 50 * (frequency**2 - np.average(frequency**2, weights=np.cos(np.pi * frequency) ** 2))
    sharp, blurred = (fft.ifft(spectrum * np.exp(1j * e)).astype(np.complex64) for e in (0, error))
    return Chip(sharp, range_direction="up"), Chip(blurred, range_direction="up")


def _median_ms(action: Callable[[], object]) -> float:
    seconds = []
    for _ in range(50):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return round(1e3 * float(np.median(seconds)), 3)
