"""Training cases made as the loop makes them: real estimates, ranked against a known truth."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.comparison import image_versions
from echosight_runtime.focus.estimators import DEFAULT_ESTIMATORS, ESTIMATORS, named_estimators
from echosight_runtime.focus.estimators.pga import PhaseGradient
from echosight_runtime.focus.evidence import Versions, corrected_versions
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.refocus import measure_chip
from echosight_simulation.motion import blurred, random_phase_error, scene_blurred
from echosight_train.dafi.scene_pairs import scene_pair
from echosight_train.dafi.truths import Truths

IN_FOCUS_SHARE = 0.35
SHAKEN_SHARE = 0.06
MAGNITUDE_SHARE = 0.1
BLURS_A_TRUTH = 2


@dataclass(frozen=True)
class ProposalCases:
    truths: Truths
    window_px: tuple[int, int]
    scene_share: float = 0.0

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray, ...]:
        cases: list[tuple[Versions, FloatArray]] = []
        while len(cases) < size:
            whole = rng.random() < self.scene_share
            truth = self.truths.draw_long(rng) if whole else self.truths.draw(rng)
            make = self._scene_case if whole else self._case
            cases += [make(truth, rng) for _ in range(min(BLURS_A_TRUTH, size - len(cases)))]
        windows, evidence = zip(*((each.windows, each.evidence) for each, _ in cases), strict=True)
        return np.stack(windows), np.stack(evidence), np.stack([quality for _, quality in cases])

    def _case(self, truth: ComplexArray, rng: Rng) -> tuple[Versions, FloatArray]:
        truth, image = cropped(truth), cropped(_perhaps_blurred(truth, rng))
        (*_, phasors), aperture = measure_chip(image)
        aperture = aperture._replace(spectra=aperture.spectra * float(rng.lognormal(0, 0.04)))
        proposals = named_estimators(None)(aperture)
        strays = [_wild_pga(aperture, rng), _stray(aperture, proposals, rng)]
        phases = np.array([np.zeros(aperture.bins), *proposals, *strays], np.float32)
        versions = corrected_versions(aperture, phases, self.window_px)
        if rng.random() < MAGNITUDE_SHARE:
            versions = versions.without_phase()
        return versions, qualities(image * phasors, truth * phasors, phases)

    def _scene_case(self, truth: ComplexArray, rng: Rng) -> tuple[Versions, FloatArray]:
        """A scene before and after a correction. The pair is repeated, to be as large as a case."""
        before, after, quality = scene_pair(truth, rng)
        versions = image_versions(before, after, np.ones(before.shape[1], "c8"), self.window_px)
        order = np.arange(len(DEFAULT_ESTIMATORS) + 3) % 2
        return Versions(versions.windows[order], versions.evidence[order][:, order]), quality[order]


def _perhaps_blurred(truth: ComplexArray, rng: Rng) -> ComplexArray:
    if rng.random() < IN_FOCUS_SHARE:
        return truth
    if rng.random() < SHAKEN_SHARE:
        return scene_blurred(truth, rng.choice(["jitter", "vibration"]), rng)
    return blurred(truth, np.exp(rng.uniform(-0.9, 1.3)), rng)


def cropped(image: ComplexArray) -> ComplexArray:
    """Less the ends, where a blur wraps round and leaves marks that a network would learn."""
    margin = min(8, image.shape[1] // 6)
    return np.ascontiguousarray(image[:, margin:-margin])


def qualities(image: ComplexArray, truth: ComplexArray, phases: FloatArray) -> FloatArray:
    """The squared coherence with the truth that each correction would give, at its best shift."""
    bins = image.shape[1]
    cross = (fft.fft(image) * fft.fft(truth).conj()).sum(axis=0)
    cross /= bins * np.linalg.norm(image) * np.linalg.norm(truth)
    factors = np.exp(-1j * np.array([spread_phase(phase, bins) for phase in phases]))
    match = np.abs(fft.fft(fft.fftshift(cross * factors, 1), 8 * bins)) ** 2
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
