"""How long and how fast a network trains."""

import math
from typing import Annotated, Literal

from msgspec import Meta

from echosight_runtime.settings import Settings


class Schedule(Settings, frozen=True):
    steps: Annotated[int, Meta(ge=1)]
    batch: Annotated[int, Meta(ge=2)]
    """Examples a step, shared among all processes."""
    rate: Annotated[float, Meta(gt=0)]
    decay: Literal["cosine", "none"] = "cosine"
    weight_decay: Annotated[float, Meta(ge=0)] = 0.02
    checkpoint_every: Annotated[int, Meta(ge=1)] = 250
    """Steps between validations and checkpoints."""
    reuse: Annotated[int, Meta(ge=1)] = 1
    """Only one in this many of a batch is fresh. The rest come from earlier batches."""
    memory: Annotated[int, Meta(ge=1)] = 500_000
    """How many earlier examples each process keeps for that."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    workers: Annotated[int, Meta(ge=-1)] = -1
    """Processes that make batches; -1 uses the cores that training leaves idle."""

    def rate_share(self, step: int) -> float:
        """A short warm-up, and then the decay."""
        warm = min(1.0, (step + 1) / max(1.0, min(200.0, 0.05 * self.steps)))
        cool = 0.5 + 0.5 * math.cos(math.pi * step / self.steps) if self.decay == "cosine" else 1
        return warm * cool
