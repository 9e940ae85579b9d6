"""An image that stays in its file until a part of it is asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from echosight_runtime.arrays import Array

RowConsumer = Callable[[Iterator[Array]], object]
"""Follows a reader that must go through all of a file to learn an image's shape.

It is given the image meanwhile, from the top down, in bands of rows.
"""


@dataclass(frozen=True)
class LazyImage:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[slice, slice], Array]
    """Reads rows and columns, given as slices that lie within the shape."""
    block: tuple[int, int] | None = None
    """The rows and columns that are cheapest to fetch together, if not whole rows."""
    consumed: object = None
    """What a `RowConsumer` made of it."""

    def __getitem__(self, window: tuple[slice, slice]) -> Array:
        rows, columns = (
            slice(*part.indices(side)[:2]) for part, side in zip(window, self.shape, strict=True)
        )
        return self.fetch(rows, columns)

    def as_array(self) -> Array:
        """For `Chip.image`, of which detection needs only the shape, type and slices."""
        return cast(Array, self)
