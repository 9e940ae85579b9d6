"""The DAFI paper's experiment: fine-tuning on labelled pairs against training on them alone."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray, Rng
from echosight_runtime.data.geometry import Direction
from echosight_runtime.errors import InputError
from echosight_runtime.settings import overridden
from echosight_train.checkpoint import MODEL_FILE, Checkpoint
from echosight_train.dafi.borrowed_phase import pair_case
from echosight_train.dafi.labelled_pairs import pga_pairs, read_pairs
from echosight_train.dafi.network import JudgeNetwork, build_judge, ranking_loss
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.dafi.regions import split_by_region
from echosight_train.dafi.roc import area_under_curve, curve
from echosight_train.dafi.run import load_judge, validation_loss
from echosight_train.dafi.truths import Truths
from echosight_train.loop import Task, fit, is_chief
from echosight_train.plots import figure, save_json
from echosight_train.runs import claim_folder
from echosight_train.schedule import Schedule

FOLDS = 4
CONTROL_RATE = 1e-3
DEFAULT_FINE_TUNING = Schedule(steps=300, batch=32, rate=1e-4, decay="none", checkpoint_every=20)
ARMS = {"pretrained only": ":", "fine-tuned": "-", "from scratch": "--"}

Cases = Sequence[FloatArray]


class CrossValidation(msgspec.Struct):
    pairs: int
    labels: str
    auc: dict[str, list[float]]
    """By arm, and then by fold."""


def cross_validate(
    checkpoint: Path,
    table: Path | None,
    data: Path,
    count: int,
    direction: Direction | None,
    overrides: Sequence[str],
    folder: Path,
) -> CrossValidation:
    """Each fold's fine-tuned judge is saved too, and can be exported."""
    pretrained, recipe = load_judge(checkpoint)
    tuning = recipe.fine_tuning or DEFAULT_FINE_TUNING
    recipe = overridden(msgspec.structs.replace(recipe, fine_tuning=tuning), overrides)
    rng = np.random.default_rng([recipe.seed, 5])
    # Made pairs come only from the regions that pretraining held out.
    pairs = (
        read_pairs(table, direction)
        if table
        else pga_pairs(Truths(split_by_region(recipe, data)[1], 0), count, rng)
    )
    made = [
        (pair_case(first, second, better, recipe.network.window_px), scene)
        for first, second, better, scene in pairs
    ]
    scenes = np.unique([scene for case, scene in made if case], return_inverse=True)[1]
    if len(set(scenes)) < FOLDS**2:
        raise InputError(
            f"cross-validation needs pairs of at least {FOLDS**2} scenes, not {len(set(scenes))}"
        )
    cases = [np.stack(part) for part in zip(*(case for case, _ in made if case), strict=True)]
    claim_folder(
        folder, msgspec.structs.replace(recipe, start_from=f"{checkpoint}, {table or count} pairs")
    )
    places = rng.permutation(scenes.max() + 1)[scenes]
    curves: dict[str, list[tuple[FloatArray, BoolArray]]] = {arm: [] for arm in ARMS}
    for fold in range(FOLDS):
        tested = places % FOLDS == fold
        held_out = ~tested & (places // FOLDS % 4 == 0)
        training, validation, test = (
            [part[rows] for part in cases] for rows in (~tested & ~held_out, held_out, tested)
        )
        for arm in ARMS:
            run = folder / f"fold-{fold + 1}-{arm.replace(' ', '-')}"
            curves[arm].append(
                _approval(_trained(arm, pretrained, recipe, training, validation, run), test)
            )
    labels = (
        f"labelled in {table.name}"
        if table
        else "made by PGA and labelled by coherence with the truth"
    )
    outcome = CrossValidation(
        len(scenes),
        labels,
        {arm: [area_under_curve(*c) for c in folds] for arm, folds in curves.items()},
    )
    if is_chief():
        save_json(folder / "auc.json", outcome)
        _plot(curves, folder / "roc.png")
    return outcome


def _trained(
    arm: str,
    pretrained: JudgeNetwork,
    recipe: DafiRecipe,
    training: Cases,
    validation: Cases,
    folder: Path,
) -> JudgeNetwork:
    if arm == "pretrained only":
        return pretrained
    schedule = recipe.fine_tuning or DEFAULT_FINE_TUNING
    torch.manual_seed(recipe.seed)
    judge = copy.deepcopy(pretrained) if arm == "fine-tuned" else build_judge(recipe.network)
    if arm == "from scratch":
        schedule = msgspec.structs.replace(schedule, rate=CONTROL_RATE, decay="cosine")
    task = Task(
        judge, partial(_batch, training), ranking_loss, partial(validation_loss, validation)
    )
    seconds = fit(task, schedule, recipe.seed, folder)
    if arm == "fine-tuned" and is_chief():
        facts = {"recipe": msgspec.to_builtins(recipe), "seconds": round(seconds)}
        Checkpoint("dafi", judge.state_dict(), facts).save(folder / MODEL_FILE)
    return judge


def _batch(cases: Cases, size: int, done: float, rng: Rng) -> list[FloatArray]:
    rows: IntArray = rng.integers(len(cases[0]), size=size)
    windows, *rest = (part[rows] for part in cases)
    return [np.ascontiguousarray(windows[..., :: rng.choice([-1, 1])]), *rest]


@torch.no_grad()
def _approval(judge: JudgeNetwork, cases: Cases) -> tuple[FloatArray, BoolArray]:
    """Each pair in both orders, so that it does not matter how its table was written."""
    windows, evidence, quality = cases
    odds = judge(torch.from_numpy(windows), torch.from_numpy(evidence))[..., 0].numpy()
    better = quality[:, 1] > quality[:, 0]
    return np.r_[odds[:, 0, 1], odds[:, 1, 0]], np.r_[better, ~better]


def _plot(curves: dict[str, list[tuple[FloatArray, BoolArray]]], path: Path) -> None:
    with figure(path, 2) as panels:
        for panel, reach in zip(panels, (1.0, 0.3), strict=True):
            for arm in ("fine-tuned", "from scratch"):
                for fold, scored in enumerate(curves[arm]):
                    panel.plot(
                        *curve(*scored),
                        ARMS[arm],
                        color=f"C{fold}",
                        label=f"fold {fold + 1}, {arm}",
                    )
            panel.plot([0, 1], [0, 1], "k:")
            panel.set(
                xlim=(0, reach),
                ylim=(1 - reach, 1.002),
                xlabel="false positive rate",
                ylabel="true positive rate",
            )
        panels[0].legend(fontsize=8)
