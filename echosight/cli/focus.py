"""The `focus` command."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, reading_from, sensor_from
from echosight.cli.printing import print_records

app = typer.Typer()


@app.command()
def focus(
    inputs: o.Inputs,
    out: Annotated[Path, typer.Option(help="The folder for the refocused files.")],
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    grazing: o.Grazing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    band: o.Band = None,
    window: o.Window = None,
    estimator: o.Estimators = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Refocus complex images into new files. Prints a JSON line for each image."""
    from echosight.batch.focus import focus_files
    from echosight.opening import open_chain

    reading = reading_from(
        sensor_from(sensor, range_direction, scale, pixel_spacing, grazing),
        array,
        pairs,
        band,
        window,
    )
    files = files_from(inputs, out)
    out.mkdir(parents=True, exist_ok=True)
    with open_chain(bundle, backend, threads, estimator) as chain:
        print_records(focus_files(files, inputs, out, chain, reading), len(files))
