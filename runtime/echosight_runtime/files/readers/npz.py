"""numpy's .npz archives."""

import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.npy import read_header
from echosight_runtime.files.readers.stored import Choice, Stored, choose, with_pairs_joined

HAS_BANDS = True


def read(path: Path, choice: Choice) -> list[Chip]:
    arrays = stored_arrays(path)
    return [Chip(image) for image in images(arrays[choose(arrays, choice.array)], choice)]


def stored_arrays(path: Path) -> dict[str, Stored]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, _, dtype = read_header(stream)
                name = member.removesuffix(".npy")
                arrays[name] = Stored.decoded_whole(shape, dtype, partial(_load, path, name))
    return with_pairs_joined(arrays)


def _load(path: Path, name: str) -> Array:
    with np.load(path) as archive:
        return archive[name]
