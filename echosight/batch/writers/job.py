"""What every writer is given, and how images are put back into an array."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.results import Focused
from echosight_runtime.files.readers.stored import Choice, Index, Stored
from echosight_runtime.streaming import map_ahead

BLOCK_PIXELS = 3 * 2**20
MAX_READERS = 2  # a lazy image has threads of its own, which one reader would leave idle at times


@dataclass(frozen=True)
class Job:
    source: Path
    format: str
    """The source's."""
    chip: Chip
    focused: Sequence[Focused]
    choice: Choice
    threads: int

    @property
    def is_part(self) -> bool:
        return bool(self.choice.window or self.choice.band)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{each.image.dtype for each in self.focused})

    def holds_pairs(self, stored: Stored) -> bool:
        """Whether the last axis of the source's array has the two parts of each pixel."""
        return self.chip.is_complex and stored.dtype.kind in "iuf"

    def fill(self, stored: Stored, put: Callable[[Index, Array], None]) -> None:
        """Give `put` every block of an array like `stored`, along the file's own axes."""
        banded = len(stored.shape) > 2 and stored.shape[-3:-1] == self.chip.shape
        banded = banded and (self.holds_pairs(stored) or stored.shape[-1] == 1)
        heads = np.ndindex(stored.shape[: -2 - banded])
        order = np.argsort(stored.axes or range(len(stored.shape)))
        for head, each in zip(heads, self.focused, strict=True):
            for rows, columns, values in self.blocks(each.image):
                index = (*(slice(at, at + 1) for at in head), rows, columns)
                if banded:
                    values = self._parts(values) if self.holds_pairs(stored) else values[..., None]
                    index = (*index, slice(None))
                values = values[(None,) * len(head)]
                put(tuple(index[axis] for axis in order), values.transpose(order))

    def blocks(self, image: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Every pixel once, in order: in strips, or in the blocks that a lazy image prefers."""
        rows, columns = image.shape
        tall, wide = getattr(image, "block", None) or (max(1, BLOCK_PIXELS // columns), columns)
        windows = [
            (slice(top, min(top + tall, rows)), slice(left, min(left + wide, columns)))
            for top in range(0, rows, tall)
            for left in range(0, columns, wide)
        ]
        readers = min(self.threads, len(windows), MAX_READERS)
        return map_ahead(lambda window: (*window, image[window]), windows, readers)

    def _parts(self, values: Array) -> Array:
        if self.choice.pairs == "polar":
            return np.stack([np.abs(values), np.angle(values)], axis=-1)
        return np.stack([values.real, values.imag], axis=-1)
