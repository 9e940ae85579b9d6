"""The paper's self-supervised pairs: a chip, and the same chip under another's phase error."""

import math
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray, Rng
from echosight_runtime.data.chip import Chip
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.comparison import pair_versions
from echosight_runtime.focus.estimators import ESTIMATORS
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.tiling import choose_tiles
from echosight_simulation.motion import with_phase_error
from echosight_train.dafi.proposals import cropped
from echosight_train.dafi.truths import Truths


def blur_scale(done: float) -> float:
    """From 1 at the start of training toward 0.1, so that the pairs get harder."""
    return 0.1 + 0.9 * math.exp(-5 * done)


def pga_phase(centred: ComplexArray, bins: int) -> FloatArray:
    """Classic PGA's estimate for an image whose spectrum is centred."""
    centred = np.ascontiguousarray(centred)
    flat = np.ones(centred.shape[1], np.complex64)
    aperture = measure_aperture(centred, flat, choose_tiles(centred))
    return spread_phase(ESTIMATORS["pga-classic"](aperture), bins)


def pair_case(
    first: Chip, second: Chip, second_is_better: bool, window_px: tuple[int, int]
) -> tuple[FloatArray, ...] | None:
    """Windows, evidence and qualities of one pair. None if either image is empty."""
    versions = pair_versions(first, second, first.range_direction or "up", window_px)
    quality = np.array([not second_is_better, second_is_better], np.float32)
    return None if versions is None else (versions.windows, versions.evidence, quality)


@dataclass(frozen=True)
class BorrowedPhaseCases:
    truths: Truths
    window_px: tuple[int, int]

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray, ...]:
        cases: list[tuple[FloatArray, ...]] = []
        while len(cases) < size:
            sharp, lender = self.truths.draw(rng), self.truths.draw(rng)
            blurred = with_phase_error(sharp, blur_scale(done) * pga_phase(lender, sharp.shape[1]))
            improves = bool(rng.integers(2))
            first, second = (blurred, sharp) if improves else (sharp, blurred)
            if case := pair_case(
                Chip(cropped(first)), Chip(cropped(second)), improves, self.window_px
            ):
                cases.append(case)
        return tuple(np.stack(part) for part in zip(*cases, strict=True))
