"""The estimators, by name. Each proposes the phase error that blurs an aperture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from echosight_runtime.acceleration.compiled import stage
from echosight_runtime.acceleration.vector import zeros
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators.likelihood import (
    Likelihood,
    likelihood_records,
    most_probable,
)
from echosight_runtime.focus.estimators.map_drift import MapDrift
from echosight_runtime.focus.estimators.pga import PhaseGradient, gradient_records, phase_gradient
from echosight_runtime.focus.pixel_cost import MIXED, POINTS, SHADOWS


class Estimator(Protocol):
    def __call__(self, aperture: Aperture, /) -> FloatArray:
        """The phase error: radians a bin, in FFT order, with no linear part."""


ESTIMATORS: dict[str, Estimator] = {
    "likelihood": Likelihood(MIXED, terms=11, decay=1.6),
    "shadow": Likelihood(SHADOWS, terms=4, max_tiles=3),
    "likelihood-3": Likelihood(MIXED, terms=3, decay=2.0),
    "quadratic": Likelihood(POINTS, terms=1, max_tiles=2),
    "pga": PhaseGradient(settled_rad=0.1),
    "pga-classic": PhaseGradient(iterations=10, widest=0.95, weighted=False, max_tiles=8),
    "map-drift": MapDrift(),
}
DEFAULT_ESTIMATORS = ("likelihood", "shadow", "quadratic", "pga")
_NO_PROPOSALS = np.zeros((0, 0), np.float32)


class Estimators:
    """Estimators that propose together. Iterating gives their names, in the order of their rows.

    The likelihoods come first, by falling number of terms, and share one search. Then come the
    phase gradients, and last any that are written in numpy. Of two proposals that are alike, the
    judge sees only the earlier.
    """

    def __init__(self, estimators: Mapping[str, Estimator]) -> None:
        found = [(name, each) for name, each in estimators.items() if isinstance(each, Likelihood)]
        likelihoods = dict(sorted(found, key=lambda pair: -pair[1].terms))
        gradients = {n: each for n, each in estimators.items() if isinstance(each, PhaseGradient)}
        others = {n: each for n, each in estimators.items() if n not in likelihoods | gradients}
        self.names = (*likelihoods, *gradients, *others)
        self.has_defaults = set(self.names) >= set(DEFAULT_ESTIMATORS)
        self._likelihoods = likelihood_records(likelihoods.values())
        self._gradients = gradient_records(gradients.values())
        self._others = tuple(others.values())

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __call__(self, aperture: Aperture) -> FloatArray:
        """(estimators, bins): the phase that each proposes."""
        return propose(aperture, *self.for_kernels(aperture))

    def for_kernels(self, aperture: Aperture) -> tuple[Array, Array, FloatArray]:
        """What `propose` takes. The estimators that no kernel can call are run now."""
        given = _NO_PROPOSALS
        if self._others:
            given = np.array([estimate(aperture) for estimate in self._others], np.float32)
            given = given.reshape(len(self._others), aperture.bins)
        return self._likelihoods, self._gradients, given


@stage
def propose(
    aperture: Aperture, likelihoods: Array, gradients: Array, given: FloatArray
) -> FloatArray:
    first, second, bins = len(likelihoods), len(likelihoods) + len(gradients), len(aperture.weight)
    proposals = zeros((second + len(given), bins), np.float32)
    most_probable(aperture, likelihoods, proposals)
    for row in range(first, len(proposals)):
        if row < second:
            phase = phase_gradient(aperture.spectra, aperture.weight, gradients[row - first])
        else:
            phase = given[row - second]
        for index in range(bins):
            proposals[row, index] = phase[index]
    return proposals


def named_estimators(names: Sequence[str] | None) -> Estimators:
    names = [names] if isinstance(names, str) else names or DEFAULT_ESTIMATORS
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(
            f"no estimator is named {unknown[0]!r}; choose from {', '.join(ESTIMATORS)}"
        )
    return Estimators({name: each for name, each in ESTIMATORS.items() if name in names})
