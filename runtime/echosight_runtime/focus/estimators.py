"""The estimators, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from echosight_runtime.acceleration.compiled import stage
from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.likelihood import Likelihood, most_probable
from echosight_runtime.focus.map_drift import MapDrift
from echosight_runtime.focus.pga import PhaseGradient, phase_gradient
from echosight_runtime.focus.pixel_cost import MIXED, POINTS, SHADOWS

Estimator: TypeAlias = Callable[[Aperture], FloatArray]
"""Proposes the phase error of an aperture: radians a bin, in FFT order, with no linear part."""

ESTIMATORS: dict[str, Estimator] = {
    "quadratic": Likelihood(POINTS, terms=1),
    "likelihood-3": Likelihood(MIXED, terms=3, decay=2),
    "likelihood": Likelihood(MIXED, terms=11, decay=1.6),
    "shadow": Likelihood(SHADOWS, terms=8),
    "pga": PhaseGradient(),
    "pga-classic": PhaseGradient(iterations=10, widest=0.95, weighted=False, max_tiles=8),
    "map-drift": MapDrift(),
}
DEFAULT_ESTIMATORS = ("likelihood", "shadow", "quadratic", "pga")


class Panel:
    """Estimators that propose together. Iterating gives their names, in the order of their rows.

    The likelihoods come first, by falling number of terms, so that each refines a simpler one.
    Of two proposals that are alike, the judge sees only the earlier.
    """

    def __init__(self, estimators: Mapping[str, Estimator]) -> None:
        found = [(name, each) for name, each in estimators.items() if isinstance(each, Likelihood)]
        likelihoods = dict(sorted(found, key=lambda pair: -pair[1].terms))
        gradients = {n: each for n, each in estimators.items() if isinstance(each, PhaseGradient)}
        self.names = tuple({**likelihoods, **gradients, **estimators})
        self._others = [estimators[name] for name in self.names[len(found) + len(gradients) :]]
        self._likelihoods, self._gradients = [
            np.array([each.settings for each in kind.values()] or np.empty((0, 0)), float)
            for kind in (likelihoods, gradients)
        ]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __call__(self, aperture: Aperture) -> FloatArray:
        """(estimators, bins): the phase that each proposes."""
        return propose(aperture, *self.arguments(aperture))

    def arguments(self, aperture: Aperture) -> tuple[FloatArray, FloatArray, FloatArray]:
        """What `propose` needs. Estimators that are not compiled run here."""
        steps = np.empty((len(self.names), aperture.bins), np.float32)
        for row, estimate in enumerate(self._others, -len(self._others)):
            steps[row] = estimate(aperture)
        return self._likelihoods, self._gradients, steps


@stage
def propose(
    aperture: Aperture, likelihoods: FloatArray, gradients: FloatArray, steps: FloatArray
) -> FloatArray:
    """Fill in the first rows of `steps`, from the settings of the compiled estimators."""
    most_probable(aperture, likelihoods, steps)
    for row in range(len(gradients)):
        phase = phase_gradient(aperture, gradients[row])
        for index in range(len(phase)):
            steps[len(likelihoods) + row, index] = phase[index]
    return steps


def named_estimators(names: Sequence[str] | None) -> Panel:
    names = [names] if isinstance(names, str) else names or DEFAULT_ESTIMATORS
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(
            f"no estimator is named {unknown[0]!r}; choose from {', '.join(ESTIMATORS)}"
        )
    return Panel({name: ESTIMATORS[name] for name in names})
