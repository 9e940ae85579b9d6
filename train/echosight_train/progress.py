"""Progress bars on standard error, drawn only when that is a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    def tracked() -> Iterable[Item]:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        # Results go to standard output, which the bar may take over only to share a terminal.
        shared = sys.stdout.isatty()
        console = Console(stderr=True, soft_wrap=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=shared) as bar:
            yield from bar.track(items, total=total, description=title)

    return tracked()
