"""The `enroll` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import reading_from, say, sensor_from
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight_runtime.recognition.gallery import Gallery

app = typer.Typer()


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
    band: o.Band = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Learn classes from a few examples each, and save them as a gallery."""
    from echosight.batch.enrol import Gatherer, save_keeping_previous
    from echosight.opening import open_chain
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

    with open_chain(bundle, backend, threads) as chain:
        gatherer = Gatherer(chain, reading_from(stated, array, pairs, band), complain)
        labelled = gatherer.examples(examples) if examples else []
        archive = gatherer.archive(unlabelled) if unlabelled else ()
        chips, labels = [chip for chip, _ in labelled], [label for _, label in labelled]
        gallery = chain.enrol(chips, labels, archive, base, remove or ())
    if previous := save_keeping_previous(gallery, out, None if base else existing):
        say(f"{out} held other examples; that gallery is now {previous}")
    _describe(gallery, out)
    raise typer.Exit(1 if problems else 0)


def _describe(gallery: "Gallery", path: Path) -> None:
    say(f"{path}: " + ", ".join(f"{name} ({count})" for name, count in gallery.classes.items()))
    if gallery.learned:
        say(f"learned from {len(gallery.learned)} chips of the archive")
    if gallery.report.accuracy is not None:
        say(f"leave-one-out accuracy: {gallery.report.accuracy:.0%}")
    for confusion in gallery.report.confusions[:5]:
        say(f"  {confusion.label} taken for {confusion.taken_for}: {confusion.count}")
