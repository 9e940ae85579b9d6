"""The `enroll` command."""

from collections import Counter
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
        typer.Argument(help="A folder with a subfolder for each class, or a report's labels.json."),
    ] = None,
    boxes: Annotated[
        bool,
        typer.Option(
            "--boxes", help="The folder holds scenes with YOLO, COCO or Pascal VOC boxes."
        ),
    ] = False,
    unlabelled: Annotated[
        Path | None,
        typer.Option(help="A folder of up to 100,000 chips with no names, to learn from too."),
    ] = None,
    add: Annotated[
        bool, typer.Option("--add", help="Keep what the gallery already holds.")
    ] = False,
    remove: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A class, example or scene to drop from the gallery. May be repeated.",
        ),
    ] = None,
    new_class: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A new class, though it looks like a misspelling. May be repeated."
        ),
    ] = None,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    grazing: o.Grazing = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    band: o.Band = None,
    echoes: o.Echoes = None,
    sonar: o.SonarSettings = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Learn classes from a few examples or boxes each.

    They are saved as a gallery, which may hold up to 5,000 examples.
    """
    from echosight.batch.class_names import refuse_misspellings
    from echosight.batch.enrol import Gatherer, save_keeping_previous
    from echosight.opening import open_chain
    from echosight_runtime.files.atomic import refuse_overwriting
    from echosight_runtime.files.review import Review
    from echosight_runtime.recognition.gallery import Gallery, is_gallery

    if not (examples or (not boxes and (remove or (add and unlabelled)))):
        raise InputError(
            "give a folder of scenes" if boxes else "give a folder of examples, or --remove"
        )
    refuse_overwriting(out, filter(None, [examples, unlabelled]), is_gallery)
    existing = Gallery.load(out) if add or remove or (out.exists() and out.stat().st_size) else None
    base = existing if add or remove else None
    stated = sensor_from(sensor, range_direction, scale, pixel_spacing, grazing)
    stated = stated.over(base.sensor) if base else stated
    problems = []

    def complain(problem: str) -> None:
        problems.append(problem)
        say(f"error: {problem}")

    gatherer = Gatherer(reading_from(stated, array, pairs, band, None, echoes, sonar), complain)
    labelled, scenes = [], None
    if examples and boxes:
        scenes = gatherer.annotated(examples)
    elif examples and examples.is_file():
        review = Review.read(examples, stated, complain)
        declared = [*review.saved.new_classes, *(new_class or ())]
        refuse_misspellings(review.names, base.classes if base else (), declared)
        if review.unnamed:
            say(f"objects with no name, or 'unknown', which make no class: {review.unnamed}")
        labelled = gatherer.usable(review.chips())
        scenes = review.scenes() if review.has_scenes else None
    elif examples:
        labelled = gatherer.usable(gatherer.foldered(examples, new_class or ()))
    archive = gatherer.archive(unlabelled) if unlabelled else ()
    chips, labels = [each.chip for each in labelled], [each.label for each in labelled]
    with open_chain(bundle, backend, threads) as chain:
        if scenes is None:
            gallery = chain.enrol(chips, labels, archive, base, remove or ())
        else:
            gallery = chain.teach(scenes, base and base.without(remove or ()), complain)
            if chips or unlabelled:
                gallery = chain.enrol(chips, labels, archive, gallery)
    if gatherer.unannotated:
        say(
            f"scenes with no annotations are left out ({len(gatherer.unannotated)}, such as "
            f"{gatherer.unannotated[0]}); an empty .txt file of its name makes one background"
        )
    if previous := save_keeping_previous(gallery, out, None if base else existing):
        say(f"{out} held other examples; that gallery is now {previous}")
    _describe(gallery, out, base)
    raise typer.Exit(1 if problems else 0)


def _describe(gallery: "Gallery", path: Path, base: "Gallery | None") -> None:
    from echosight.batch.class_names import lookalike

    classes = ", ".join(f"{name} ({count})" for name, count in gallery.classes.items())
    say(f"{path}: {classes or 'no classes'}")
    for name in gallery.classes:
        if base and name not in base.classes:
            other = lookalike(name, gallery.classes)
            doubt = f" It looks like {other!r}; undo it with --remove {name!r}" if other else ""
            say(f"{name!r} is a new class.{doubt}")
    if gallery.scenes:
        kinds = Counter(mark.kind for scene in gallery.scenes for mark in scene.marks)
        whole = sum(scene.reviewed for scene in gallery.scenes)
        say(
            f"the detector is taught from: objects ({kinds['object']}), rejected contacts "
            f"({kinds['background']}), scenes of background ({whole})"
        )
    if gallery.learned:
        say(f"learned from {len(gallery.learned)} chips of the archive")
    if gallery.report.accuracy is not None:
        say(f"leave-one-out accuracy: {gallery.report.accuracy:.0%}")
    for confusion in gallery.report.confusions[:5]:
        say(f"  {confusion.label} taken for {confusion.taken_for}: {confusion.count}")
