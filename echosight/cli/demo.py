"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli.options import say

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the survey and its report go.")] = Path(
        "echosight-demo"
    ),
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Each number gives another survey.")
    ] = 0,
) -> None:
    """Simulate a survey, process it, and write a report."""
    from echosight.demo import run_demo

    run_demo(out, seed, say)
