"""numpy's .npz archives, whose other arrays are kept."""

import shutil
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from echosight.batch.writers.job import Job
from echosight.batch.writers.npy import write_array
from echosight_runtime.files.readers.npz import stored_arrays
from echosight_runtime.files.readers.stored import choose


def write(job: Job, draft: Path) -> None:
    arrays = stored_arrays(job.source)
    name = choose(arrays, job.choice.array)
    stored = arrays[name]
    with (
        TemporaryDirectory(prefix=".", dir=draft.parent) as folder,
        zipfile.ZipFile(job.source) as old,
        zipfile.ZipFile(draft, "w") as new,
    ):
        write_array(job, Path(folder, "new.npy"), stored.shape, stored.dtype)
        array = np.load(Path(folder, "new.npy"), "r")
        parts = zip(stored.parts, (array.real, array.imag), strict=True) if stored.parts else ()
        replaced = {f"{key}.npy": values for key, values in parts or [(name, array)]}
        for member in old.namelist():
            with new.open(member, "w", force_zip64=True) as stream:
                if member in replaced:
                    np.save(stream, replaced[member])
                else:
                    with old.open(member) as kept:
                        shutil.copyfileobj(kept, stream)
