"""Commands that train and evaluate networks. Most need the `train` extra."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import typer

from echosight.cli import options as o
from echosight.cli.evaluate_focus import evaluate_autofocus
from echosight.cli.options import say, sensor_from
from echosight_runtime.errors import InputError

app = typer.Typer()
train = typer.Typer(help="Train from a recipe, or on your own chips.", no_args_is_help=True)
evaluate = typer.Typer(
    help="Measure a model, or repeat a paper's experiment.", no_args_is_help=True
)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")

Kind = TypeVar("Kind")
Recipe = Annotated[
    str, typer.Argument(help="A TOML file, or a shipped name, such as finetune, base or paper.")
]
RunFolder = Annotated[Path, typer.Option(help="The run's folder. A run that was stopped goes on.")]
Data = Annotated[Path, typer.Option(help="The folder that the recipe's paths start from.")]
Support = Annotated[Path, typer.Option(help="Examples, in a subfolder a class.")]
Query = Annotated[
    Path | None, typer.Option(help="Queries, likewise. By default, the rest of the support.")
]
Episodes = Annotated[
    int, typer.Option(min=2, metavar="N", help="How many random draws of examples to average.")
]


@train.command("ftl")
def train_extractor(
    out: RunFolder,
    recipe: Recipe = "finetune",
    data: Data = Path(),
    chips: Annotated[
        Path | None,
        typer.Option(help="Your chips: a subfolder a class, or a report's labels file."),
    ] = None,
    overrides: o.Overrides = None,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Train an extractor. By default, fine-tune the shipped one on --chips."""
    from msgspec.structs import replace

    from echosight_train.ftl.recipe import Engine, FtlRecipe
    from echosight_train.ftl.run import train_ftl

    plan = load_recipe("ftl", recipe, FtlRecipe, overrides)
    if (stated := sensor_from(sensor, range_direction, scale, pixel_spacing)).facts():
        plan = replace(plan, sensor=stated)
    if chips:
        others = [engine for engine in plan.engines if engine.kind != "chips"]
        share = next((engine.share for engine in plan.engines if engine.kind == "chips"), 1.0)
        plan = replace(
            plan, engines=[Engine(kind="chips", share=share, source=str(chips.resolve())), *others]
        )
    spare_recipe(recipe, plan, out)
    say(f"checkpoint: {train_ftl(plan, data, out)}")


