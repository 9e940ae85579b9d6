"""Learning from unlabelled chips.

An archive holds the aspects that the examples lack, and neighbouring aspects look alike. So the
head's opinions are pooled along chains of neighbours, the surest chips join the examples, and the
head is fitted again, for several rounds. Chains that look like no enrolled class are left out.
"""

import numpy as np
from scipy import linalg, sparse, special

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray
from echosight_runtime.recognition.confidence import Witness, probabilities
from echosight_runtime.recognition.head import Head, Views, squared_distances
from echosight_runtime.recognition.neighbours import nearest_neighbours

MOST_LEARNED = 1200
MOST_A_CLASS = 120

AXES = 192
WHITENING = 0.2  # 1 would give every axis the same weight
NEIGHBOURS = 5
CLOSE, CLOSE_WIDTH = 0.6, 0.04  # the cosine at which a link counts for half, and how softly
ONE_WAY_LINK = 0.03  # against a mutual one
POOLING, POOLING_STEPS = 0.97, 30  # the share of a chip's opinion that its neighbours give

ROUNDS, GROWTH = 15, 1.4  # each round, a class's quota grows by this factor
PROPORTION = 0.3  # 0 gives equal quotas, and 1 quotas in proportion to each class's claims
LEAST_KNOWN = 0.45
LEAST_MARGIN = 0.1
_CHUNK = 1024


def label_archive(
    views: Views, ground: FloatArray, archive: FloatArray, calibration: FloatArray
) -> tuple[IntArray, IntArray]:
    """Which chips of the archive to keep as examples, and their classes."""
    if len(archive) <= NEIGHBOURS:
        return np.empty(0, int), np.empty(0, int)
    count, classes = len(archive), len(views.class_sizes())
    everything = np.concatenate([archive, views.features])
    plain, whitened = _coordinates(everything)
    graph = _neighbour_graph(whitened)
    given = Views(plain[count:], views.classes, views.owners)
    most = min(MOST_A_CLASS, max(1, MOST_LEARNED // classes))
    # Screened once, against the given examples alone, so that strangers cannot creep in by steps.
    known = np.r_[_known(Witness(views, ground), archive, calibration), np.ones(len(given.classes))]
    eligible = _pooled(graph, known[:, None])[:count, 0] > LEAST_KNOWN
    chosen = labels = np.empty(0, int)
    for done in range(ROUNDS):
        head = Head(given.joined(plain[chosen], labels))
        scores = [
            head.scores(squared_distances(part, head.views.features)) for part in _chunks(plain)
        ]
        pooled = _pooled(graph, np.concatenate(scores) / head.gains)[:count]
        guesses, ordered = pooled.argmax(axis=1), np.sort(np.c_[pooled, np.zeros(count)], axis=1)
        margins = np.where(eligible, ordered[:, -1] - ordered[:, -2], 0)
        # Equal quotas would let a rare class annex a common one's unvisited aspects, and quotas
        # in proportion would let a class with a lucky start swallow its neighbours.
        claimed = np.bincount(guesses[margins > 0], minlength=classes) + 1
        quotas = 2 * GROWTH ** (done + 1) * (claimed / claimed.mean()) ** PROPORTION
        chosen = np.concatenate(
            [_surest(margins, guesses == n, int(quota), most) for n, quota in enumerate(quotas)]
        )
        labels = guesses[chosen]
    return chosen, labels


def _chunks(rows: FloatArray) -> list[FloatArray]:
    return [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]


def _unit(rows: FloatArray) -> FloatArray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


def _coordinates(features: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The features on the archive's own principal axes: as they are, and partly whitened."""
    rng = np.random.default_rng(0)
    sample = features[:: -(-len(features) // 4000)]
    sample = sample - (mean := sample.mean(axis=0))
    axes = rng.standard_normal((features.shape[1], min(AXES, *sample.shape)), np.float32)
    for _ in range(2):
        axes = linalg.qr(sample.T @ (sample @ axes), mode="economic")[0]
    _, sizes, turn = linalg.svd(sample @ axes, full_matrices=False)
    axes = axes @ turn.T
    plain = features @ axes - mean @ axes
    return _unit(plain), _unit(plain / (sizes + 0.02 * sizes[0] + 1e-9) ** WHITENING)


def _neighbour_graph(points: FloatArray) -> sparse.csr_array:
    """Each row averages a chip and its nearest neighbours, if they are close and it is mutual."""
    columns, similarities = nearest_neighbours(points, NEIGHBOURS + 1)
    # In a sparse archive even the nearest chip is as likely to be of another class.
    closeness = special.expit((similarities.ravel() - CLOSE) / CLOSE_WIDTH)
    rows = np.repeat(np.arange(len(points)), NEIGHBOURS + 1)
    links = sparse.csr_array((closeness, (rows, columns.ravel())), (len(points),) * 2)
    links = links.multiply(links.T > 0) + ONE_WAY_LINK * links
    return sparse.csr_array(links.multiply(1 / links.sum(axis=1)[:, None]))


def _pooled(graph: sparse.csr_array, own: FloatArray) -> FloatArray:
    pooled = own
    for _ in range(POOLING_STEPS):
        pooled = (1 - POOLING) * own + POOLING * (graph @ pooled)
    return pooled


def _known(witness: Witness, archive: FloatArray, calibration: FloatArray) -> FloatArray:
    distances = (
        row for part in _chunks(archive) for row in squared_distances(part, witness.references)
    )
    return np.array([probabilities(witness.clues(row)[1], calibration)[0] for row in distances])


def _surest(margins: FloatArray, members: BoolArray, quota: int, most: int) -> IntArray:
    """The `quota` surest members, thinned evenly to `most`, so that the hard ones stay too."""
    sure = np.flatnonzero(members & (margins > LEAST_MARGIN))
    sure = sure[np.argsort(-margins[sure], kind="stable")][:quota]
    return sure[np.unique(np.linspace(0, len(sure) - 1, min(most, len(sure)), dtype=int))]
