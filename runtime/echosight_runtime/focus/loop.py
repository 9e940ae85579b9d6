"""The gated loop: estimators propose, and the judge accepts one or refuses all."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import Array, ComplexArray, FloatArray, IntArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.comparison import image_versions
from echosight_runtime.focus.correction import Correction
from echosight_runtime.focus.estimators import Estimators, propose
from echosight_runtime.focus.evidence import observe
from echosight_runtime.focus.gate import Gate, Gates, Verdict
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.phase import weighted_square
from echosight_runtime.focus.shortlist import shortlist

MAX_ROUNDS = 3
LARGE_STEP_RAD = 3.0  # after a smaller step, another round almost never finds more
BRIGHT = 2.5  # times the power of the clutter
UNTAPERED_BAND = 0.82
_NO_PHASE = np.zeros(0, np.float32)


@dataclass(frozen=True)
class Loop:
    estimators: Estimators
    judge: Judge
    gates: Gates = field(default_factory=Gates)

    def __call__(self, aperture: Aperture, gate: Gate) -> Correction | None:
        """The best correction of the aperture, or None if it is better left alone."""
        accepted, remaining, taken, judge = None, aperture, _NO_PHASE, self.judge
        for rounds in range(1, MAX_ROUNDS + 1):
            estimators = self.estimators.for_kernels(remaining)
            rows, steps_rad, phases, windows, evidence = _candidates(
                aperture[:], taken, remaining.spectra, estimators, judge.window_px
            )
            if not (incumbent := len(rows)):
                break
            verdicts = judge.weigh(judge.embed(windows), evidence)
            best = gate.choose(verdicts, incumbent)
            if best is None:
                break
            method = accepted.method if accepted else self.estimators.names[rows.item(best)]
            taken = phases[best]
            accepted = Correction(taken, method, *verdicts.on(-1, best), rounds)
            if steps_rad.item(best) < LARGE_STEP_RAD:
                break
            remaining = aperture.corrected(taken)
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


@kernel
def _candidates(
    fields: tuple[Any, ...],
    taken: FloatArray,
    spectra: FloatArray,
    estimators: tuple[Array, Array, FloatArray],
    window_px: tuple[int, int],
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray, FloatArray]:
    """The proposals worth judging, and their sizes; each version's phase, window and evidence.

    `fields` are an aperture's, as a bare tuple, whose type numba recognises sooner. `spectra` are
    its own, less the phase `taken` out so far, which is empty at first.
    The versions are the candidates, then the one to beat, and last the input. In the first round
    those two are one, and without a candidate there are none.
    """
    aperture, remaining = Aperture(*fields), Aperture(spectra, *fields[1:])
    weight = aperture.weight
    proposals = propose(remaining, estimators[0], estimators[1], estimators[2])
    rows = shortlist(remaining, proposals)
    steps_rad = zeros(len(rows), np.float32)
    for version, row in enumerate(rows):
        steps_rad[version] = np.sqrt(weighted_square(proposals[row], weight))
    rivals = 2 if len(taken) else 1
    phases = zeros((len(rows) + rivals if len(rows) else 0, len(weight)), np.float32)
    for version in range(min(len(rows) + 1, len(phases))):
        for index in range(len(weight)):
            step = proposals[rows[version], index] if version < len(rows) else 0
            phases[version, index] = step + (taken[index] if len(taken) else 0)
    windows, evidence = observe(aperture, aperture.spectra, phases, phases, window_px)
    return rows, steps_rad, phases, windows, evidence
