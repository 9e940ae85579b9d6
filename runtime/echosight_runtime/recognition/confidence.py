"""How far to trust the head: two logistic regressions on ratios that mean the same in any gallery.

One gives the probability that a chip is of an enrolled class. The other gives the probability
that its nearest class is then the right one. Their weights are a bundle's `calibration`.
"""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner, inner_no_alloc, kernel
from echosight_runtime.arrays import Array, FloatArray, IntArray
from echosight_runtime.recognition.head import (
    Head,
    Views,
    class_scores,
    distances_from,
    squared_distances,
)

FARTHEST = 4.0  # the squared distance between opposite unit vectors


class Predictors(NamedTuple):
    """What the regressions know of a chip. Distances are to its best class, and ratios are logs.

    A bundle's weights follow this order.
    """

    constant: float
    log_examples: float
    lone_example: float
    chance: float
    """The probability that a blind guess is right."""
    score: float
    lead: float
    """Over the second class."""
    distance_to_scale: float
    """Against the mean distance between any two examples."""
    distance_to_spacing: float
    """Against the usual distance from one of the class's examples to the next."""
    distance_to_gap: float
    """Against the usual distance from one of the class's examples to another class."""
    rival_to_distance: float
    ground_to_distance: float
    remoteness: float
    """How far the chip lies outside the gallery as a whole."""
    score_by_examples: float
    score_by_chance: float


PREDICTORS = len(Predictors._fields)


STATISTICS = np.dtype([(name, float) for name in ("examples", "gain", "spacing", "gap")])
"""Of one class."""

Answer = tuple[int, int, float, float]
"""A chip's row of `Matches`: its class and view, and its two probabilities."""


class Matches(NamedTuple):
    """A row for each chip."""

    classes: IntArray
    views: IntArray
    """The most similar of its class."""
    predictors: FloatArray

    def probabilities(self, calibration: FloatArray) -> FloatArray:
        """That it is of an enrolled class, and that its nearest class is then the right one."""
        return _all_chances(self.predictors, calibration.ravel())


class Classifier:
    """A head, and the statistics of its gallery that confidence needs."""

    def __init__(self, views: Views, ground: FloatArray, given: int | None = None) -> None:
        """ground: the features of windows with no object in them.

        given: how many of the views may be named as the most similar; by default, all.
        """
        between = squared_distances(views.features, views.features)
        head = self.head = Head(views, between)
        apart = np.where(views.owners[:, None] != views.owners, between, np.inf)
        same = views.classes[:, None] == views.classes
        spacings = _typical(np.where(same, apart, np.inf).min(1), views, 0.7 * head.scale)
        gaps = _typical(np.where(same, np.inf, apart).min(1), views, 0.9 * head.scale)
        statistics = np.array(
            list(zip(head.sizes, head.gains, spacings, gaps, strict=True)), STATISTICS
        )
        # An enrolled class may itself be bare ground, such as water.
        to_ground = squared_distances(ground, views.features)
        distinct = to_ground.min(1) > 0.6 * spacings[views.classes[to_ground.argmin(1)]]
        references = np.concatenate([views.features, ground[distinct]], dtype=np.float32)
        self._fitted = (
            references,
            given or len(views.classes),
            head.weights,
            head.decay,
            head.scale,
            views.classes,
            statistics,
        )

    def __call__(self, features: FloatArray) -> Matches:
        return Matches(*_match_all(np.ascontiguousarray(features, np.float32), self._fitted))

    def answer(self, features: FloatArray, calibration: FloatArray) -> Answer:
        """For one chip's contiguous float32 features, and a flat calibration."""
        return _answer(features, self._fitted, calibration)


def _typical(distances: FloatArray, views: Views, default: float) -> FloatArray:
    """Each class's geometric mean of the finite distances, shrunk toward that of all classes."""
    known = np.isfinite(distances)
    logs = np.log(np.maximum(distances[known], 0.05 * default))
    overall = (logs.sum() + 4 * np.log(default)) / (len(logs) + 4)
    classes, count = views.classes[known], views.classes.max() + 1
    sums, sizes = np.bincount(classes, logs, count), np.bincount(classes, minlength=count)
    return np.exp((sums + 8 * overall) / (sizes + 8))


