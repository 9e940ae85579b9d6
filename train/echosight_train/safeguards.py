"""What fine-tuning must not make worse, measured on held-out data as a user would see it."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from echosight_runtime.arrays import ComplexArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.focus.chips import focus_chip
from echosight_runtime.focus.estimators import named_estimators
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_train.best import Safeguard, Safeguards
from echosight_train.dafi.network import JudgeNetwork
from echosight_train.dafi.recipe import DafiRecipe
from echosight_train.focus_evaluation import HARM, blurred_cases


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
