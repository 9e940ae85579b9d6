"""Writing refocused images in the format that they came in, with its metadata.

Images are fetched a block at a time, so a scene need never be in memory.
"""

import importlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from echosight.batch.writers.job import Job
from echosight_runtime.data.chip import Chip, Metadata
from echosight_runtime.data.results import Focused
from echosight_runtime.files.atomic import refuse_overwriting, whole_file
from echosight_runtime.files.readers.companions import has_companions
from echosight_runtime.files.readers.files import file_format, sidecar_path, stated_in_sidecar
from echosight_runtime.files.readers.stored import Choice

_WHOLE = {"npy", "npz", "tiff", "sicd", "hdf5"}
_IN_PART = {"npy", "tiff", "sicd"}
_RASTERS = {"envi", "hdf5", "jpeg2000", "safe"}


def output_suffix(source: Path, choice: Choice = Choice()) -> str:
    given = file_format(source)
    written = _output_format(given, choice)
    return source.suffix if written == given else {"tiff": ".tif", "npy": ".npy"}[written]


def write_like(
    source: Path,
    target: Path,
    chip: Chip,
    focused: Sequence[Focused],
    choice: Choice,
    threads: int = 1,
) -> None:
    """`chip` is any one from `source`. Integers become floats, which a peak cannot overflow.

    The caller answers for `target`'s sidecar: it must be absent, or from an earlier run.
    """
    job = Job(source, file_format(source), chip, focused, choice, threads)
    written = _output_format(job.format, choice)
    in_kind = written == job.format and not job.is_part
    refuse_overwriting(target, [source], lambda path: file_format(path) == written)
    needs_companions = written == "tiff" and has_companions(source)
    with whole_file(target) as draft:
        if in_kind and not any(each.rounds for each in focused) and not needs_companions:
            shutil.copyfile(source, draft)
        else:
            importlib.import_module(f"{__name__}.{written}").write(job, draft)
        # The sidecar goes first, so that no image is ever there without it.
        if sidecar := _sidecar(job, written, in_kind):
            with whole_file(sidecar_path(target)) as sidecar_draft:
                sidecar_draft.write_bytes(sidecar)
        elif os.path.isfile(sidecar_path(target)):  # noqa: PTH113  # the name may be too long
            sidecar_path(target).unlink()


def _output_format(given: str, choice: Choice) -> str:
    """An archive's other arrays would not fit a part of one, which is written by itself."""
    if given in (_IN_PART if choice.window or choice.band else _WHOLE):
        return given
    return "tiff" if given in _RASTERS else "npy"


def _sidecar(job: Job, written: str, in_kind: bool) -> bytes | None:
    """Whatever is known of the image that the new file cannot hold."""
    given = stated_in_sidecar(job.source)
    if in_kind or (written == job.format and not job.choice.window):
        return sidecar_path(job.source).read_bytes() if given else None
    stated = msgspec.structs.replace(Metadata.of(job.chip), id=None)
    if written != "npy" and "geometry" not in given:
        stated = msgspec.structs.replace(stated, corners=None)
    return msgspec.json.encode(stated) if stated.facts() else None
