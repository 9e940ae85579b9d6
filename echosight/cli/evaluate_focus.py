"""The `evaluate focus` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echosight.cli import options as o
from echosight.cli.options import files_from, reading_from, sensor_from
from echosight_runtime.errors import InputError

if TYPE_CHECKING:
    from echosight.batch.inputs import Reading
    from echosight_runtime.data.chip import Chip

CHIP_CASES = 600
SCENE_CASES = 12

Blurs = Annotated[
    list[str] | None,
    typer.Option(
        "--blur",
        metavar="KIND",
        help="Evaluate on whole scenes, under this error: sharp, speed, drift, wander, jitter, "
        "vibration, range-varying or all. May be repeated.",
    ),
]
Cases = Annotated[
    int | None,
    typer.Option(
        min=4,
        metavar="N",
        help=f"How many blurred copies: {CHIP_CASES}, or {SCENE_CASES} for each --blur.",
    ),
]


def evaluate_autofocus(
    inputs: o.Inputs,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the figures and a plot, which needs matplotlib."),
    ] = None,
    cases: Cases = None,
    blur: Blurs = None,
    each: Annotated[bool, typer.Option("--each", help="Also try every estimator alone.")] = False,
    range_direction: o.RangeDirection = None,
    sensor: o.SensorProfile = None,
    array: o.ArrayName = None,
    pairs: o.Pairs = None,
    band: o.Band = None,
    window: o.Window = None,
    bundle: o.BundleFolder = None,
) -> None:
    """Measure the autofocus on your own sharp complex images.

    Blurs them by known errors, refocuses them, and prints the loss: the share of an image's energy
    that does not match its sharp original.
    """
    if blur and each:
        raise typer.BadParameter("it compares the estimators on chips only", param_hint="--each")
    kinds = _kinds(blur) if blur else None
    reading = reading_from(sensor_from(sensor, range_direction), array, pairs, band, window)
    images = [chip for path in files_from(inputs, out) for chip in _opened(path, reading)]
    if kinds:
        _on_scenes(images, kinds, cases or SCENE_CASES, bundle, out)
    else:
        _on_chips(images, each, cases or CHIP_CASES, bundle, out)


def _kinds(typed: list[str]) -> list[str]:
    from echosight_train.scene_evaluation import KINDS

    names = {name.strip().lower().replace("_", "-") for each in typed for name in each.split(",")}
    if unknown := names - {*KINDS, "all"}:
        raise typer.BadParameter(
            f"{min(unknown)!r}; expected {', '.join(KINDS)} or all", param_hint="--blur"
        )
    return [kind for kind in KINDS if names & {kind, "all"}]


def _opened(path: Path, reading: "Reading") -> "list[Chip]":
    try:
        return reading.open(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _on_chips(
    chips: "list[Chip]", each: bool, count: int, bundle: Path | None, out: Path | None
) -> None:
    from echosight.opening import open_chain
    from echosight_runtime.focus.estimators import ESTIMATORS
    from echosight_train.focus_evaluation import blurred_cases, save_focus_scores, score_focus

    cases, scores = blurred_cases(chips, count), {}
    for name in ("default", *(ESTIMATORS if each else ())):
        estimators = None if name == "default" else [name]
        with open_chain(bundle, threads=1, estimators=estimators) as chain:
            scores[name] = score_focus(chain, cases)
    print(
        f"{'':11}{'loss before':>11}{'after':>8}{'in focus':>10}{'harmed':>8}"
        f"{'moved':>7}{'gate AUC':>10}{'ms':>7}"
    )
    for name, s in scores.items():
        print(
            f"{name:14}{s.loss_before:8.3f}{s.loss:8.3f}{s.loss_when_in_focus:10.3f}"
            f"{s.harmed:8.1%}{s.moved:7.1%}{s.gate_auc:10.3f}{s.ms:7.2f}"
        )
    if out:
        save_focus_scores(scores, out)


def _on_scenes(
    scenes: "list[Chip]", kinds: list[str], count: int, bundle: Path | None, out: Path | None
) -> None:
    from echosight.opening import open_chain
    from echosight_train.scene_evaluation import save_scene_scores, score_scenes

    with open_chain(bundle, threads=1) as chain:
        scores = {kind: score_scenes(chain, scenes, kind, count) for kind in kinds}
    print(f"{'':11}{'loss before':>11}{'after':>8}{'worst':>8}{'harmed':>8}{'ms':>7}  mostly by")
    for kind, s in scores.items():
        print(
            f"{kind:14}{s.loss_before:8.3f}{s.loss:8.3f}{s.worst_loss:8.3f}"
            f"{s.harmed:8.1%}{s.ms:7.1f}  {next(iter(s.winners))}"
        )
    if out:
        save_scene_scores(scores, out)
