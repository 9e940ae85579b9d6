"""MATLAB v5 to v7 files, and what they share with v7.3, which is HDF5."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.angles import grazing_deg
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.stored import (
    MAX_DECODED_BYTES,
    Choice,
    Stored,
    choose,
    with_pairs_joined,
)

_SAMPLE_SPACING = ("range_pixel_spacing", "xrange_pixel_spacing")

HAS_BANDS = True


def read(path: Path, choice: Choice) -> list[Chip]:
    from scipy import io

    # The headers do not say which arrays are complex, so all are read, within the limit.
    for name, shape, _ in io.whosmat(path):
        if np.prod(shape, dtype=float) * 16 > MAX_DECODED_BYTES:
            raise InputError(f"{name} {shape} is past the limit for a v5 file; save it with -v7.3")
    variables = {k: v for k, v in io.loadmat(path).items() if isinstance(v, np.ndarray)}
    arrays = {name: Stored(v.shape, v.dtype, partial(_part, v)) for name, v in variables.items()}
    arrays = with_pairs_joined(arrays)
    facts = sample_facts(variables, lambda name: variables[name])
    stored = stack_first(arrays[choose(arrays, choice.array)])
    return [Chip(image, **facts) for image in images(stored, choice)]


def stack_first(stored: Stored) -> Stored:
    """MATLAB stacks images along the last axis, unless that is plainly the longest side."""
    shape = stored.shape
    channels = stored.dtype.kind in "iuf" and shape[-1] <= 3
    if len(shape) != 3 or channels or (shape[0] != shape[1] and shape[0] < min(shape[1:])):
        return stored
    return stored if shape[0] != shape[1] == shape[2] else stored.transposed(2, 0, 1)


def sample_facts(names: Collection[str], load: Callable[[str], Array]) -> dict[str, Any]:
    """The SAMPLE data set's files give their spacing and angle, and have the radar on the right."""
    if not all(name in names for name in _SAMPLE_SPACING):
        return {}
    spacing = tuple(float(load(name).item()) for name in _SAMPLE_SPACING)
    angle = grazing_deg(load("elevation").item()) if "elevation" in names else None
    return {"range_direction": "left", "pixel_spacing": spacing, "grazing_deg": angle}


def _part(array: Array, index: Any) -> Array:
    return array[index]
