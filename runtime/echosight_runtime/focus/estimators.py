"""The estimators, by name."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import Aperture
from echosight_runtime.focus.likelihood import MIXED, POINTS, SHADOWS, Likelihood
from echosight_runtime.focus.map_drift import MapDrift
from echosight_runtime.focus.pga import PhaseGradient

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
DEFAULT_ESTIMATORS = ("quadratic", "likelihood-3", "likelihood", "shadow", "pga")


def named_estimators(names: Sequence[str] | None) -> dict[str, Estimator]:
    names = [names] if isinstance(names, str) else names or DEFAULT_ESTIMATORS
    if unknown := [name for name in names if name not in ESTIMATORS]:
        raise InputError(
            f"no estimator is named {unknown[0]!r}; choose from {', '.join(ESTIMATORS)}"
        )
    return {name: ESTIMATORS[name] for name in names}
