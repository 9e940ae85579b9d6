"""The `run` command."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, print_records, reading_from, say, sensor_from

app = typer.Typer()


@app.command()
def run(
    inputs: o.Inputs,
    gallery: Annotated[
        Path | None, typer.Option(help="From `echosight enroll`. Without one, only refocus.")
    ] = None,
    detect: Annotated[
        bool, typer.Option("--detect", help="The inputs are scenes: find their objects.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="A folder for JSON lines, CSV, GeoJSON and a report.")
    ] = None,
    false_alarms: Annotated[
        float, typer.Option(help="With --detect: the rate a megapixel of speckle.")
    ] = 0.05,
    object_px: Annotated[
        int, typer.Option(help="With --detect: the length of the objects sought.")
    ] = 32,
    two_sided: Annotated[
        bool, typer.Option("--two-sided", help="With --detect: the track runs down the middle.")
    ] = False,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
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
    """Refocus and name chips, or the objects in scenes. Prints one JSON line each."""
    from echosight.batch.run import REPORT_FILE, Run
    from echosight.opening import open_chain
    from echosight_runtime.recognition.gallery import Gallery

    reading = reading_from(
        sensor_from(sensor, range_direction, scale, pixel_spacing), array, pairs, band, window
    )
    files, known, detector = (
        files_from(inputs, out),
        Gallery.load(gallery) if gallery else None,
        None,
    )
    if detect:
        from echosight_runtime.detection.scene import Detector

        detector = Detector(false_alarms=false_alarms, object_px=object_px)
    with open_chain(bundle, backend, threads, estimator) as chain:
        try:
            print_records(Run(chain, known, reading, detector, two_sided).records(files, out))
        finally:
            if out and (out / REPORT_FILE).exists():
                say(f"report: {out / REPORT_FILE}")
