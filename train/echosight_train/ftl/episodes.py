"""N-way K-shot episodes, and the classifiers that are fitted afresh in each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import FloatArray, IntArray, Rng
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.head import Head, Views, squared_distances

SOFTMAX_PENALTY = 0.01
SOFTMAX_STEPS = 120


@dataclass(frozen=True)
class Episodes:
    classes: IntArray
    """(episodes, ways): the classes drawn."""
    support: IntArray
    """(episodes, ways, shots): indices into the support pool."""
    queries: IntArray
    """(episodes, ways * queries): indices into the query pool."""

    @property
    def truths(self) -> IntArray:
        return np.repeat(self.classes, self.queries.shape[1] // self.classes.shape[1], axis=1)

    @classmethod
    def draw(
        cls,
        support: IntArray,
        queries: IntArray | None,
        ways: int | None,
        shots: int,
        asked: int,
        count: int,
        rng: Rng,
    ) -> "Episodes":
        """From the classes of each pool's chips. With one pool, no query is also an example."""
        total = int(support.max()) + 1
        shown = [np.flatnonzero(support == number) for number in range(total)]
        hidden = shown if queries is None else [np.flatnonzero(queries == n) for n in range(total)]
        asked = min(asked, min(map(len, hidden)) - shots * (queries is None))
        if (ways or total) > total or min(map(len, shown)) < shots or asked < 1:
            raise InputError(
                f"too few classes or chips for {ways or total}-way {shots}-shot episodes"
            )
        classes = np.array([rng.permutation(total)[:ways] for _ in range(count)])
        examples, questions = [], []
        for number in classes.ravel():
            order = rng.permutation(shown[number])
            examples.append(order[:shots])
            questions.append(
                (order[shots:] if queries is None else rng.permutation(hidden[number]))[:asked]
            )
        return cls(
            classes,
            np.reshape(examples, (*classes.shape, shots)),
            np.reshape(questions, (count, -1)),
        )


Classifier = Callable[[FloatArray, FloatArray, Episodes], IntArray]
"""From the unit features of both pools to a class for each query, shaped as `truths`."""


def prototype_guesses(support: FloatArray, queries: FloatArray, episodes: Episodes) -> IntArray:
    """The nearest class mean."""
    among, across = _kernels(support, queries, episodes)
    count, ways, shots = episodes.support.shape
    lengths = np.einsum("eaiaj->ea", among.reshape(count, ways, shots, ways, shots)) / shots**2
    scores = 2 * across.reshape(count, -1, ways, shots).mean(axis=3) - lengths[:, None]
    return np.take_along_axis(episodes.classes, scores.argmax(axis=2), 1)


def softmax_guesses(support: FloatArray, queries: FloatArray, episodes: Episodes) -> IntArray:
    """The paper's head, L2 logistic regression, solved in dual form for all episodes at once."""
    among, across = _kernels(support, queries, episodes)
    column_means, overall = (
        among.mean(axis=1, keepdims=True),
        among.mean(axis=(1, 2), keepdims=True),
    )
    for kernel in (across, among):  # centre on the examples, which stands in for a bias
        kernel += overall - column_means - kernel.mean(axis=2, keepdims=True)
    spread = np.einsum("eii->e", among)[:, None, None] / among.shape[1] + np.float32(1e-12)
    among /= spread
    _, ways, shots = episodes.support.shape
    targets = np.repeat(np.eye(ways, dtype=np.float32), shots, axis=0)
    step = 1 / (np.linalg.norm(among, axis=(1, 2), keepdims=True) / 2 + SOFTMAX_PENALTY)
    weights = velocity = np.zeros((len(among), *targets.shape), np.float32)
    for _ in range(SOFTMAX_STEPS):
        ahead = weights + 0.9 * velocity
        odds = np.exp(np.minimum(among @ ahead, 60))
        slope = odds / odds.sum(axis=2, keepdims=True) - targets + SOFTMAX_PENALTY * ahead
        velocity = 0.9 * velocity - step * slope
        weights = weights + velocity
    return np.take_along_axis(episodes.classes, (across @ weights).argmax(axis=2), 1)


def gallery_guesses(support: FloatArray, queries: FloatArray, episodes: Episodes) -> IntArray:
    """The head that enrolment fits. The support may have several poses, on a first axis."""
    _, ways, shots = episodes.support.shape
    poses = support.reshape(-1, *support.shape[-2:])
    owners, guesses = np.tile(np.arange(ways * shots), len(poses)), []
    for classes, shown, asked in zip(
        episodes.classes, episodes.support, episodes.queries, strict=True
    ):
        examples = np.concatenate(poses[:, shown.ravel()])
        head = Head(Views(examples, owners // shots, owners))
        guesses.append(
            classes[head.scores(squared_distances(queries[asked], examples)).argmax(axis=1)]
        )
    return np.array(guesses)


CLASSIFIERS: dict[str, Classifier] = {
    "softmax": softmax_guesses,
    "prototype": prototype_guesses,
    "gallery": gallery_guesses,
}


def _kernels(
    support: FloatArray, queries: FloatArray, episodes: Episodes
) -> tuple[FloatArray, FloatArray]:
    """Each episode's products among its examples, and from its queries to them."""
    mean = support.mean(axis=0)  # removed first, or float32 would lose the differences
    shown, shown_at = np.unique(episodes.support, return_inverse=True)
    asked, asked_at = np.unique(episodes.queries, return_inverse=True)
    examples = support[shown] - mean
    rows, columns = (
        shown_at.reshape(len(episodes.support), -1),
        asked_at.reshape(episodes.queries.shape),
    )
    among, across = examples @ examples.T, (queries[asked] - mean) @ examples.T
    return among[rows[:, :, None], rows[:, None]], across[columns[:, :, None], rows[:, None]]
