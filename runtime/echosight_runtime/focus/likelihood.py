"""Autofocus as the most probable smooth phase, given a model of how sharp pixels are spread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.descent import descend
from echosight_runtime.focus.pixel_cost import PixelModel

POINTS = PixelModel(2.0, 2.0, 0.0, 1.0, 0)
MIXED = PixelModel(1.0, 2.0, 0.45, 0.5, 1)
SHADOWS = PixelModel(0.0, 1.0, 0.7, 0.05, 3)

# Descent finds its way from about a radian off, so these quadratic starts leave no gap.
QUADRATIC_STARTS_RAD = (0, -0.9, 0.9, -1.8, 1.8, -2.8, 2.8, -4.2, 4.2, -6.2, 6.2)
SEARCH_TILES = 2
STEPS = 12


@dataclass(frozen=True)
class Likelihood:
    model: PixelModel
    terms: int
    decay: float = 1.7
    """The prior expects the k-th term to hold about 1.2 / k ** decay radians."""

    def __call__(self, aperture: Aperture) -> FloatArray:
        fixed = (aperture.basis, aperture.twiddles, self.model)
        spectra, starts = aperture.spectra, self._starts
        # Oversampled pixels repeat one another, so they weigh less against the prior.
        precision = self._precision * (0.6 / aperture.band)
        costs = descend(spectra[:SEARCH_TILES], *fixed, precision[:1], starts, 0)
        point = starts[costs.argmin(), None].copy()
        descend(spectra, *fixed, precision, point, STEPS)
        return point[0] @ aperture.basis[: self.terms]

    @cached_property
    def _starts(self) -> FloatArray:
        return np.outer(QUADRATIC_STARTS_RAD, np.eye(self.terms)[0]).astype(np.float32)

    @cached_property
    def _precision(self) -> FloatArray:
        return ((np.arange(1, self.terms + 1) ** self.decay / 1.2) ** 2).astype(np.float32)
