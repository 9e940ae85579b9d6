"""The classifier fitted at enrolment: ridge regression on a Gaussian kernel of the features."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from echosight_runtime.acceleration.compiled import inner, kernel
from echosight_runtime.arrays import FloatArray, IntArray

SHARPNESS = 1.2
RIDGE = 0.03
SIZE_CORRECTION = 0.45  # a class with many examples is nearer to everything


@dataclass(frozen=True)
class Views:
    """The features of a gallery's examples. An example may have several views."""

    features: FloatArray
    classes: IntArray
    owners: IntArray
    """Which example each view is of."""

    def joined(self, features: FloatArray, classes: IntArray) -> "Views":
        """These views, and one each of some further examples."""
        owners = self.owners.max() + 1 + np.arange(len(classes))
        return Views(
            np.concatenate([self.features, features]),
            np.concatenate([self.classes, classes]),
            np.concatenate([self.owners, owners]),
        )

    def class_sizes(self) -> IntArray:
        return np.bincount(self.classes[np.unique(self.owners, return_index=True)[1]])


def squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """Between unit vectors."""
    return np.maximum(2 - 2 * (first @ second.T), 0)


@inner
def distances_from(features: FloatArray, references: FloatArray) -> FloatArray:
    """`squared_distances` for one chip, without the threads that BLAS would wake."""
    distances = np.empty(len(references), np.float32)
    for row in range(len(references)):
        product = np.float32(0)
        for index in range(len(features)):
            product += features[index] * references[row, index]
        distances[row] = max(2 - 2 * float(product), 0.0)
    return distances


class Head:
    def __init__(self, views: Views, between: FloatArray | None = None) -> None:
        self.views = views
        between = squared_distances(views.features, views.features) if between is None else between
        self.sizes = views.class_sizes()
        share = (1 / self.sizes[views.classes]).astype(np.float32)
        pairs = np.outer(share, share) * (views.owners[:, None] != views.owners)
        # Every class counts alike, and a lone example has only the usual figure to go on.
        prior = 8 * float(share.mean()) ** 2
        self.scale = float((np.vdot(between, pairs) + prior * 0.9) / (pairs.sum() + prior))
        self.decay = -SHARPNESS / self.scale
        self.gains = (self.sizes / np.exp(np.log(self.sizes).mean())) ** -SIZE_CORRECTION
        self._targets = np.diag(self.gains)[views.classes]
        self._factor = linalg.cho_factor(
            np.exp(between * self.decay) + RIDGE * np.eye(len(between))
        )
        self.weights = linalg.cho_solve(self._factor, self._targets).astype(np.float32, "C")

    def scores(self, distances: FloatArray) -> FloatArray:
        """From squared distances, (chips, views), to scores, (chips, classes)."""
        return class_scores(np.ascontiguousarray(distances, np.float32), self.weights, self.decay)

    def left_out_classes(self) -> IntArray:
        """The class that each example would get if it were not in the gallery."""
        inverse = linalg.cho_solve(self._factor, np.eye(len(self.weights)))
        guesses = []
        for owner in np.unique(self.views.owners):
            own = np.flatnonzero(self.views.owners == owner)
            missed = np.linalg.solve(inverse[np.ix_(own, own)], self.weights[own])
            guesses.append((self._targets[own] - missed)[0].argmax())
        return np.array(guesses)


@kernel
def class_scores(distances: FloatArray, weights: FloatArray, decay: float) -> FloatArray:
    """Not a matrix product, whose rounding would make a result depend on the rest of its batch."""
    scores = np.zeros((len(distances), weights.shape[1]), np.float32)
    for chip in range(len(distances)):
        for view in range(len(weights)):
            similarity = np.exp(np.float32(decay) * distances[chip, view])
            for index in range(weights.shape[1]):
                scores[chip, index] += similarity * weights[view, index]
    return scores
