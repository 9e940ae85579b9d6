"""The estimators, by name. Each proposes the phase error that blurs an aperture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.estimators.likelihood import Likelihood, most_probable
from echosight_runtime.focus.estimators.map_drift import MapDrift
from echosight_runtime.focus.estimators.pga import PhaseGradient
from echosight_runtime.focus.pixel_cost import MIXED, POINTS, SHADOWS


class Estimator(Protocol):
    def __call__(self, aperture: Aperture, /) -> FloatArray:
        """The phase error: radians a bin, in FFT order, with no linear part."""


ESTIMATORS: dict[str, Estimator] = {
    "likelihood": Likelihood(MIXED, terms=11, decay=1.6),
    "shadow": Likelihood(SHADOWS, terms=8),
    "likelihood-3": Likelihood(MIXED, terms=3, decay=2.0),
    "quadratic": Likelihood(POINTS, terms=1),
    "pga": PhaseGradient(),
    "pga-classic": PhaseGradient(iterations=10, widest=0.95, weighted=False, max_tiles=8),
    "map-drift": MapDrift(),
}
DEFAULT_ESTIMATORS = ("likelihood", "shadow", "quadratic", "pga")


class Estimators:
    """Estimators that propose together. Iterating gives their names, in the order of their rows.

    The likelihoods come first, by falling number of terms, and share one search.
    Of two proposals that are alike, the judge sees only the earlier.
    """

    def __init__(self, estimators: Mapping[str, Estimator]) -> None:
        found = [(name, each) for name, each in estimators.items() if isinstance(each, Likelihood)]
        likelihoods = dict(sorted(found, key=lambda pair: -pair[1].terms))
        others = {name: each for name, each in estimators.items() if name not in likelihoods}
        self.names = (*likelihoods, *others)
        self._likelihoods = tuple(each.plain() for each in likelihoods.values())
        self._others = tuple(others.values())

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __call__(self, aperture: Aperture) -> FloatArray:
        """(estimators, bins): the phase that each proposes."""
        proposals = np.empty((len(self.names), aperture.bins), np.float32)
        if self._likelihoods:
            most_probable(aperture, self._likelihoods, proposals)
        for row, estimate in enumerate(self._others, len(self._likelihoods)):
            proposals[row] = estimate(aperture)
        return proposals


def named_estimators(names: Sequence[str] | None) -> Estimators:
    names = [names] if isinstance(names, str) else names or DEFAULT_ESTIMATORS
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(
            f"no estimator is named {unknown[0]!r}; choose from {', '.join(ESTIMATORS)}"
        )
    return Estimators({name: each for name, each in ESTIMATORS.items() if name in names})
