"""HDF5: NISAR-style products, SASSED-style stacks, and MATLAB v7.3."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.files.readers.matlab import sample_facts, stack_first
from echosight_runtime.files.readers.stored import Choice, Index, Stored, choose, images

_NISAR_SPACING = ("slantRangeSpacing", "sceneCenterAlongTrackSpacing")


def read(path: Path, choice: Choice) -> list[Chip]:
    arrays: dict[str, Stored] = {}

    def note(name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            stored = Stored(member.shape, member.dtype, partial(_read, path, name))
            from_matlab = "MATLAB_class" in member.attrs
            arrays[name] = stored.transposed(*range(member.ndim)[::-1]) if from_matlab else stored

    with h5py.File(path, "r") as file:
        file.visititems(note)
        name = choose(arrays, choice.array)
        stored, group = arrays[name], file[name].parent
        facts = sample_facts(arrays, lambda key: file[key][()])
        if "MATLAB_class" in file[name].attrs:
            stored = stack_first(stored)
        elif all(key in group for key in _NISAR_SPACING):
            spacing = tuple(float(group[key][()]) for key in _NISAR_SPACING)
            facts = {"range_direction": "right", "pixel_spacing": spacing}
        elif "xCoordinates" in group:
            facts = {"geocoded": True}
    return [Chip(image, **facts) for image in images(stored, choice.pairs)]


def _read(path: Path, name: str, index: Index) -> Array:
    with h5py.File(path, "r") as file:
        return file[name][index]
