"""Training on each example several times, where examples are slower to make than to learn."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Replay:
    """A ring of the latest batches, on their own device. Its state follows from their numbers."""

    def __init__(self, batches: int) -> None:
        self.batches = batches
        self._rings: list[Tensor] = []
        self._filled = 0

    def keep(self, number: int, batch: Sequence[Tensor]) -> None:
        size = len(batch[0])
        self._rings = self._rings or [
            part.new_empty((self.batches * size, *part.shape[1:]), dtype=_stored_type(part))
            for part in batch
        ]
        start = number % self.batches * size
        for ring, part in zip(self._rings, batch, strict=True):
            ring[start : start + size] = part
        self._filled = min(number + 1, self.batches) * size

    def filled_up(self, batch: Sequence[Tensor], size: int) -> list[Tensor]:
        """The batch, and then kept examples, drawn at random, up to `size`."""
        drawn = torch.randint(self._filled, (size - len(batch[0]),), device=batch[0].device)
        return [
            torch.cat([part, ring[drawn].to(part.dtype)])
            for ring, part in zip(self._rings, batch, strict=True)
        ]


def _stored_type(part: Tensor) -> torch.dtype:
    return torch.float16 if part.is_floating_point() else part.dtype
