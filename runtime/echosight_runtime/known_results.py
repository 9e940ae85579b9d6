"""A simulated chip with a known blur, and what each step must make of it from its raw pixels.

These answers prove the code that a board has compiled. They do not depend on a bundle's weights.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from numpy import fft
from numpy.typing import ArrayLike

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.measurements import PAIR
from echosight_runtime.focus.phase import without_shift
from echosight_runtime.focus.refocus import measure_chip
from echosight_runtime.recognition.window import Framing, cut_window

SIDE_PX = 96
CENTRE = 0.25  # of the azimuth spectrum, in cycles a pixel
DEFOCUS_RAD = 50.0  # times the square of the frequency

# The root mean square of each, as the plain numpy in tests/focus_oracles.py gives it.
JUDGE_WINDOWS = (0.6994, 0.5676)
MEASUREMENTS = {
    "cost_fall": 2.3604,
    "significance": 2.1688,
    "votes": 1.2947,
    "cost_level": 0.5813,
    "lines": 0.2231,
    "bins": 0.4055,
    "misfit": 0.9558,
    "roughness": 1.0441,
    "narrowness": 1.4159,
    "line_likeness": 1.0193,
    "bright_fall": 1.3819,
    "sharpness": 1.1738,
    "brightness": 0.4723,
    "bright_lines": 0.7843,
    "spectrum_ripple": 0.3882,
    "phase_terms": 1.1443,
}
# The same of each quarter of the extractor's window, as the extractor was trained on it.
WINDOW_QUARTERS = (0.4276, 0.4323, 0.4485, 0.4827)


class Check(msgspec.Struct):
    name: str
    passed: bool
    detail: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.name}: {self.detail}"


class Targets(NamedTuple):
    sharp: Chip
    blurred: Chip


def point_targets(count: int = 24) -> Targets:
    """Bright points in speckle, seen through a tapered aperture that is off centre."""
    rng = np.random.RandomState(count)  # unlike a Generator's, its numbers never change
    scene = rng.standard_normal((SIDE_PX, SIDE_PX, 2)) @ [1, 1j]
    scene[tuple(rng.randint(24, SIDE_PX - 24, (2, count)))] += 40
    frequency = fft.fftfreq(SIDE_PX)
    taper = np.cos(np.pi * frequency)
    error = DEFOCUS_RAD * (frequency**2 - np.average(frequency**2, weights=taper**2))
    carrier = np.exp(2j * np.pi * CENTRE * np.arange(SIDE_PX))
    images = (fft.ifft(fft.fft(scene) * taper * np.exp(1j * each)) for each in (0, error))
    return Targets(
        *(Chip((i * carrier).astype(np.complex64), range_direction="up") for i in images)
    )


def check_results(chain: Chain) -> list[Check]:
    """This also compiles, or loads, every kernel that a chip needs."""
    targets = point_targets()
    return [*_check_steps(targets), *_check_chain(targets, chain)]


def _check_steps(targets: Targets) -> Iterator[Check]:
    carrier, aperture = measure_chip(clean_pixels(targets.blurred, "up").values)
    yield _near("carrier", [carrier.centre, carrier.drift], [CENTRE, 0], 0.01)
    error = (DEFOCUS_RAD * fft.fftfreq(aperture.bins) ** 2).astype(np.float32)
    error = without_shift(error, aperture.weight)
    misses = [aperture.rms(each - error) for each in named_estimators(None)(aperture)]
    yield _near("estimators", misses, 0, 0.2)
    windows, evidence, _ = corrected_versions(aperture, np.stack([0 * error, error]), (32, 64))
    [pair] = evidence[0, 1].view(PAIR)
    found = [*map(_rms, windows), *(_rms(pair[name]) for name in MEASUREMENTS)]
    yield _near("evidence", found, [*JUDGE_WINDOWS, *MEASUREMENTS.values()], 0.01)
    window = cut_window(np.abs(targets.sharp.image), Framing((72.0, 72.0), 8.0), 64)
    quarters = window.reshape(2, 32, 2, 32).swapaxes(1, 2).reshape(4, -1)
    yield _near("window", [_rms(quarter) for quarter in quarters], WINDOW_QUARTERS, 0.002)


def _check_chain(targets: Targets, chain: Chain) -> Iterator[Check]:
    gallery = chain.enrol([point_targets(4).sharp, targets.sharp], ["few", "many"])
    sharp, blurred = results = chain.process(targets, gallery)
    coherence = _coherence(blurred.focused.image, targets.sharp.image)
    passed = coherence > 0.95 and np.array_equal(sharp.focused.image, targets.sharp.image)
    yield Check("autofocus", passed, blurred.error or f"coherence with the truth {coherence:.3f}")
    names = [result.prediction.nearest if result.prediction else None for result in results]
    yield Check("naming", names == ["many"] * 2, f"24 points are named {names[0]} and {names[1]}")


def _near(name: str, found: ArrayLike, expected: ArrayLike, allowed: float) -> Check:
    error = float(np.abs(np.subtract(found, expected)).max())
    return Check(name, error <= allowed, f"largest error {error:.4f} of {allowed:.4f} allowed")


def _rms(values: FloatArray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _coherence(first: ComplexArray, second: ComplexArray) -> float:
    return float(abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second))
