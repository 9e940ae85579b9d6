"""numpy's .npy files. Nothing is ever unpickled."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.stored import Choice, Stored

HAS_BANDS = True


def read(path: Path, choice: Choice) -> list[Chip]:
    return [Chip(image) for image in images(stored_array(path), choice)]


def stored_array(path: Path) -> Stored:
    with path.open("rb") as stream:
        shape, fortran, dtype = read_header(stream)
        offset = stream.tell()
    if dtype.hasobject or len(shape) < 2:
        raise InputError(f"shape {shape} of {dtype} is not a chip; expected a 2-D array of numbers")
    if fortran:
        axes = range(len(shape))
        return Stored.mapped(path, offset, shape[::-1], dtype).transposed(*reversed(axes))
    return Stored.mapped(path, offset, shape, dtype)


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first = npy_format.read_magic(stream) == (1, 0)
    return (npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0)(stream)