@kernel
def _answer(features: FloatArray, fitted: tuple[Any, ...], calibration: FloatArray) -> Answer:
    predictors = np.empty(PREDICTORS)
    best, view = _match(features, fitted, predictors)
    known, right = _chances(predictors, calibration)
    return best, view, known, right


@kernel
def _match_all(
    features: FloatArray, fitted: tuple[Any, ...]
) -> tuple[IntArray, IntArray, FloatArray]:
    """Chip by chip, so that no result depends on the rest of its batch."""
    guesses, views = np.zeros(len(features), np.intp), np.zeros(len(features), np.intp)
    table = np.empty((len(features), PREDICTORS))
    for chip in range(len(features)):
        guesses[chip], views[chip] = _match(features[chip], fitted, table[chip])
    return guesses, views, table


@gil_kernel
def _all_chances(predictors: FloatArray, calibration: FloatArray) -> FloatArray:
    chances = np.empty((len(predictors), 2))
    for chip in range(len(predictors)):
        chances[chip, 0], chances[chip, 1] = _chances(predictors[chip], calibration)
    return chances


@inner_no_alloc
def _chances(predictors: FloatArray, calibration: FloatArray) -> tuple[float, float]:
    known = right = 0.0
    for index in range(PREDICTORS):
        known += predictors[index] * calibration[2 * index]
        right += predictors[index] * calibration[2 * index + 1]
    return 0.5 + 0.5 * np.tanh(known / 2), 0.5 + 0.5 * np.tanh(right / 2)


@inner
def _match(features: FloatArray, fitted: tuple[Any, ...], row: FloatArray) -> tuple[int, int]:
    """One chip's class, and the most similar view of that. Its predictors go in `row`."""
    references, given, weights, decay, scale, classes, statistics = fitted
    distances = distances_from(features, references)
    scores = class_scores(distances.reshape(1, -1), weights, decay)[0]
    best = scores.argmax()
    predictors = _predictors(best, distances, classes, scores, scale, statistics)
    for index in range(PREDICTORS):
        row[index] = predictors[index]
    view, least = 0, np.float32(2 * FARTHEST)
    for index in range(given):
        if classes[index] == best and distances[index] < least:
            view, least = index, distances[index]
    return best, view


@inner_no_alloc
def _predictors(
    best: int,
    distances: FloatArray,
    classes: IntArray,
    scores: FloatArray,
    scale: float,
    statistics: Array,
) -> Predictors:
    """distances: to each view, and then to each window of bare ground."""
    own = rival = ground = FARTHEST
    mean = second_score = 0.0
    for index in range(len(classes)):
        if classes[index] == best:
            own = min(own, distances[index])
        else:
            rival = min(rival, distances[index])
        mean += distances[index] / len(classes)
    for index in range(len(classes), len(distances)):
        ground = min(ground, distances[index])
    for index in range(len(scores)):
        if index != best:
            second_score = max(second_score, scores[index] / statistics[index].gain)
    score, examples = scores[best] / statistics[best].gain, statistics[best].examples
    own, log_examples = max(own, 0.05 * scale), np.log(min(examples, 50))
    return Predictors(
        constant=1.0,
        log_examples=log_examples,
        lone_example=1.0 * (examples == 1),
        chance=1 / len(scores),
        score=score,
        lead=score - second_score,
        distance_to_scale=np.log(own / scale),
        distance_to_spacing=np.log(own / statistics[best].spacing),
        distance_to_gap=np.log(own / statistics[best].gap),
        rival_to_distance=(len(scores) > 1) * np.log(max(rival, 0.05 * scale) / own),
        ground_to_distance=min(np.log(max(ground, 0.01) / own), 0.25),
        remoteness=max(np.log(mean / scale + 1e-3), 0.0),
        score_by_examples=score * log_examples,
        score_by_chance=score / len(scores),
    )
