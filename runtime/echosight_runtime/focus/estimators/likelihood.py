"""Autofocus as the most probable smooth phase, given a model of how sharp pixels are spread."""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import TERMS, Aperture
from echosight_runtime.focus.estimators.descent import compose, descend
from echosight_runtime.focus.pixel_cost import PixelModel, Workspace, new_workspace, pixel_cost

# Descent finds its way from about a radian off, so these quadratic starts leave no gap.
QUADRATIC_STARTS_RAD = (0.0, -0.9, 0.9, -1.8, 1.8, -2.8, 2.8, -4.2, 4.2, -6.2, 6.2)
SEARCH_TILES = 2
PRIOR_RAD = 1.2


class Likelihood(NamedTuple):
    model: PixelModel
    terms: int
    decay: float = 1.7
    """The prior expects the k-th term to hold about PRIOR_RAD / k ** decay radians."""

    def plain(self) -> tuple[Any, ...]:
        """As bare tuples, whose types numba recognises in a fraction of the time."""
        return tuple(self.model), self.terms, self.decay

    def __call__(self, aperture: Aperture) -> FloatArray:
        phases = np.empty((1, aperture.bins), np.float32)
        most_probable(aperture, (self.plain(),), phases)
        return phases[0]


@kernel
def most_probable(aperture: Aperture, likelihoods: tuple[Any, ...], phases: FloatArray) -> None:
    """Write a row of `phases` for each `Likelihood.plain()`, which go from most terms to fewest.

    Only the simplest searches. Each of the others starts where the next simpler one ended.
    """
    work = new_workspace(len(aperture.weight))
    coefficients, precision = zeros(TERMS, np.float32), zeros(TERMS, np.float32)
    for row in range(len(likelihoods) - 1, -1, -1):
        fields, terms, decay = likelihoods[row]
        model, phase = PixelModel(*fields), phases[row]
        for term in range(terms):
            # Oversampled pixels repeat one another, so they weigh less against the prior.
            precision[term] = 0.6 / aperture.band * (term + 1.0) ** (2 * decay) / PRIOR_RAD**2
        if row == len(likelihoods) - 1:
            coefficients[0] = _best_quadratic(aperture, model, precision[0], phase, work)
        descend(aperture, model, precision, coefficients[:terms], work)
        compose(coefficients[:terms], aperture.basis, phase)


@inner_no_alloc
def _best_quadratic(
    aperture: Aperture, model: PixelModel, precision: float, phase: FloatArray, work: Workspace
) -> float:
    """The most probable of the starts. `phase` is scratch space."""
    least, best = 1e30, 0.0
    for start in QUADRATIC_STARTS_RAD:
        for index in range(len(phase)):
            phase[index] = start * aperture.basis[0, index]
        cost = pixel_cost(aperture.spectra[:SEARCH_TILES], phase, model, work)
        cost += 0.5 * precision * start * start
        if cost < least:
            least, best = cost, start
    return best