@train.command("dafi")
def train_judge(
    out: RunFolder,
    recipe: Recipe = "finetune",
    data: Data = Path(),
    chips: Annotated[
        list[Path] | None,
        typer.Option(help="Your complex chips: a folder, a stack, or a CSV of file,region."),
    ] = None,
    overrides: o.Overrides = None,
    range_direction: o.RangeDirection = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Train a judge. By default, fine-tune the shipped one on --chips, which need no labels."""
    from msgspec.structs import replace

    from echosight_train.dafi.recipe import DafiRecipe
    from echosight_train.dafi.run import train_dafi

    plan = load_recipe("dafi", recipe, DafiRecipe, overrides)
    direction = sensor_from(sensor, range_direction).range_direction
    if chips:  # the recipe's direction is that of the recipe's chips
        plan = replace(
            plan, chips=[str(each.resolve()) for each in chips], range_direction=direction
        )
    elif direction:
        plan = replace(plan, range_direction=direction)
    spare_recipe(recipe, plan, out)
    say(f"checkpoint: {train_dafi(plan, data, out)}")


@evaluate.command("ftl")
def evaluate_extractor(
    support: Support,
    checkpoint: Annotated[
        str, typer.Argument(help="An FTL run's folder, a checkpoint or a bundle.")
    ] = "shipped",
    query: Query = None,
    ways: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="How many classes in a draw. By default, all."),
    ] = None,
    shots: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="K", help="Examples of each class. By default 1, 2, 5 and 10."),
    ] = None,
    episodes: Episodes = 2000,
    head: Annotated[
        Literal["softmax", "gallery"], typer.Option(help="The paper's, or enrolment's.")
    ] = "softmax",
    out: Annotated[
        Path | None, typer.Option(help="A folder for the figures and confusion matrices.")
    ] = None,
    range_direction: o.RangeDirection = None,
    scale: o.Scale = None,
    pixel_spacing: o.PixelSpacing = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Measure naming from a few examples.

    Prints N-way K-shot accuracy with a 95% interval, beside a prototype classifier's.
    """
    from echosight_train.ftl.evaluation import SHOTS, Benchmark, save_scores
    from echosight_train.ftl.run import load_embedder
    from echosight_train.runs import starting_point

    embedder, _ = load_embedder(starting_point(checkpoint, "extractor"))
    benchmark = Benchmark.read(
        support, query, sensor_from(sensor, range_direction, scale, pixel_spacing)
    )
    side = embedder.extractor.settings.window_px
    scores = benchmark.score(embedder, side, (head, "prototype"), shots or SHOTS, ways, episodes)
    for each in scores:
        print(
            f"{each.classifier:10} {each.ways}-way {each.shots:2}-shot  "
            f"{each.mean:6.2f} ± {each.interval:.2f}"
        )
    if out:
        save_scores(scores, benchmark.support.names, out)


@evaluate.command()
def ablation(
    out: RunFolder,
    support: Support,
    recipe: Recipe = "cpu",
    query: Query = None,
    data: Data = Path(),
    episodes: Episodes = 2000,
    overrides: o.Overrides = None,
) -> None:
    """Repeat the FTL paper's ablation.

    Trains and scores every row, and prints it beside the paper's.
    """
    from echosight_train.ftl.ablation import run_ablation, table
    from echosight_train.ftl.recipe import FtlRecipe

    plan = load_recipe("ftl", recipe, FtlRecipe, overrides)
    spare_recipe(recipe, plan, out)
    print(table(run_ablation(plan, data, support, query, episodes, out)))


@evaluate.command("dafi")
def evaluate_judge(
    checkpoint: Annotated[
        str, typer.Argument(help="A DAFI run's folder, a checkpoint, a bundle or `shipped`.")
    ],
    out: RunFolder,
    pairs: Annotated[
        Path | None,
        typer.Option(
            help="A CSV of first,second,better. By default, PGA pairs labelled by coherence."
        ),
    ] = None,
    data: Data = Path(),
    count: Annotated[
        int, typer.Option(min=16, metavar="N", help="How many PGA pairs to make.")
    ] = 577,
    overrides: o.Overrides = None,
    range_direction: o.RangeDirection = None,
    sensor: o.SensorProfile = None,
) -> None:
    """Measure a judge on labelled pairs.

    Fine-tunes it in four folds, beside a control that starts from nothing, and prints the AUC.
    """
    from echosight_train.dafi.cross_validation import cross_validate
    from echosight_train.runs import starting_point

    direction = sensor_from(sensor, range_direction).range_direction
    outcome = cross_validate(
        starting_point(checkpoint, "judge"), pairs, data, count, direction, overrides or [], out
    )
    print(f"AUC on {outcome.pairs} pairs, {outcome.labels}")
    for name, folds in outcome.auc.items():
        print(
            f"{name:18}"
            + "".join(f"{auc:7.3f}" for auc in folds)
            + f"   mean {sum(folds) / len(folds):.3f}"
        )


evaluate.command("focus")(evaluate_autofocus)


def load_recipe(family: str, name: str, kind: type[Kind], overrides: o.Overrides) -> Kind:
    import echosight_configs
    from echosight_runtime.settings import load_settings

    short = f"{family}-{name}" in echosight_configs.names("recipes") and not Path(name).is_file()
    return load_settings(
        echosight_configs.find("recipes", f"{family}-{name}" if short else name),
        kind,
        overrides or (),
    )


def spare_recipe(name: str, plan: object, out: Path) -> None:
    """A run saves its recipe with the options applied, which must not replace the one given."""
    from echosight_runtime.settings import load_settings
    from echosight_train.runs import RECIPE_FILE

    given, saved = Path(name), out / RECIPE_FILE
    same_file = given.is_file() and saved.is_file() and saved.samefile(given)
    if same_file and load_settings(given, type(plan)) != plan:
        raise InputError(f"{given}: is an input of this command; choose another --out")
