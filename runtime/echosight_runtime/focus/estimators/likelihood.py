"""Autofocus as the most probable smooth phase, given a model of how sharp pixels are spread."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner_no_alloc, kernel
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.focus.aperture import TERMS, Aperture
from echosight_runtime.focus.estimators.descent import compose, descend
from echosight_runtime.focus.pixel_cost import PixelModel, Workspace, new_workspace, pixel_cost
from echosight_runtime.focus.tiling import MAX_TILES

# Descent finds its way from about a radian off, so these quadratic starts leave no gap.
QUADRATIC_STARTS_RAD = (0.0, -0.9, 0.9, -1.8, 1.8, -2.8, 2.8, -4.2, 4.2, -6.2, 6.2)
SEARCH_TILES = 2
DEEP_NATS, WIDE_RAD = 30.0, 1.2  # once the starts have climbed out of such a well, they stop
PRIOR_RAD = 1.2


class Likelihood(NamedTuple):
    model: PixelModel
    terms: int
    decay: float = 1.7
    """The prior expects the k-th term to hold about PRIOR_RAD / k ** decay radians."""
    max_tiles: int = MAX_TILES
    """A few terms need only the most telling tiles."""

    def __call__(self, aperture: Aperture) -> FloatArray:
        phases = np.empty((1, aperture.bins), np.float32)
        most_probable(aperture, likelihood_records([self]), phases)
        return phases[0]


def likelihood_records(likelihoods: Iterable[Likelihood]) -> Array:
    """One array, so that a single compiled kernel serves any number of them."""
    _, *settings = Likelihood.__annotations__.items()
    fields = [*PixelModel.__annotations__.items(), *settings]
    return np.array([(*each.model, *each[1:]) for each in likelihoods], fields)


@kernel
def most_probable(aperture: Aperture, likelihoods: Array, phases: FloatArray) -> None:
    """Write a row of `phases` for each of the records, which go from most terms to fewest.

    Only the simplest searches. Each of the others starts where the next simpler one ended.
    """
    work = new_workspace(len(aperture.weight))
    coefficients, precision = zeros(TERMS, np.float32), zeros(TERMS, np.float32)
    for row in range(len(likelihoods) - 1, -1, -1):
        each, phase = likelihoods[row], phases[row]
        terms, decay = each.terms, each.decay
        model = PixelModel(
            each.point_tail, each.point_floor, each.area_tail, each.area_floor, each.area_passes
        )
        for term in range(terms):
            # Oversampled pixels repeat one another, so they weigh less against the prior.
            precision[term] = 0.6 / aperture.band * (term + 1.0) ** (2 * decay) / PRIOR_RAD**2
        if row == len(likelihoods) - 1:
            coefficients[0] = _best_quadratic(aperture, model, precision[0], phase, work)
        spectra = aperture.spectra[: each.max_tiles]
        descend(spectra, aperture.basis, model, precision, coefficients[:terms], work)
        compose(coefficients[:terms], aperture.basis, phase)


@inner_no_alloc
def _best_quadratic(
    aperture: Aperture, model: PixelModel, precision: float, phase: FloatArray, work: Workspace
) -> float:
    """The most probable of the starts. `phase` is scratch space."""
    least, most, best = 1e30, -1e30, 0.0
    for start in QUADRATIC_STARTS_RAD:
        if start < -abs(best) - WIDE_RAD and most - least > DEEP_NATS:
            break
        for index in range(len(phase)):
            phase[index] = start * aperture.basis[0, index]
        cost = pixel_cost(aperture.spectra[:SEARCH_TILES], phase, model, work)
        cost += 0.5 * precision * start * start
        most = max(most, cost)
        if cost < least:
            least, best = cost, start
    return best
