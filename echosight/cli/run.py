"""The `run` command."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, reading_from, sensor_from
from echosight.cli.printing import print_records
from echosight_runtime.defaults import MERGE_M
from echosight_runtime.errors import InputError

app = typer.Typer()


@app.command()
def run(
    inputs: o.Inputs,
    gallery: Annotated[
        Path | None, typer.Option(help="From `echosight enroll`. Without one, nothing is named.")
    ] = None,
    detect: Annotated[
        bool, typer.Option("--detect", help="The inputs are scenes: find their objects.")
    ] = False,
    boxes: Annotated[
        bool,
        typer.Option("--boxes", help="The inputs are scenes with YOLO, COCO or Pascal VOC boxes."),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the contact list, maps and a report.")
    ] = None,
    false_alarms: Annotated[
        float,
        typer.Option(
            metavar="RATE",
            help="With --detect: the most false alarms a megapixel of speckle. Above 0, up to 100.",
        ),
    ] = 0.05,
    object_px: o.ObjectLength = None,
    two_sided: Annotated[
        bool, typer.Option("--two-sided", help="For scenes: the track runs down the middle.")
    ] = False,
    merge_m: o.MergeDistance = MERGE_M,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    grazing: o.Grazing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    band: o.Band = None,
    window: o.Window = None,
    echoes: o.Echoes = None,
    sonar: o.SonarSettings = None,
    estimator: o.Estimators = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Refocus and name chips, or find the objects in scenes.

    Prints a JSON line for each. A chip is a small image of one object, and may have up to
    8,192 x 8,192 pixels. A scene is an image or a sonar recording, and needs --detect or --boxes.
    """
    from echosight.batch.run import Run
    from echosight.opening import open_chain
    from echosight_runtime.recognition.gallery import Gallery

    stated = sensor_from(sensor, range_direction, scale, pixel_spacing, grazing)
    reading = reading_from(stated, array, pairs, band, window, echoes, sonar)
    files, known = _inputs(inputs, out), Gallery.load(gallery) if gallery else None
    if detect and boxes:
        raise InputError("--boxes takes the place of --detect; give one of them")
    detector = given = None
    if boxes:
        from echosight.batch.given_boxes import GivenBoxes

        given = GivenBoxes(files, reading)
    if detect:
        from echosight_runtime.detection.scene import Detector

        detector = Detector(false_alarms=false_alarms, object_px=object_px)
    with open_chain(bundle, backend, threads, estimator) as chain:
        job = Run(chain, known, reading, detector, two_sided, merge_m, given)
        print_records(job.records(files, out), len(files))


def _inputs(inputs: list[Path], out: Path | None) -> list[Path]:
    """With `--out .`, the maps of an earlier run lie among the inputs."""
    files = files_from(inputs, out)
    if out is None:
        return files
    from echosight.batch.results_folder import is_map_in

    named = set(inputs)
    return [path for path in files if path in named or not is_map_in(out, path)]
