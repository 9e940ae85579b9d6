"""Fitting confidence on simulated surveys of objects that training never saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray, Rng
from echosight_runtime.recognition.confidence import Classifier
from echosight_runtime.recognition.examples import Example, ground_windows, with_layout
from echosight_runtime.recognition.framing import choose_framing
from echosight_runtime.recognition.head import Views
from echosight_runtime.recognition.looks import LookClassifier, examples_to_render, rendered
from echosight_runtime.recognition.poses import pose_count, posed
from echosight_runtime.recognition.recogniser import Embed
from echosight_train.ftl.surveys import HELD_OUT_CLASSES as CLASSES
from echosight_train.ftl.surveys import HELD_OUT_VIEWS as VIEWS
from echosight_train.ftl.surveys import simulated_survey

MAX_SHOTS = 16
EPISODES_A_SURVEY, CHIPS_AN_EPISODE = 40, 60
SHARES = {"known": 0.55, "stranger": 0.33, "ground": 0.12}  # what a vehicle is assumed to meet
OTHER_LOOK_SHARE = 0.3
STEEPER = (0.65, 1.4, 1.7, 2.0, 2.6)  # the other look's angle, over that of the examples
OTHER_LOOK_VIEWS = 8
PENALTY = 1e-4


class Answers(NamedTuple):
    """A row for each chip that was asked."""

    predictors: FloatArray
    known: BoolArray
    right: BoolArray


def fit_calibration(embed: Embed, side: int, windows: int, seed: int) -> list[float]:
    """Two logistic regressions: is it enrolled, and if so is the nearest right?"""
    rng = np.random.default_rng([seed, 2])
    surveys = range(max(1, windows // (CLASSES * VIEWS)))
    rows = [row for survey in surveys for row in _episodes(embed, side, survey, rng)]
    predictors, known, right = map(np.concatenate, zip(*rows, strict=True))
    weights = [_regression(predictors, known), _regression(predictors[known], right[known])]
    return np.ravel(weights, "F").tolist()


def _regression(predictors: FloatArray, outcomes: BoolArray) -> FloatArray:
    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        logits = predictors @ weights
        surprise = np.mean(np.logaddexp(0, logits) - outcomes * logits)
        slope = (special.expit(logits) - outcomes) @ predictors / len(logits)
        return float(surprise + PENALTY * weights @ weights), slope + 2 * PENALTY * weights

    return optimize.minimize(loss, np.zeros(predictors.shape[1]), jac=True).x


def _episodes(embed: Embed, side: int, survey: int, rng: Rng) -> Iterator[Answers]:
    examples = simulated_survey(survey, rng)
    later = simulated_survey(survey, rng, OTHER_LOOK_VIEWS, STEEPER[survey // 2 % len(STEEPER)])
    framing = choose_framing([each.amplitude for each in examples])

    def cut(chips: Sequence[Example]) -> FloatArray:
        return np.array([each.window(framing, side) for each in chips])

    def describe(windows: FloatArray, *shape: int) -> FloatArray:
        features = with_layout(embed(windows), windows, framing)
        return features.reshape(*shape, features.shape[1])

    windows = cut(examples)
    poses = [posed(windows, pose, framing) for pose in range(pose_count(framing))]
    real = describe(np.concatenate(poses), -1, CLASSES, VIEWS)
    has_looks = len(examples_to_render(["any"], framing))
    looks = describe(rendered(windows), -1, CLASSES, VIEWS) if has_looks else real[:0]
    changed = describe(cut(later), CLASSES, OTHER_LOOK_VIEWS)
    ground, bare = (describe(ground_windows(examples[n::2], framing, side), -1) for n in (0, 1))
    for _ in range(EPISODES_A_SURVEY):
        order, views = rng.permutation(CLASSES), rng.permutation(VIEWS)
        ways = rng.choice([1, 2, 3, 5, 7, 7, 8])
        shots = rng.choice([1, 1, 2, 3, 5, 10, 10, MAX_SHOTS])
        shown, others = (_views(each, order[:ways], views[:shots]) for each in (real, looks))
        classifier = LookClassifier(Classifier(shown, ground), others, ground)
        count = CHIPS_AN_EPISODE
        kinds = rng.choice(list(SHARES), count, p=list(SHARES.values()))
        known = kinds == "known"
        truths = np.where(known, rng.integers(ways, size=count), rng.integers(ways, CLASSES, count))
        asked = np.where(
            rng.random((count, 1)) < OTHER_LOOK_SHARE,
            changed[order[truths], rng.integers(OTHER_LOOK_VIEWS, size=count)],
            real[0, order[truths], rng.choice(views[shots:], count)],
        )
        asked[kinds == "ground"] = rng.choice(bare, np.sum(kinds == "ground"))
        matches = classifier(asked)
        yield Answers(matches.predictors, known, matches.classes == truths)


def _views(features: FloatArray, classes: IntArray, shots: IntArray) -> Views:
    """features: (poses or looks, classes, views, features)."""
    owners = np.tile(np.arange(len(classes) * len(shots)), len(features))
    chosen = features[:, classes][:, :, shots].reshape(len(owners), features.shape[3])
    return Views(chosen, owners // len(shots), owners)
