"""Autofocus as the most probable smooth phase, given a model of how sharp pixels are spread."""

from dataclasses import dataclass

import numpy as np

from echosight_runtime.acceleration.compiled import integer, stage
from echosight_runtime.acceleration.tile_fft import new_plan
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import TERMS, Aperture
from echosight_runtime.focus.descent import compose, descend
from echosight_runtime.focus.pixel_cost import PixelModel, new_maps, pixel_cost

# Descent finds its way from about a radian off, so these quadratic starts leave no gap.
QUADRATIC_STARTS_RAD = (0.0, -0.9, 0.9, -1.8, 1.8, -2.8, 2.8, -4.2, 4.2, -6.2, 6.2)
SEARCH_TILES = 2


@dataclass(frozen=True)
class Likelihood:
    model: PixelModel
    terms: int
    decay: float = 1.7
    """The prior expects the k-th term to hold about 1.2 / k ** decay radians."""

    @property
    def settings(self) -> tuple[float, ...]:
        return (*self.model, self.terms, self.decay)

    def __call__(self, aperture: Aperture) -> FloatArray:
        phases = np.empty((1, aperture.bins), np.float32)
        most_probable(aperture, np.array([self.settings], float), phases)
        return phases[0]


@stage
def most_probable(aperture: Aperture, settings: FloatArray, phases: FloatArray) -> None:
    """Write a row of `phases` for each row of `settings`.

    Only the last searches. Each of the others starts where the one after it ended.
    """
    spectra, basis, count, bins = aperture.spectra, aperture.basis, len(settings), phases.shape[1]
    plan, maps, no_pull = new_plan(bins), new_maps(bins), zeros((0, bins), np.float32)
    point, precision = zeros(TERMS, np.float32), zeros(TERMS, np.float32)
    for member in range(count - 1, -1, -1):
        row, phase = settings[member], phases[member]
        model, terms = PixelModel(row[0], row[1], row[2], row[3], integer(row[4])), integer(row[5])
        for term in range(terms):
            # Oversampled pixels repeat one another, so they weigh less against the prior.
            precision[term] = 0.6 / aperture.band * (term + 1.0) ** (2 * row[6]) / (1.2 * 1.2)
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
