"""The gated loop: estimators propose, and the judge accepts one or refuses all."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators import Estimator
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.judge import Judge

MOST_ROUNDS = 3
BRIGHT = 2.5
FLAT = 0.82
LARGE_STEP_RAD = 3.0  # after a smaller step, another round almost never finds more


@dataclass(frozen=True)
class Gate:
    """What a proposal must promise. Doing harm is worse than missing a small gain."""

    probability: float = 0.8
    gain: float = 0.02

    @classmethod
    def for_aperture(cls, aperture: Aperture) -> "Gate":
        """Asks more certainty in the two cases where a doubtful gain is usually false.

        Where an object outshines the clutter, real blur is unmistakable, and what is left in
        doubt is the object's own phase. And an untapered spectrum lets speckle be fitted best.
        """
        return (
            cls(probability=0.92) if aperture.brightness > BRIGHT or aperture.band > FLAT else cls()
        )


@dataclass(frozen=True)
class Correction:
    phase: FloatArray
    """On the aperture's bins."""
    method: str
    confidence: float
    gain: float
    rounds: int


@dataclass(frozen=True)
class Loop:
    estimators: Mapping[str, Estimator]
    judge: Judge

    def __call__(self, aperture: Aperture, gate: Gate) -> Correction | None:
        """The best correction of the aperture, or None if it is better left alone."""
        accepted, current = None, aperture
        for rounds in range(1, MOST_ROUNDS + 1):
            # Row 0 is the input, and the last row the version to beat.
            phases = np.zeros(
                (len(self.estimators) + 1 + bool(accepted), aperture.bins), np.float32
            )
            for row, estimate in enumerate(self.estimators.values(), 1):
                phases[row] = estimate(current)
            if accepted:
                phases[1:] += accepted.phase
            incumbent = -1 if accepted else 0
            # A step of r radians cannot gain more than r squared, so a sharp chip needs no judge.
            if (np.square(phases[1:] - phases[incumbent]) @ aperture.weight).max() < gate.gain:
                break
            verdicts = self.judge(corrected_versions(aperture, phases, self.judge.window_px))
            passes = verdicts.probability[incumbent] > gate.probability
            passes &= verdicts.gain[incumbent] > gate.gain
            passes[0] = passes[incumbent] = False
            if not passes.any():
                break
            best = int(np.where(passes, verdicts.gain.sum(axis=0), -np.inf).argmax())
            method = accepted.method if accepted else list(self.estimators)[best - 1]
            confidence, gain = verdicts.probability[0, best], verdicts.gain[0, best]
            accepted = Correction(phases[best], method, float(confidence), float(gain), rounds)
            if aperture.rms(phases[best] - phases[incumbent]) < LARGE_STEP_RAD:
                break
            current = aperture.corrected(accepted.phase)
        return accepted
