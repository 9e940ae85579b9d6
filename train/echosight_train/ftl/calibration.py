"""Fitting confidence on simulated surveys of objects that training never saw."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from echosight_runtime.arrays import BoolArray, FloatArray, Rng
from echosight_runtime.recognition.confidence import PREDICTORS, Classifier
from echosight_runtime.recognition.examples import ground_windows, with_layout
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.head import Views
from echosight_runtime.recognition.poses import pose_count, posed
from echosight_runtime.recognition.recogniser import Embed
from echosight_train.ftl.simulated import SURVEY_CLASSES as CLASSES
from echosight_train.ftl.simulated import SURVEY_VIEWS as VIEWS
from echosight_train.ftl.simulated import simulated_survey

MAX_SHOTS = 16
EPISODES_A_SURVEY = 40
SHARES = {"known": 0.55, "stranger": 0.33, "ground": 0.12}  # what a vehicle is assumed to meet


def fit_calibration(embed: Embed, side: int, windows: int, seed: int) -> list[float]:
    """Two logistic regressions: is it enrolled, and if so is the nearest right?"""
    rng = np.random.default_rng([seed, 2])
    surveys = range(max(1, windows // (CLASSES * VIEWS)))
    rows = [row for survey in surveys for row in _episodes(embed, side, survey, rng)]
    predictors, known, right = (
        torch.from_numpy(np.concatenate(part)) for part in zip(*rows, strict=True)
    )
    weights = torch.zeros(PREDICTORS, 2, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logits = predictors @ weights
        total = functional.binary_cross_entropy_with_logits(logits[:, 0], known.double())
        total = total + functional.binary_cross_entropy_with_logits(
            logits[known, 1], right[known].double()
        )
        total = total + 1e-4 * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return weights.detach().flatten().tolist()


def _episodes(
    embed: Embed, side: int, survey: int, rng: Rng
) -> Iterator[tuple[FloatArray, BoolArray, BoolArray]]:
    examples = simulated_survey(survey, rng)
    framing = choose_framing([each.amplitude for each in examples])

    def describe(windows: FloatArray) -> FloatArray:
        return with_layout(embed(windows), windows, framing)

    windows = np.array([each.window(framing, side) for each in examples])
    poses = np.arange(pose_count(framing))
    described = np.array([describe(posed(windows, pose, framing)) for pose in poses.tolist()])
    described = described.reshape(len(poses), CLASSES, VIEWS, -1)
    ground, bare = (describe(ground_windows(examples[start::2], framing, side)) for start in (0, 1))
    for _ in range(EPISODES_A_SURVEY):
        order, views = rng.permutation(CLASSES), rng.permutation(VIEWS)
        ways, shots = (
            rng.choice([1, 2, 3, 5, 7, 7, 8]),
            rng.choice([1, 1, 2, 3, 5, 10, 10, MAX_SHOTS]),
        )
        shown = described[np.ix_(poses, order[:ways], views[:shots])]
        features = shown.reshape(-1, shown.shape[-1])
        owners = np.tile(np.arange(ways * shots), len(poses))
        classifier = Classifier(Views(features, owners // shots, owners), ground)
        kinds = rng.choice(list(SHARES), 60, p=list(SHARES.values()))
        truths = np.where(
            kinds == "known", rng.integers(ways, size=60), rng.integers(ways, CLASSES, 60)
        )
        asked = described[0, order[truths], rng.choice(views[shots:], 60)]
        asked[kinds == "ground"] = rng.choice(bare, np.sum(kinds == "ground"))
        guesses, _, predictors = classifier(asked)
        yield predictors, kinds == "known", guesses == truths
