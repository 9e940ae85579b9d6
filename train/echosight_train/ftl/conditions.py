"""What a survey holds constant, and how far each of its views strays from that."""

import math
from collections.abc import Sequence

from echosight_runtime.arrays import Rng

DRIFTS = (0.04, 0.08, 0.15, 0.3)
"""As shares of a setting's whole range."""


class Conditions:
    """Draws settings for one view. Every view of a survey must draw them in the same order."""

    def __init__(self, survey: Rng, rng: Rng, steeper: float = 1.0) -> None:
        """survey: in the same state for every view. steeper: multiplies the usual look angle."""
        self.survey, self.rng, self.steeper = survey, rng, steeper
        self._drift = self.one_of(DRIFTS)

    def one_of(self, values: Sequence[float]) -> float:
        return values[int(self.survey.integers(len(values)))]

    def holds(self, chance: float) -> bool:
        return self.survey.random() < chance

    def between(self, low: float, high: float, drift: float = 1.0) -> float:
        share = self.survey.random() + drift * self._drift * self.rng.standard_normal()
        return low + (high - low) * min(max(share, 0.0), 1.0)

    def log_between(self, low: float, high: float, drift: float = 1.0) -> float:
        return math.exp(self.between(math.log(low), math.log(high), drift))
