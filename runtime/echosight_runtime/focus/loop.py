"""The gated loop: estimators propose, and the judge accepts one or refuses all."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators import Panel, propose
from echosight_runtime.focus.evidence import Versions, observe
from echosight_runtime.focus.judge import Judge, Verdicts
from echosight_runtime.focus.phase import distance
from echosight_runtime.focus.shortlist import shortlist

MAX_ROUNDS = 3
BRIGHT = 2.5
FLAT = 0.82
LARGE_STEP_RAD = 3.0  # after a smaller step, another round almost never finds more


class Gate(NamedTuple):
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


class Correction(NamedTuple):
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
        for rounds in range(1, MAX_ROUNDS + 1):
            proposing = self.estimators.arguments(current)
            phases, kept, versions = prepare_round(
                aperture, current.spectra, *proposing, held, bool(accepted), self.judge.window_px
            )
            if not len(kept):
                break
            verdicts, incumbent = self.judge(versions), len(kept)
            best = gate.choose(verdicts, incumbent)
            if best is None:
                break
            method = accepted.method if accepted else self.estimators.names[kept[best]]
            confidence, gain = verdicts.probability[-1, best], verdicts.gain[-1, best]
            before, held = held, phases[best]
            accepted = Correction(held, method, float(confidence), float(gain), rounds)
            if distance(before, held, aperture.weight) < LARGE_STEP_RAD:
                break
            current = aperture.corrected(held)
        return accepted


@kernel
def prepare_round(
    aperture: Aperture,
    corrected: FloatArray,
    likelihoods: FloatArray,
    gradients: FloatArray,
    steps: FloatArray,
    held: FloatArray,
    later: bool,
    window_px: tuple[int, int],
) -> tuple[FloatArray, IntArray, Versions]:
    """All that comes before the judge. `corrected` are the aperture's spectra less `held`.

    The versions are the candidates, then the one to beat, and then in `later` rounds the input.
    """
    current = Aperture(
        corrected, aperture.weight, aperture.basis, aperture.band, aperture.brightness
    )
    phases, kept = shortlist(current, propose(current, likelihoods, gradients, steps), held)
    phases = phases[: len(kept) + 1 + later if len(kept) else 0]
    return phases, kept, observe(aperture, aperture.spectra, phases, phases, window_px)
