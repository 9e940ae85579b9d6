"""What the judge must say of a correction before it is accepted."""

from typing import Annotated, NamedTuple

import msgspec

from echosight_runtime.arrays import FloatArray


class Verdict(NamedTuple):
    """What the judge expects of replacing one version of an image by another."""

    probability: float
    """That the other is better focused."""
    gain: float
    """In squared coherence with the perfect image."""


class Verdicts(msgspec.Struct, frozen=True):
    """A verdict on every ordered pair of versions."""

    table: FloatArray
    """(2, replaced, replacement): the probabilities, and then the gains."""

    @property
    def probability(self) -> FloatArray:
        return self.table[0]

    def on(self, replaced: int, replacement: int) -> Verdict:
        return Verdict(*self.table[:, replaced, replacement].tolist())


class Gate(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The verdict that a correction must exceed. Doing harm is worse than missing a small gain."""

    probability: Annotated[float, msgspec.Meta(ge=0, le=1)]
    gain: float

    def passes(self, probability: float, gain: float) -> bool:
        return probability > self.probability and gain > self.gain

    def choose(self, verdicts: Verdicts, incumbent: int) -> int | None:
        """Of the versions before `incumbent` that pass, the one that gains most over all."""
        probabilities, gains = verdicts.table.tolist()
        steps = zip(probabilities[incumbent][:incumbent], gains[incumbent], strict=False)
        passing = [row for row, verdict in enumerate(steps) if self.passes(*verdict)]
        if len(passing) < 2:
            return passing[0] if passing else None
        return max(passing, key=lambda row: sum(over[row] for over in gains))


class Gates(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The thresholds that suit one judge, so its bundle holds them."""

    usual: Gate = Gate(probability=0.8, gain=0.02)
    strict: Gate = Gate(probability=0.92, gain=0.02)
    """Where a doubtful gain is usually false: see `Loop.gate_for`."""
    local: Gate = Gate(probability=0.9, gain=0.08)
    """For one part of a scene. Many parts are many chances to be wrong."""
