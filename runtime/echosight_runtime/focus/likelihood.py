"""Autofocus as the most probable smooth phase, given a model of how sharp pixels are spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.compiled import integer, kernel
from echosight_runtime.focus.aperture import TERMS, Aperture
from echosight_runtime.focus.descent import compose, descend
from echosight_runtime.focus.pixel_cost import PixelModel, new_maps, pixel_cost
from echosight_runtime.focus.tile_fft import new_plan
from echosight_runtime.focus.vector import zeros

# Descent finds its way from about a radian off, so these quadratic starts leave no gap.
QUADRATIC_STARTS_RAD = (0.0, -0.9, 0.9, -1.8, 1.8, -2.8, 2.8, -4.2, 4.2, -6.2, 6.2)
SEARCH_TILES = 2


@dataclass(frozen=True)
class Likelihood:
    model: PixelModel
    terms: int
    decay: float = 1.7
    """The prior expects the k-th term to hold about 1.2 / k ** decay radians."""

    def __call__(self, aperture: Aperture) -> FloatArray:
        return Relay([self])(aperture)[0]


class Relay:
    """Likelihoods that share one search: the last makes it, and hands its answer up the list."""

    def __init__(self, members: Sequence[Likelihood]) -> None:
        self._settings = np.array([(*each.model, each.terms) for each in members], float)
        decays = np.array([[each.decay] for each in members])
        self._precisions = (np.arange(1, TERMS + 1) ** decays / 1.2) ** 2

    def __call__(self, aperture: Aperture) -> FloatArray:
        """(members, bins): the phase that each finds."""
        # Oversampled pixels repeat one another, so they weigh less against the prior.
        prior = 0.6 / aperture.band
        return _relay(aperture.spectra, aperture.basis, self._settings, self._precisions, prior)


@kernel
def _relay(
    spectra: FloatArray,
    basis: FloatArray,
    settings: FloatArray,
    precisions: FloatArray,
    prior: float,
) -> FloatArray:
    count, bins = len(settings), basis.shape[1]
    plan, maps, no_pull = new_plan(bins), new_maps(bins), zeros((0, bins), np.float32)
    phases = zeros((count, bins), np.float32)
    point, precision = zeros(TERMS, np.float32), zeros(TERMS, np.float32)
    for member in range(count - 1, -1, -1):
        row, phase = settings[member], phases[member]
        model, terms = PixelModel(row[0], row[1], row[2], row[3], integer(row[4])), integer(row[5])
        for term in range(terms):
            precision[term] = prior * precisions[member, term]
        if member == count - 1:
            least, best = 1e30, 0.0
            for start in QUADRATIC_STARTS_RAD:
                point[0] = start
                compose(point[:1], basis, phase)
                cost = pixel_cost(spectra[:SEARCH_TILES], phase, model, plan, maps, no_pull)
                cost += 0.5 * precision[0] * start * start
                if cost < least:
                    least, best = cost, start
            point[0] = best
        descend(spectra, basis, model, precision, point[:terms], plan, maps)
        compose(point[:terms], basis, phase)
    return phases
