"""numpy's .npy files."""

import math
import os
from operator import mul
from pathlib import Path
from typing import Any, cast

import numpy as np

from echosight.batch.writers.job import Job
from echosight_runtime.arrays import Array
from echosight_runtime.files.readers.npy import stored_array
from echosight_runtime.files.readers.stored import Index, Stored

EARLY_BYTES = 2**22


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
    strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    with path.open("rb+") as stream:

        def put(index: Index, values: Array) -> None:
            """One write for each run of values that lie together in the file."""
            corner = [part.start or 0 for part in cast(tuple[slice, ...], index)]
            outer = max((n for n, side in enumerate(shape) if values.shape[n] < side), default=0)
            start = offset + sum(map(mul, corner, strides))
            values = np.ascontiguousarray(values, dtype)
            for run in np.ndindex(values.shape[:outer]):
                stream.seek(start + sum(map(mul, run, strides)))
                stream.write(values[run].data)
            if hasattr(os, "posix_fadvise") and values.nbytes > EARLY_BYTES:
                # The disk then works beside the threads, and not after them in the final sync.
                os.posix_fadvise(
                    stream.fileno(), 0, offset + corner[0] * strides[0], os.POSIX_FADV_DONTNEED
                )

        job.fill(like, put)
