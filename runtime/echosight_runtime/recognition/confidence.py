"""How far to trust the head: two logistic regressions on ratios that mean the same in any gallery.

One gives the probability that a chip is of an enrolled class. The other gives the probability
that its nearest class is then the right one. Their weights are a bundle's `calibration`.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner_no_alloc, kernel
from echosight_runtime.arrays import FloatArray, IntArray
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


class ClassStatistics(NamedTuple):
    """An entry for each class."""

    examples: FloatArray
    gains: FloatArray
    spacings: FloatArray
    gaps: FloatArray


class Matches(NamedTuple):
    """A row for each chip."""

    classes: IntArray
    views: IntArray
    """The most similar of its class."""
    predictors: FloatArray

    def probabilities(self, calibration: FloatArray) -> FloatArray:
        """That it is of an enrolled class, and that its nearest class is then the right one."""
        return _logistic(self.predictors, calibration.reshape(PREDICTORS, 2))


class Classifier:
    """A head, and the statistics of its gallery that confidence needs."""

    def __init__(self, views: Views, ground: FloatArray, given: int | None = None) -> None:
        """ground: the features of windows with no object in them.

        given: how many of the views may be named as the most similar; by default, all.
        """
        self._given = given or len(views.classes)
        between = squared_distances(views.features, views.features)
        head = self.head = Head(views, between)
        apart = np.where(views.owners[:, None] != views.owners, between, np.inf)
        same = views.classes[:, None] == views.classes
        spacings = _typical(np.where(same, apart, np.inf).min(1), views, 0.7 * head.scale)
        gaps = _typical(np.where(same, np.inf, apart).min(1), views, 0.9 * head.scale)
        self._statistics = ClassStatistics(head.sizes.astype(float), head.gains, spacings, gaps)
        # An enrolled class may itself be bare ground, such as water.
        to_ground = squared_distances(ground, views.features)
        distinct = to_ground.min(1) > 0.6 * spacings[views.classes[to_ground.argmin(1)]]
        self._references = np.concatenate([views.features, ground[distinct]], dtype=np.float32)

    def __call__(self, features: FloatArray) -> Matches:
        head, features = self.head, np.ascontiguousarray(features, np.float32)
        fitted = (head.weights, head.decay, head.scale, head.views.classes, self._statistics)
        return Matches(*_match(features, self._references, self._given, *fitted))


def _typical(distances: FloatArray, views: Views, default: float) -> FloatArray:
    """Each class's geometric mean of the finite distances, shrunk toward that of all classes."""
    known = np.isfinite(distances)
    logs = np.log(np.maximum(distances[known], 0.05 * default))
    overall = (logs.sum() + 4 * np.log(default)) / (len(logs) + 4)
    classes, count = views.classes[known], views.classes.max() + 1
    sums, sizes = np.bincount(classes, logs, count), np.bincount(classes, minlength=count)
    return np.exp((sums + 8 * overall) / (sizes + 8))


@gil_kernel
def _logistic(predictors: FloatArray, weights: FloatArray) -> FloatArray:
    chances = np.empty((len(predictors), 2))
    for chip in range(len(predictors)):
        for question in range(2):
            odds = 0.0
            for index in range(PREDICTORS):
                odds += predictors[chip, index] * weights[index, question]
            chances[chip, question] = 0.5 + 0.5 * np.tanh(odds / 2)
    return chances


@kernel
def _match(
    features: FloatArray,
    references: FloatArray,
    given: int,
    weights: FloatArray,
    decay: float,
    scale: float,
    classes: IntArray,
    statistics: ClassStatistics,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Chip by chip, so that no result depends on the rest of its batch."""
    guesses, views = np.zeros(len(features), np.intp), np.zeros(len(features), np.intp)
    table = np.empty((len(features), PREDICTORS))
    for chip in range(len(features)):
        distances = distances_from(features[chip], references)
        scores = class_scores(distances.reshape(1, -1), weights, decay)[0]
        best = guesses[chip] = scores.argmax()
        predictors = _predictors(best, distances, classes, scores, scale, statistics)
        for index in range(PREDICTORS):
            table[chip, index] = predictors[index]
        least = np.float32(2 * FARTHEST)
        for row in range(given):
            if classes[row] == best and distances[row] < least:
                views[chip], least = row, distances[row]
    return guesses, views, table


@inner_no_alloc
def _predictors(
    best: int,
    distances: FloatArray,
    classes: IntArray,
    scores: FloatArray,
    scale: float,
    statistics: ClassStatistics,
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
            second_score = max(second_score, scores[index] / statistics.gains[index])
    score, examples = scores[best] / statistics.gains[best], statistics.examples[best]
    own, log_examples = max(own, 0.05 * scale), np.log(min(examples, 50))
    return Predictors(
        constant=1.0,
        log_examples=log_examples,
        lone_example=1.0 * (examples == 1),
        chance=1 / len(scores),
        score=score,
        lead=score - second_score,
        distance_to_scale=np.log(own / scale),
        distance_to_spacing=np.log(own / statistics.spacings[best]),
        distance_to_gap=np.log(own / statistics.gaps[best]),
        rival_to_distance=(len(scores) > 1) * np.log(max(rival, 0.05 * scale) / own),
        ground_to_distance=min(np.log(max(ground, 0.01) / own), 0.25),
        remoteness=max(np.log(mean / scale + 1e-3), 0.0),
        score_by_examples=score * log_examples,
        score_by_chance=score / len(scores),
    )
