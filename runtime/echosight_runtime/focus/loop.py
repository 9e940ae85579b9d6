"""The gated loop: estimators propose, and the judge accepts one or refuses all."""

from dataclasses import dataclass, field

import numpy as np

from echosight_runtime.arrays import ComplexArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.comparison import image_versions
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.estimators import Estimators
from echosight_runtime.focus.evidence import corrected_versions
from echosight_runtime.focus.gate import Gate, Gates, Verdict
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.phase import distance
from echosight_runtime.focus.shortlist import shortlist

MAX_ROUNDS = 3
LARGE_STEP_RAD = 3.0  # after a smaller step, another round almost never finds more
BRIGHT = 2.5  # times the power of the clutter
UNTAPERED_BAND = 0.82


@dataclass(frozen=True)
class Loop:
    estimators: Estimators
    judge: Judge
    gates: Gates = field(default_factory=Gates)

    def __call__(self, aperture: Aperture, gate: Gate) -> Correction | None:
        """The best correction of the aperture, or None if it is better left alone."""
        accepted, remaining = None, aperture
        for rounds in range(1, MAX_ROUNDS + 1):
            proposals = self.estimators(remaining)
            kept = shortlist(remaining, proposals)
            if not (incumbent := len(kept)):
                break
            # The versions are the candidates, then the one to beat, and last the input.
            phases = np.zeros((incumbent + (2 if accepted else 1), aperture.bins), np.float32)
            phases[:incumbent] = proposals[kept]
            if accepted:
                phases[:-1] += accepted.phase
            verdicts = self.judge(corrected_versions(aperture, phases, self.judge.window_px))
            best = gate.choose(verdicts, incumbent)
            if best is None:
                break
            method = accepted.method if accepted else self.estimators.names[kept[best]]
            accepted = Correction(phases[best], method, *verdicts.on(-1, best), rounds)
            if distance(phases[incumbent], accepted.phase, aperture.weight) < LARGE_STEP_RAD:
                break
            remaining = aperture.corrected(accepted.phase)
        return accepted

    def gate_for(self, aperture: Aperture) -> Gate:
        """Asks more certainty in the two cases where a doubtful gain is usually false.

        Where an object outshines the clutter, real blur is unmistakable, and what is left in
        doubt is the object's own phase. And an untapered spectrum lets speckle be fitted best.
        """
        doubtful = aperture.brightness > BRIGHT or aperture.band > UNTAPERED_BAND
        return self.gates.strict if doubtful else self.gates.usual

    def weigh(self, before: ComplexArray, after: ComplexArray, phasors: ComplexArray) -> Verdict:
        """The verdict on two contiguous images that are known to differ only in their focus."""
        return self.judge(image_versions(before, after, phasors, self.judge.window_px)).on(0, 1)
