"""The gated loop: estimators propose, and the judge accepts one or refuses all."""

from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators import Panel
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.judge import Judge, Verdicts
from echosight_runtime.focus.shortlist import shortlist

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

    def choose(self, verdicts: Verdicts, incumbent: int) -> int | None:
        """Of the versions before `incumbent` that pass, the one that gains most over all."""
        probability, gain = verdicts.probability[incumbent].tolist(), verdicts.gain.T.tolist()
        passing = [
            row
            for row in range(incumbent)
            if probability[row] > self.probability and gain[row][incumbent] > self.gain
        ]
        return max(passing, key=lambda row: sum(gain[row]), default=None)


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
    estimators: Panel
    judge: Judge

    def __call__(self, aperture: Aperture, gate: Gate) -> Correction | None:
        """The best correction of the aperture, or None if it is better left alone."""
        accepted, current, held = None, aperture, np.zeros(aperture.bins, np.float32)
        for rounds in range(1, MOST_ROUNDS + 1):
            steps = self.estimators(current)
            phases, kept = shortlist(current.spectra, aperture.weight, steps, held)
            if not len(kept):
                break
            # After the candidates comes the version to beat, and the last row is the input.
            incumbent, phases = len(kept), phases if accepted else phases[:-1]
            verdicts = self.judge(corrected_versions(aperture, phases, self.judge.window_px))
            best = gate.choose(verdicts, incumbent)
            if best is None:
                break
            method = accepted.method if accepted else self.estimators.names[kept[best]]
            confidence, gain = verdicts.probability[-1, best], verdicts.gain[-1, best]
            held = phases[best]
            accepted = Correction(held, method, float(confidence), float(gain), rounds)
            if aperture.rms(steps[kept[best]]) < LARGE_STEP_RAD:
                break
            current = aperture.corrected(held)
        return accepted
