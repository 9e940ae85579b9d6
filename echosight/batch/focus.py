"""Refocusing files into a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from echosight.batch.inputs import Reading, failure, processed
from echosight.batch.output_folder import OutputFolder
from echosight.batch.writers import output_suffix, write_like
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record, printable, result_record
from echosight_runtime.data.results import Result
from echosight_runtime.errors import InputError, describe
from echosight_runtime.files.readers.folders import SAFE_MANIFEST
from echosight_runtime.focus.scene.large import focus_scene, is_large
from echosight_train.progress import progress


def focus_files(
    files: Sequence[Path], inputs: Sequence[Path], out: Path, chain: Chain, reading: Reading
) -> Iterator[Record]:
    """`files` are those found under `inputs`, whose layout the outputs keep."""
    folder = OutputFolder(out, files)
    for path in progress(files, "files", len(files)):
        try:
            yield from _focus_file(path, _relative(path, inputs), folder, chain, reading)
        except Exception as error:  # one input must not cost the rest
            yield failure(path, f"not written: {describe(error)}")


def _focus_file(
    path: Path, place: Path, folder: OutputFolder, chain: Chain, reading: Reading
) -> list[Record]:
    try:
        pairs = _refocused(reading.open(path), chain)
    except InputError as error:  # a file is written whole or not at all
        return [failure(path, error)]
    records = [result_record(chip, result, chain.bundle.id, None) for chip, result in pairs]
    if all(record.error for record in records):
        return records
    suffix = output_suffix(path, reading.choice)
    # A raw MSTAR file's extension is part of its identity, so a new one goes after it.
    target = folder.free_path(place.with_suffix("") if suffix == place.suffix else place, suffix)
    focused = [result.focused for _, result in pairs]
    write_like(path, target, pairs[0][0], focused, reading.choice, chain.threads)
    folder.note_written(target)
    return [msgspec.structs.replace(record, output=printable(str(target))) for record in records]


def _refocused(chips: Sequence[Chip], chain: Chain) -> list[tuple[Chip, Result]]:
    """Large scenes stay in their file, and are corrected as they are written."""
    if any(map(is_large, chips)):
        return [(chip, Result(focus_scene(chip, chain.loop, chain.threads))) for chip in chips]
    outcomes = processed((chip.loaded() for chip in chips), chain, None)
    return [outcome for outcome in outcomes if not isinstance(outcome, Record)]


def _relative(path: Path, inputs: Sequence[Path]) -> Path:
    """Files found in a folder keep their place under it. A SAFE product is named by its folder."""
    found = path.absolute().parent if path.name == SAFE_MANIFEST else path.absolute()
    given = {each.absolute() for each in inputs}
    return found.relative_to(next((each for each in found.parents if each in given), found.parent))
