"""Results on standard output, and a count that adds up on standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

from echosight.cli.options import say

if TYPE_CHECKING:
    from echosight_runtime.data.records import Record


def print_records(records: "Iterable[Record]", files: int) -> None:
    """One JSON line each, from so many files. Exits with status 1 at the end if any is an error."""
    results, failed = 0, set()
    for record in records:
        print(record.json(), flush=True)
        if record.error:
            failed.add(record.source)
        else:
            results += record.contacts is None
    done = f"{files - len(failed)} of {_counted(files, 'file')} done"
    if failed:
        say(f"{done}, with {_counted(results, 'result')}; {len(failed)} failed: see `error` lines")
        raise typer.Exit(1)
    say(f"{done}, with {_counted(results, 'result')}" if results else f"{done}; nothing was found")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
