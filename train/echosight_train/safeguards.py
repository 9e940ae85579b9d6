"""What fine-tuning must not make worse, measured on held-out data as a user would see it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import nn

from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray, Rng
from echosight_runtime.data.chip import Chip
from echosight_runtime.focus.chips import focus_chip
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_train.best import Safeguard, Safeguards
from echosight_train.dafi.network import JudgeNetwork
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.few_shot import (
    EPISODES,
    QUERIES,
    SHOTS,
    Quiz,
    answers,
    framed_windows,
    simulated_quizzes,
)
from echosight_train.focus_evaluation import HARM, blurred_cases
from echosight_train.ftl.episodes import Episodes
from echosight_train.ftl.network import Extractor
from echosight_train.ftl.own_chips import Pool
from echosight_train.ftl.readout import Embedder

HELD_OUT_SHARE = 0.25
MAX_QUIZZED = 40
"""Of each class: so many examples, and so many queries."""
FORGETTING_POINTS = 2.0
"""How much accuracy on classes that it never saw an extractor may give up."""


def autofocus_safeguards(held_out: Sequence[ComplexArray], recipe: DafiRecipe) -> Safeguards:
    """A judge can rank proposals better on average, and yet pass more that do harm."""
    sharp = [Chip(image, range_direction="up") for image in held_out]
    cases = blurred_cases(sharp, 2 * recipe.validation_cases)
    before = np.array([case.agreement(case.image)[0] for case in cases])

    def measure(model: nn.Module) -> dict[str, Safeguard]:
        assert isinstance(model, JudgeNetwork)
        loop = Loop(named_estimators(None), _as_on_board(model, recipe), recipe.gates)
        results = (focus_chip(Chip(case.image, range_direction="up"), loop) for case in cases)
        pairs = zip(cases, results, strict=True)
        after = np.array([case.agreement(focused.image)[0] for case, (focused, _) in pairs])
        return {
            "focus loss": Safeguard(float(np.mean(1 - after**2))),
            "share harmed": Safeguard(float(np.mean(after < before - HARM))),
        }

    return measure


def _as_on_board(network: JudgeNetwork, recipe: DafiRecipe) -> Judge:
    on_cpu = copy.deepcopy(network).cpu()
    head = [(weight.detach().numpy().T, bias.detach().numpy()) for weight, bias in on_cpu.head()]
    return Judge(
        lambda windows: on_cpu.embed(torch.from_numpy(windows)).numpy(),
        recipe.network.window_px,
        head,
        network.antisymmetric,
    )


def hold_out(pool: Pool) -> tuple[Pool, Pool]:
    """The last chips of each class are held out, since neighbours by name are often alike."""
    held = np.zeros(len(pool.classes), bool)
    for number in range(len(pool.names)):
        members = np.flatnonzero(pool.classes == number)
        held[members[len(members) - int(HELD_OUT_SHARE * len(members)) :]] = True
    return _part(pool, np.flatnonzero(~held)), _part(pool, np.flatnonzero(held))


def naming_checks(
    pools: Sequence[Pool], side: int
) -> tuple[Callable[[nn.Module], float], Safeguards]:
    """The error in percent on held-out chips, and a safeguard against forgetting other classes."""
    rng = np.random.default_rng(0)
    unseen = simulated_quizzes(4, side, rng)
    own = [quiz for pool in pools if (quiz := _held_out_quiz(pool, side, rng))]

    def safeguards(model: nn.Module) -> dict[str, Safeguard]:
        return {"error on new classes": Safeguard(_error(unseen, model), FORGETTING_POINTS)}

    return partial(_error, own or unseen), safeguards


def _part(pool: Pool, rows: IntArray) -> Pool:
    return Pool([pool.amplitudes[row] for row in rows], pool.classes[rows], pool.names)


def _held_out_quiz(pool: Pool, side: int, rng: Rng) -> Quiz | None:
    """Its examples were trained on, as a gallery's would be, and its queries were not."""
    parts = hold_out(pool)
    numbers = np.unique(parts[1].classes)
    if len(numbers) < 2:
        return None
    shown, asked = (_sample(part, numbers, rng) for part in parts)
    shots = min(SHOTS, int(np.bincount(shown.classes).min()))
    episodes = Episodes.draw(shown.classes, asked.classes, None, shots, QUERIES, EPISODES, rng)
    return Quiz(
        framed_windows([*shown.amplitudes, *asked.amplitudes], side),
        replace(episodes, queries=episodes.queries + len(shown.classes)),
    )


def _sample(pool: Pool, numbers: IntArray, rng: Rng) -> Pool:
    """A few chips of each of these classes, which are numbered afresh."""
    rows = [rng.permutation(np.flatnonzero(pool.classes == n))[:MAX_QUIZZED] for n in numbers]
    sample = _part(pool, np.concatenate(rows))
    return replace(sample, classes=np.searchsorted(numbers, sample.classes))


def _error(quizzes: Sequence[Quiz], model: nn.Module) -> float:
    extractor = next(each for each in model.modules() if isinstance(each, Extractor))
    embedder = Embedder(copy.deepcopy(extractor).cpu())
    embedder.fit_readout(torch.from_numpy(np.concatenate([quiz.windows for quiz in quizzes])))

    def embed(windows: FloatArray) -> FloatArray:
        return torch.cat([embedder(each) for each in torch.from_numpy(windows).split(32)]).numpy()

    return 100 - answers(quizzes, embed)[0]
