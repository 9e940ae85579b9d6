"""HDF5: radar products, bare arrays and stacks, and MATLAB v7.3."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Chip
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.axes import images
from echosight_runtime.files.readers.hdf5_products import Neighbours, product_facts
from echosight_runtime.files.readers.matlab import sample_facts, stack_first
from echosight_runtime.files.readers.stored import Choice, Index, Stored, choose, with_pairs_joined

HAS_BANDS = True


def read(path: Path, choice: Choice) -> list[Chip]:
    with h5py.File(path, "r") as file:
        datasets = own_datasets(file)
        name, stored = chosen_array(path, datasets, choice)
        found = images(_with_fill_marked(stored, datasets[name]), choice)
        facts = sample_facts(datasets, lambda key: datasets[key][()])
        facts = facts or product_facts(Neighbours(datasets, name), found[0].shape)
    return [Chip(image, **facts) for image in found]


def own_datasets(file: Any) -> dict[str, Any]:
    """Those whose values are in this file. Visiting follows no link to another."""
    datasets, elsewhere = {}, []

    def note(name: str, member: Any) -> None:
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            sources = member.virtual_sources() if member.is_virtual else ()
            if member.external or any(each.file_name != "." for each in sources):
                elsewhere.append(name)
            else:
                datasets[name] = member

    file.visititems(note)
    if elsewhere and not any(each.ndim > 1 for each in datasets.values()):
        raise InputError(f"its {elsewhere[0]} is kept in other files, which are not opened")
    return datasets


def chosen_array(path: Path, datasets: dict[str, Any], choice: Choice) -> tuple[str, Stored]:
    arrays = with_pairs_joined(
        {
            name: Stored(member.shape, member.dtype, partial(_read, path, name))
            for name, member in datasets.items()
        }
    )
    from_matlab = {name for name in arrays if "MATLAB_class" in datasets[name].attrs}
    for name in from_matlab:
        arrays[name] = arrays[name].transposed(*range(datasets[name].ndim)[::-1])
    name = choose(arrays, choice.array)
    return name, stack_first(arrays[name]) if name in from_matlab else arrays[name]


def _with_fill_marked(stored: Stored, dataset: Any) -> Stored:
    """netCDF's `_FillValue`, in a magnitude image."""
    fill = dataset.attrs.get("_FillValue")
    if fill is None or stored.is_complex or stored.dtype.kind not in "iuf":
        return stored
    dtype = np.result_type(stored.dtype.newbyteorder("="), np.float32)

    def read(index: Index) -> Array:
        values = stored.read(index)
        return np.where(values == fill, np.nan, values).astype(dtype, copy=False)

    return replace(stored, dtype=dtype, read=read)


def _read(path: Path, name: str, index: Index) -> Array:
    with h5py.File(path, "r") as file:
        return file[name][index]
