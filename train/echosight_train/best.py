"""Choosing among a run's checkpoints by their figures on held-out data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

LOSS = "validation"


class Safeguard(NamedTuple):
    """A figure of which less is better, and how far it may rise above the starting model's."""

    value: float
    slack: float = 0.0


Safeguards = Callable[[nn.Module], dict[str, Safeguard]]


@dataclass
class Best:
    """The weights with the least loss so far, of those that are within every safeguard."""

    weights: dict[str, Tensor] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=lambda: {LOSS: math.inf})
    first: dict[str, float] = field(default_factory=dict)
    """The figures of the starting weights."""

    @torch.no_grad()
    def consider(
        self,
        model: nn.Module,
        validate: Callable[[nn.Module], float],
        safeguards: Safeguards | None,
    ) -> dict[str, float]:
        """Keep the model's weights if they are the best, and return its figures."""
        guards = safeguards(model.eval()) if safeguards else {}
        figures = {LOSS: validate(model.eval())} | {n: each.value for n, each in guards.items()}
        if not self.weights:
            self.first = figures
        safe = all(
            each.value <= self.first.get(name, math.inf) + each.slack
            for name, each in guards.items()
        )
        if safe and figures[LOSS] < self.figures[LOSS]:
            self.figures = figures
            self.weights = {name: each.clone() for name, each in model.state_dict().items()}
        return figures

    def facts(self) -> dict[str, Any]:
        """As text, since JSON has no infinity."""
        first, best = ({n: str(v) for n, v in each.items()} for each in (self.first, self.figures))
        return {"best_loss": best.pop(LOSS), "best": best, "first": first}

    @classmethod
    def restored(cls, weights: dict[str, Tensor], facts: Mapping[str, Any]) -> "Best":
        first, best = (
            {name: float(value) for name, value in facts.get(key, {}).items()}
            for key in ("first", "best")
        )
        return cls(weights, {LOSS: float(facts["best_loss"])} | best, first)
