"""Commands that work on files of chips and scenes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, print_records, reading_from, say, sensor_from
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight_runtime.recognition.gallery import Gallery

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the survey and its report go.")] = Path(
        "echosight-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Another survey.")] = 0,
) -> None:
    """Take a simulated survey through the whole chain, and write a report to look at."""
    from echosight.demo import run_demo

    run_demo(out, seed, say)


@app.command()
def focus(
    inputs: o.Inputs,
    out: Annotated[Path, typer.Option(help="The folder for the refocused files.")],
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    estimator: o.Estimators = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Refocus files or folders. Prints one JSON line a chip."""
    from echosight.batch.focus import focus_files
    from echosight.pipeline import Pipeline

    reading = reading_from(sensor_from(sensor, range_direction, scale, pixel_spacing), array, pairs)
    files = files_from(inputs, out)
    out.mkdir(parents=True, exist_ok=True)
    with Pipeline(bundle, backend=backend, threads=threads, estimators=estimator) as pipeline:
        print_records(focus_files(files, inputs, out, pipeline.chain, reading))


@app.command()
def enroll(
    out: Annotated[Path, typer.Option(help="The gallery file.")],
    examples: Annotated[
        Path | None,
        typer.Argument(help="A folder with a subfolder a class, or a report's labels.json."),
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(help="An archive of chips to learn from too.")
    ] = None,
    add: Annotated[
        bool, typer.Option("--add", help="Keep what the gallery already holds.")
    ] = False,
    remove: Annotated[
        list[str] | None,
        typer.Option(help="A class or example id to drop from the gallery. May be repeated."),
    ] = None,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Learn classes from a few examples each, and save them as a gallery."""
    from echosight.batch.enrol import Gatherer, save_keeping_previous
    from echosight.pipeline import Pipeline
    from echosight_runtime.recognition.gallery import Gallery

    if not (examples or remove or (add and unlabelled)):
        raise InputError("give a folder of examples, or --remove")
    existing = Gallery.load(out) if add or remove or out.exists() else None
    base = existing if add or remove else None
    stated = sensor_from(sensor, range_direction, scale, pixel_spacing)
    stated = stated.over(base.sensor) if base else stated
    problems = []

    def complain(problem: str) -> None:
        problems.append(problem)
        say(f"error: {problem}")

    with Pipeline(bundle, backend=backend, threads=threads) as pipeline:
        gatherer = Gatherer(pipeline.chain, reading_from(stated, array, pairs), complain)
        labelled = gatherer.examples(examples) if examples else []
        archive = gatherer.archive(unlabelled) if unlabelled else ()
        chips, labels = [chip for chip, _ in labelled], [label for _, label in labelled]
        gallery = pipeline.chain.enrol(chips, labels, archive, base, remove or ())
    if previous := save_keeping_previous(gallery, out, None if base else existing):
        say(f"{out} held other examples; that gallery is now {previous}")
    _describe(gallery, out)
    raise typer.Exit(1 if problems else 0)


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
    estimator: o.Estimators = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Refocus and name chips, or the objects in scenes. Prints one JSON line each."""
    from echosight.batch.run import REPORT_FILE, Run
    from echosight.pipeline import Pipeline
    from echosight_runtime.recognition.gallery import Gallery

    reading = reading_from(sensor_from(sensor, range_direction, scale, pixel_spacing), array, pairs)
    files, known, detector = (
        files_from(inputs, out),
        Gallery.load(gallery) if gallery else None,
        None,
    )
    if detect:
        from echosight_runtime.detection.scene import Detector

        detector = Detector(false_alarms=false_alarms, object_px=object_px)
    with Pipeline(bundle, backend=backend, threads=threads, estimators=estimator) as pipeline:
        try:
            print_records(
                Run(pipeline.chain, known, reading, detector, two_sided).records(files, out)
            )
        finally:
            if out and (out / REPORT_FILE).exists():
                say(f"report: {out / REPORT_FILE}")


def _describe(gallery: "Gallery", path: Path) -> None:
    say(f"{path}: " + ", ".join(f"{name} ({count})" for name, count in gallery.classes.items()))
    if gallery.learned:
        say(f"learned from {len(gallery.learned)} chips of the archive")
    if gallery.report.accuracy is not None:
        say(f"leave-one-out accuracy: {gallery.report.accuracy:.0%}")
    for confusion in gallery.report.confusions[:5]:
        say(f"  {confusion.label} taken for {confusion.taken_for}: {confusion.count}")
