"""Training cases made as the loop makes them: real estimates, ranked against a known truth."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators import ESTIMATORS, named_estimators
from echosight_runtime.focus.estimators.pga import PhaseGradient
from echosight_runtime.focus.evidence import Versions, corrected_versions
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.refocus import measure_chip
from echosight_simulation.motion import blurred, random_phase_error
from echosight_train.dafi.truths import Truths

IN_FOCUS_SHARE = 0.35
MAGNITUDE_SHARE = 0.1


@dataclass(frozen=True)
class ProposalCases:
    truths: Truths
    window_px: tuple[int, int]

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray, ...]:
        cases = []
        for index in range(size):
            if index % 2 == 0:
                truth = self.truths.draw(rng)
            cases.append(self._case(truth, rng))
        windows, evidence = zip(*((each.windows, each.evidence) for each, _ in cases), strict=True)
        return np.stack(windows), np.stack(evidence), np.stack([quality for _, quality in cases])

    def _case(self, truth: ComplexArray, rng: Rng) -> tuple[Versions, FloatArray]:
        rms_rad = 0.0 if rng.random() < IN_FOCUS_SHARE else np.exp(rng.uniform(-0.9, 1.3))
        truth, image = cropped(truth), cropped(blurred(truth, rms_rad, rng) if rms_rad else truth)
        (*_, phasors), aperture = measure_chip(image)
        aperture = aperture._replace(spectra=aperture.spectra * float(rng.lognormal(0, 0.04)))
        proposals = named_estimators(None)(aperture)
        strays = [_wild_pga(aperture, rng), _stray(aperture, proposals, rng)]
        phases = np.array([np.zeros(aperture.bins), *proposals, *strays], np.float32)
        versions = corrected_versions(aperture, phases, self.window_px)
        if rng.random() < MAGNITUDE_SHARE:
            versions = versions.without_phase()
        return versions, qualities(image * phasors, truth * phasors, phases)


def cropped(image: ComplexArray) -> ComplexArray:
    """Less the ends, where a blur wraps round and leaves marks that a network would learn."""
    margin = min(8, image.shape[1] // 6)
    return np.ascontiguousarray(image[:, margin:-margin])


def qualities(image: ComplexArray, truth: ComplexArray, phases: FloatArray) -> FloatArray:
    """The squared coherence with the truth that each correction would give, at its best shift."""
    bins = image.shape[1]
    cross = (fft.fft(image) * fft.fft(truth).conj()).sum(axis=0)
    cross /= bins * np.linalg.norm(image) * np.linalg.norm(truth)
    turns = np.exp(-1j * np.array([spread_phase(phase, bins) for phase in phases]))
    match = np.abs(fft.fft(fft.fftshift(cross * turns, 1), 8 * bins)) ** 2
    near = np.abs(fft.fftfreq(8 * bins, 1 / bins)) <= 3  # a larger shift is damage
    return match[:, near].max(axis=1).astype(np.float32)


def _wild_pga(aperture: Aperture, rng: Rng) -> FloatArray:
    """PGA as other tools run it: long, on few lines, and free to sharpen noise."""
    estimate = PhaseGradient(
        iterations=int(rng.integers(3, 16)),
        widest=rng.uniform(0.4, 0.98),
        narrowest_px=rng.uniform(4, 14),
        weighted=bool(rng.random() < 0.1),
        max_tiles=int(rng.integers(2, 7)),
        lines=int(rng.choice([3, 5, 5, 8, 16])),
    )
    return estimate(aperture)


def _stray(aperture: Aperture, proposals: FloatArray, rng: Rng) -> FloatArray:
    """Something else that the judge may be asked about."""
    kind = rng.random()
    if kind < 0.05:
        return ESTIMATORS["map-drift"](aperture)
    if kind < 0.35:
        return random_phase_error(aperture.weight, np.exp(rng.uniform(-1.2, 1.2)), rng)
    if kind < 0.6:
        return _wild_pga(aperture, rng)
    return np.mean(proposals, axis=0) * rng.uniform(0.4, 1.1)
