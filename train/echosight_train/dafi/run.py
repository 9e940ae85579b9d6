"""Training a judge from a recipe."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import nn

from echosight_runtime.arrays import FloatArray
from echosight_runtime.errors import InputError
from echosight_train.checkpoint import MODEL_FILE, Checkpoint
from echosight_train.dafi.borrowed_phase import BorrowedPhaseCases
from echosight_train.dafi.network import CompactJudge, JudgeNetwork, build_judge, ranking_loss
from echosight_train.dafi.proposals import ProposalCases
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.dafi.regions import split_by_region
from echosight_train.dafi.truths import Truths
from echosight_train.loop import Task, fit, is_chief
from echosight_train.runs import claim_folder, starting_point
from echosight_train.safeguards import autofocus_safeguards


def train_dafi(recipe: DafiRecipe, data: Path, folder: Path) -> Path:
    """Train, or go on training, in `folder`. Returns the checkpoint that validated best."""
    if not recipe.chips and recipe.simulated_share < 1:
        raise InputError("this recipe needs complex chips; name a file or folder with --chips")
    training, held_out = split_by_region(recipe, data)
    claim_folder(folder, recipe)
    proposals = partial(ProposalCases, scene_share=recipe.scene_share)
    cases = proposals if recipe.pairs == "proposals" else BorrowedPhaseCases
    window_px, share = recipe.network.window_px, recipe.simulated_share
    rng = np.random.default_rng([recipe.seed, 1])
    validation = cases(Truths(held_out, share), window_px)(recipe.validation_cases, 0.5, rng)
    torch.manual_seed(recipe.seed)
    judge = build_judge(recipe.network)
    if recipe.start_from:
        judge, start = load_judge(starting_point(recipe.start_from, "judge"))
        if start.network != recipe.network:
            raise InputError(f"{recipe.start_from}: its network is not the one in this recipe")
    batches = cases(Truths(training, share), window_px)
    safeguards = autofocus_safeguards(held_out, recipe) if recipe.start_from and held_out else None
    validate = partial(validation_loss, validation)
    task = Task(judge, batches, ranking_loss, validate, safeguards=safeguards)
    seconds = fit(task, recipe.schedule, recipe.seed, folder)
    if is_chief():
        facts = {"recipe": msgspec.to_builtins(recipe), "seconds": round(seconds)}
        Checkpoint("dafi", judge.state_dict(), facts).save(folder / MODEL_FILE)
    return folder / MODEL_FILE


def load_judge(path: Path) -> tuple[JudgeNetwork, DafiRecipe]:
    checkpoint = Checkpoint.load(path, "dafi")
    recipe = msgspec.convert(checkpoint.facts["recipe"], DafiRecipe)
    judge = build_judge(recipe.network)
    tensors = dict(checkpoint.tensors)
    if isinstance(judge, CompactJudge):  # evidence that is newer than the judge gets no weight
        unseen = judge.hidden1.in_features - tensors["hidden1.weight"].shape[1]
        tensors["hidden1.weight"] = nn.functional.pad(tensors["hidden1.weight"], (0, unseen))
    judge.load_state_dict(tensors)
    return judge.eval(), recipe


def validation_loss(cases: Sequence[FloatArray], judge: nn.Module) -> float:
    device = next(judge.parameters()).device
    parts = [torch.from_numpy(array).to(device).split(64) for array in cases]
    losses = [
        len(batch[0]) * float(ranking_loss(judge, *batch)) for batch in zip(*parts, strict=True)
    ]
    return sum(losses) / len(cases[0])
