"""The estimators, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.likelihood import Likelihood, Relay
from echosight_runtime.focus.map_drift import MapDrift
from echosight_runtime.focus.pga import PhaseGradient
from echosight_runtime.focus.pixel_cost import MIXED, POINTS, SHADOWS

Estimator: TypeAlias = Callable[[Aperture], FloatArray]
"""Proposes the phase error of an aperture: radians a bin, in FFT order, with no linear part."""

ESTIMATORS: dict[str, Estimator] = {
    "quadratic": Likelihood(POINTS, terms=1),
    "likelihood-3": Likelihood(MIXED, terms=3, decay=2),
    "likelihood": Likelihood(MIXED, terms=11, decay=1.6),
    "shadow": Likelihood(SHADOWS, terms=8),
    "pga": PhaseGradient(),
    "pga-classic": PhaseGradient(iterations=10, widest=0.95, weighted=False, most_tiles=8),
    "map-drift": MapDrift(),
}
DEFAULT_ESTIMATORS = ("likelihood", "shadow", "quadratic", "pga")


class Panel:
    """Estimators that propose together. Iterating gives their names, in the order of their rows.

    The likelihoods come first, by falling number of terms, so that each refines a simpler one.
    """

    def __init__(self, estimators: Mapping[str, Estimator]) -> None:
        found = [(name, each) for name, each in estimators.items() if isinstance(each, Likelihood)]
        joint = dict(sorted(found, key=lambda pair: -pair[1].terms))
        self._others = {name: each for name, each in estimators.items() if name not in joint}
        self._relay = Relay(list(joint.values())) if joint else None
        self.names = (*joint, *self._others)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __call__(self, aperture: Aperture) -> FloatArray:
        """(estimators, bins): the phase that each proposes."""
        phases = np.empty((len(self.names), aperture.bins), np.float32)
        joint = len(phases) - len(self._others)
        if self._relay:
            phases[:joint] = self._relay(aperture)
        for row, estimate in enumerate(self._others.values(), joint):
            phases[row] = estimate(aperture)
        return phases


def named_estimators(names: Sequence[str] | None) -> Panel:
    names = [names] if isinstance(names, str) else names or DEFAULT_ESTIMATORS
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(
            f"no estimator is named {unknown[0]!r}; choose from {', '.join(ESTIMATORS)}"
        )
    return Panel({name: ESTIMATORS[name] for name in names})
