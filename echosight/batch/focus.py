"""Refocusing files into a folder."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import msgspec

from echosight.batch.inputs import Reading, failure, processed
from echosight.batch.writers import output_suffix, write_like
from echosight_runtime.chain import Chain
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.records import Record, printable, result_record
from echosight_runtime.data.results import Result
from echosight_runtime.errors import InputError
from echosight_train.progress import progress


def focus_files(
    files: Sequence[Path], inputs: Sequence[Path], out: Path, chain: Chain, reading: Reading
) -> Iterator[Record]:
    """`files` are those found under `inputs`, whose layout the outputs keep."""
    # Lower case, because two names that differ only so are one file on some disks.
    taken = {str(path.resolve()).lower() for path in files}
    for path in progress(files, "files", len(files)):
        outcomes = list(processed(reading.chips(path), chain, None))
        pairs = [outcome for outcome in outcomes if not isinstance(outcome, Record)]
        if len(pairs) < len(outcomes):  # a file is written whole or not at all
            yield from (outcome for outcome in outcomes if isinstance(outcome, Record))
            continue
        try:
            yield from _written(
                path, _free_name(out / _relative(path, inputs), path, taken), pairs, chain, reading
            )
        except (InputError, OSError) as error:
            yield failure(path, f"cannot be written: {error}")


def _written(
    path: Path, target: Path, pairs: list[tuple[Chip, Result]], chain: Chain, reading: Reading
) -> list[Record]:
    records = [result_record(chip, result, chain.bundle.id, None) for chip, result in pairs]
    if all(record.error for record in records):
        return records
    write_like(path, target, pairs[0][0], [result.focused for _, result in pairs], reading.choice)
    return [msgspec.structs.replace(record, output=printable(str(target))) for record in records]


def _relative(path: Path, inputs: Sequence[Path]) -> Path:
    """Files found in a folder keep their place under it."""
    folder = next((each for each in path.parents if each in inputs), path.parent)
    return path.relative_to(folder)


def _free_name(wanted: Path, source: Path, taken: set[str]) -> Path:
    suffix = output_suffix(source)
    # A raw MSTAR file's extension is part of its identity, so a new one goes after it.
    stem = wanted.stem if suffix == wanted.suffix else wanted.name
    names = (wanted.with_name(f"{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    target = next(name for name in names if str(name.resolve()).lower() not in taken)
    taken.add(str(target.resolve()).lower())
    return target
