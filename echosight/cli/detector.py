"""The commands that train and evaluate the detector."""

from pathlib import Path
from typing import Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import say, sensor_from
from echosight.cli.training import Data, RunFolder, load_recipe, spare_recipe

BOXED = "A folder of scenes with YOLO, COCO or Pascal VOC boxes."


def train_detector(
    out: RunFolder,
    recipe: Annotated[
        str,
        typer.Argument(help="A TOML file, or a shipped name, such as finetune or base."),
    ] = "finetune",
    data: Data = Path(),
    scenes: Annotated[list[Path] | None, typer.Option(help=f"{BOXED} May be repeated.")] = None,
    overrides: o.Overrides = None,
    scale: o.Scale = None,
    sensor: o.SensorProfile = None,
    echoes: o.Echoes = None,
) -> None:
    """Train a detector. By default, fine-tune the shipped one on --scenes."""
    from msgspec.structs import replace

    from echosight_train.detector import run
    from echosight_train.detector.recipe import DetectorRecipe, Folder

    plan = load_recipe("detector", recipe, DetectorRecipe, overrides)
    if (stated := sensor_from(sensor, None, scale)).facts():
        plan = replace(plan, sensor=stated)
    plan = replace(plan, echoes=echoes or plan.echoes)
    if scenes:  # together they weigh as much as the simulations
        share = (sum(plan.simulated.values()) or 1) / len(scenes)
        plan = replace(plan, folders=[Folder(str(each.resolve()), share) for each in scenes])
    spare_recipe(recipe, plan, out)
    say(f"checkpoint: {run.train_detector(plan, data, out)}")


def evaluate_detector(
    scenes: Annotated[Path, typer.Argument(help=BOXED)],
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the figures and a plot, which needs matplotlib."),
    ] = None,
    gallery: Annotated[
        Path | None, typer.Option(help="Detect as this gallery's boxes have taught.")
    ] = None,
    object_px: o.ObjectLength = None,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    sensor: o.SensorProfile = None,
    echoes: o.Echoes = None,
    bundle: o.BundleFolder = None,
    backend: o.Backend = "auto",
    threads: o.Threads = None,
) -> None:
    """Measure the detector on your own boxes.

    Prints its precision and recall at each setting of --false-alarms.
    """
    from echosight.pipeline import Pipeline
    from echosight_runtime.recognition.gallery import Gallery
    from echosight_train.detector.boxed import read_boxed
    from echosight_train.detector.evaluation import Evaluation

    boxed = read_boxed(scenes, sensor_from(sensor, range_direction, scale), echoes)
    taught = Gallery.load(gallery) if gallery else None
    with Pipeline(bundle, backend=backend, threads=threads) as pipeline:
        evaluation = Evaluation.of(pipeline.chain, boxed, taught, object_px)
    print(evaluation.table())
    if out:
        evaluation.save(out)
