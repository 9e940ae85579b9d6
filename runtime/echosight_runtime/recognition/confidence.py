"""How far to trust the head: clues that mean the same in any gallery, and their calibration."""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import gil_kernel, inner_no_alloc, kernel
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.recognition.head import Head, Views, squared_distances

CLUES = 14


class Testimony(NamedTuple):
    """A row for each chip."""

    classes: IntArray
    views: IntArray
    """The most similar of its class."""
    clues: FloatArray

    def probabilities(self, calibration: FloatArray) -> FloatArray:
        """That it is of an enrolled class, and that its nearest class is then the right one."""
        return _logistic(self.clues, calibration.reshape(CLUES, 2))


class Witness:
    """A head, and what it takes to doubt it."""

    def __init__(self, views: Views, ground: FloatArray, given: int | None = None) -> None:
        """ground: the features of windows with no object in them.

        given: how many of the views may be named as the most similar; by default, all.
        """
        self._given = given or len(views.classes)
        between = squared_distances(views.features, views.features)
        self.head = Head(views, between)
        apart = np.where(views.owners[:, None] != views.owners, between, np.inf)
        same = views.classes[:, None] == views.classes
        reach = _typical(np.where(same, apart, np.inf).min(1), views, 0.7 * self.head.scale)
        room = _typical(np.where(same, np.inf, apart).min(1), views, 0.9 * self.head.scale)
        self._by_class = np.stack([reach, room, self.head.sizes, self.head.gains], axis=1)
        # An enrolled class may itself be bare ground, such as water.
        to_ground = squared_distances(ground, views.features)
        distinct = to_ground.min(1) > 0.6 * reach[views.classes[to_ground.argmin(1)]]
        self._references = np.concatenate([views.features, ground[distinct]], dtype=np.float32)

    def __call__(self, features: FloatArray) -> Testimony:
        head, features = self.head, np.ascontiguousarray(features, np.float32)
        fitted = (head.weights, head.decay, head.scale, head.views.classes, self._by_class)
        return Testimony(*_testify(features, self._references, self._given, *fitted))


def _typical(distances: FloatArray, views: Views, default: float) -> FloatArray:
    """Each class's geometric mean of the finite distances, shrunk toward that of all classes."""
    known = np.isfinite(distances)
    logs = np.log(np.maximum(distances[known], 0.05 * default))
    overall = (logs.sum() + 4 * np.log(default)) / (len(logs) + 4)
    classes, count = views.classes[known], views.classes.max() + 1
    sums, sizes = np.bincount(classes, logs, count), np.bincount(classes, minlength=count)
    return np.exp((sums + 8 * overall) / (sizes + 8))


@gil_kernel
def _logistic(clues: FloatArray, calibration: FloatArray) -> FloatArray:
    chances = np.empty((len(clues), 2))
    for chip in range(len(clues)):
        for question in range(2):
            odds = 0.0
            for clue in range(CLUES):
                odds += clues[chip, clue] * calibration[clue, question]
            chances[chip, question] = 0.5 + 0.5 * np.tanh(odds / 2)
    return chances


@kernel
def _testify(
    features: FloatArray,
    references: FloatArray,
    given: int,
    weights: FloatArray,
    decay: float,
    scale: float,
    classes: IntArray,
    by_class: FloatArray,
) -> tuple[IntArray, IntArray, FloatArray]:
    """Chip by chip, without the threads and the batch-dependent rounding of BLAS."""
    guesses, views = np.zeros(len(features), np.intp), np.zeros(len(features), np.intp)
    clues, distances = np.empty((len(features), CLUES)), np.empty(len(references), np.float32)
    for chip in range(len(features)):
        for row in range(len(references)):
            product = np.float32(0)
            for index in range(features.shape[1]):
                product += features[chip, index] * references[row, index]
            distances[row] = max(2 - 2 * float(product), 0.0)
        scores, least = np.zeros(weights.shape[1], np.float32), 5.0
        for row in range(len(weights)):
            similarity = np.exp(np.float32(decay) * distances[row])
            for index in range(len(scores)):
                scores[index] += similarity * weights[row, index]
        guesses[chip] = _fill_clues(distances, classes, scores, scale, by_class, clues[chip])
        for row in range(given):
            if classes[row] == guesses[chip] and distances[row] < least:
                views[chip], least = row, distances[row]
    return guesses, views, clues


@inner_no_alloc
def _fill_clues(
    distances: FloatArray,
    classes: IntArray,
    scores: FloatArray,
    scale: float,
    by_class: FloatArray,
    clues: FloatArray,
) -> int:
    """Returns the class that they are about."""
    best = 0
    for index in range(len(scores)):
        best = index if scores[index] > scores[best] else best
    reach, room, size = by_class[best, 0], by_class[best, 1], by_class[best, 2]
    score = scores[best] / by_class[best, 3]
    own = other = ground = 4.0
    mean = runner_up = 0.0
    for index in range(len(distances)):
        if index >= len(classes):
            ground = min(ground, distances[index])
        elif classes[index] == best:
            own = min(own, distances[index])
        else:
            other = min(other, distances[index])
        mean += distances[index] / len(classes) if index < len(classes) else 0
    for index in range(len(scores)):
        runner_up = (
            runner_up if index == best else max(runner_up, scores[index] / by_class[index, 3])
        )
    own, shots = max(own, 0.05 * scale), np.log(min(size, 50))
    rivals = len(scores) > 1
    clues[0], clues[1], clues[2], clues[3] = 1, shots, size == 1, 1 / len(scores)
    clues[4], clues[5] = score, score - runner_up
    clues[6], clues[7], clues[8] = np.log(own / scale), np.log(own / reach), np.log(own / room)
    clues[9] = rivals * np.log(max(other, 0.05 * scale) / own)
    clues[10] = min(np.log(max(ground, 0.01) / own), 0.25)
    clues[11] = max(np.log(mean / scale + 1e-3), 0)
    clues[12], clues[13] = score * shots, score / len(scores)
    return best
