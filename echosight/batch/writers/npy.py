"""numpy's .npy files."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from echosight.batch.writers.job import Job
from echosight_runtime.arrays import Array
from echosight_runtime.files.readers.npy import stored_array
from echosight_runtime.files.readers.stored import Index, Stored


def write(job: Job, draft: Path) -> None:
    if job.format == "npy" and not job.is_part:
        shape, dtype = (stored := stored_array(job.source)).shape, stored.dtype
    else:
        shape, dtype = (len(job.focused),) * (len(job.focused) > 1) + job.chip.shape, job.dtype
    write_array(job, draft, shape, dtype)


def write_array(job: Job, path: Path, shape: tuple[int, ...], given: np.dtype[Any]) -> None:
    """With the shape of the source's array, whose type was `given`."""
    like = Stored(shape, given, np.asarray)
    dtype = np.finfo(job.dtype).dtype if job.holds_pairs(like) else job.dtype
    offset = np.lib.format.open_memmap(path, "w+", dtype, shape).offset
    if hasattr(os, "posix_fallocate"):  # or a full disk would be a bus error, and no exception
        with path.open("rb+") as stream:
            os.posix_fallocate(stream.fileno(), 0, path.stat().st_size)

    def put(index: Index, values: Array) -> None:
        np.memmap(path, dtype, "r+", offset, shape)[index] = values  # anew, to keep memory small

    job.fill(like, put)
