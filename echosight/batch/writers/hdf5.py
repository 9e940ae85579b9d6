"""HDF5: a copy of the file, in which only the image's data sets differ."""

import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from echosight.batch.writers.job import Job
from echosight_runtime.arrays import Array
from echosight_runtime.files.readers.hdf5 import chosen_array, own_datasets
from echosight_runtime.files.readers.stored import Index, pair_fields

_LAYOUT = ("chunks", "compression", "compression_opts", "shuffle")


def write(job: Job, draft: Path) -> None:
    shutil.copyfile(job.source, draft)
    with h5py.File(draft, "r+") as file:
        name, stored = chosen_array(job.source, own_datasets(file), job.choice)
        targets = [_in_floats(file, each) for each in stored.parts or (name,)]
        fields = pair_fields(targets[0].dtype)
        if stored.parts and "sample_precision" in own_datasets(file):  # ICEYE's name for the type
            del file["sample_precision"]
            file["sample_precision"] = str(targets[0].dtype)

        def put(index: Index, values: Array) -> None:
            if stored.parts:
                targets[0][index], targets[1][index] = values.real, values.imag
            elif fields:
                compound = np.empty(values.shape, targets[0].dtype)
                compound[fields[0]], compound[fields[1]] = values.real, values.imag
                targets[0][index] = compound
            else:
                targets[0][index] = values

        job.fill(stored, put)


def _in_floats(file: Any, name: str) -> Any:
    """The data set, made anew with its attributes if its type could not hold a sharper peak."""
    old = file[name]
    part = old.dtype[0] if old.dtype.names else old.dtype
    if part.kind in "fc" and part.itemsize >= 4 and not old.is_virtual:
        return old
    dtype = [(each, "f4") for each in old.dtype.names] if old.dtype.names else "f4"
    layout = {key: getattr(old, key) for key in _LAYOUT}
    new = file.create_dataset(None, old.shape, old.dtype if part.kind == "c" else dtype, **layout)
    for key, value in old.attrs.items():
        if key != "DIMENSION_LIST":
            new.attrs[key] = np.bytes_("single") if key == "MATLAB_class" else value
    del file[name]
    file[name] = new
    for axis, scales in enumerate(old.dims):
        for scale in scales.values():
            scales.detach_scale(scale)
            new.dims[axis].attach_scale(scale)
    return new
