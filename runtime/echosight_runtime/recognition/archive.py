"""Learning from unlabelled chips.

An archive holds the aspects that the examples lack, and neighbouring aspects look alike. So each
example is a source from which its class spreads along chains of neighbours, as in Poisson learning.
The head's own score decides where no chain reaches, and overrules a chain that has crossed into
another class. Chips that are neither like an enrolled class nor within its reach stay out.
"""

import math

import numpy as np
from scipy import linalg, sparse

from echosight_runtime.arrays import BoolArray, FloatArray, IntArray
from echosight_runtime.recognition.confidence import Classifier
from echosight_runtime.recognition.head import Head, Views, squared_distances
from echosight_runtime.recognition.neighbours import nearest_neighbours

MAX_LEARNED = 1200
MAX_PER_CLASS = 120

AXES = 192
WHITENING = 0.25  # 1 would give every axis the same weight
NEIGHBOURS = 6
ONE_WAY_LINK = 0.08  # against a mutual one

# The share that leaks away at each link, so that a value carries about 1 / sqrt(leak) links.
FAR_LEAK, NEAR_LEAK = 1e-3, 0.05
HEAD_WEIGHT = 0.3  # the weight of the head's scores, against the examples' own classes
OVERRULING_LEAD = 0.15  # the lead with which a head of one example a class overrules a chain
REACH_BONUS = 0.5  # what being well within a class's reach adds to the chance of being known
MIN_KNOWN = 0.7
KEPT_SHARE = 0.95
_CHUNK = 1024


def label_archive(
    views: Views, linked: int, ground: FloatArray, archive: FloatArray, calibration: FloatArray
) -> tuple[IntArray, IntArray]:
    """Which chips of the archive to keep as examples, and their classes.

    Only the first `linked` views are sources. The rest are distortions, which would be each
    example's nearest neighbours and cut it off from the archive.
    """
    if len(archive) <= NEIGHBOURS:
        return np.empty(0, int), np.empty(0, int)
    count, classes = len(archive), len(sizes := views.class_sizes())
    plain, whitened = _coordinates(np.concatenate([archive, views.features]))
    links, given = _neighbour_graph(whitened[: count + linked]), views.classes[:linked]
    head = Head(Views(plain[count:], views.classes, views.owners))
    scores = _scores(head, plain[: count + linked])
    # Each class gives out as much as it would take to fill an equal share of the archive.
    sources = np.zeros_like(scores)
    sources[count:] = (np.eye(classes) * count / classes / np.bincount(given))[given]
    head_votes = scores - scores.mean(axis=0) / 2  # less half of any bias toward one class
    reach, head_votes = np.hsplit(_spread(links, np.c_[sources, head_votes], FAR_LEAK)[:count], 2)
    votes = reach + HEAD_WEIGHT * head_votes
    guesses, ordered = votes.argmax(axis=1), np.sort(np.c_[votes, np.zeros(count)], axis=1)
    margins = ordered[:, -1] - ordered[:, -2]

    known = Classifier(views, ground)(archive).probabilities(calibration)[:, 0]
    known = np.r_[known, np.ones(linked)]
    nearby = _spread(links, np.c_[known, scores], NEAR_LEAK)[:count]
    familiar = nearby[:, 0] + REACH_BONUS * np.minimum(reach.max(axis=1), 1) > MIN_KNOWN
    lead = nearby[:, 1:].max(axis=1) - nearby[np.arange(count), 1 + guesses]
    trusted = familiar & (lead < OVERRULING_LEAD / math.sqrt(np.median(sizes)))
    limit = min(MAX_PER_CLASS, max(1, MAX_LEARNED // classes))
    chosen = np.concatenate(
        [_surest(margins, trusted & (guesses == n), limit) for n in range(classes)]
    )
    return chosen, guesses[chosen]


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
    """Symmetric weights, by each link's length against the usual length at both its ends."""
    nearest, cosines = nearest_neighbours(points, NEIGHBOURS + 1)
    squared, rows = np.maximum(2 - 2 * cosines, 1e-6), np.indices(nearest.shape)[0]
    usual = np.median(squared, axis=1)
    weights = np.exp(-2 * squared / np.sqrt(usual[rows] * usual[nearest])) * (rows != nearest)
    links = sparse.csr_array((weights.ravel(), (rows.ravel(), nearest.ravel())), (len(points),) * 2)
    return links.minimum(links.T) + ONE_WAY_LINK * links.maximum(links.T)


def _spread(links: sparse.csr_array, sources: FloatArray, leak: float) -> FloatArray:
    """The steady state in which each point is the mean of its neighbours and, slightly, its source.

    With momentum, the iteration needs the square root of the steps that it otherwise would.
    """
    degrees = np.asarray(links.sum(axis=1), float).reshape(-1, 1)
    own_weight = leak * degrees.mean() + 1e-12
    rate = math.sqrt(1 - (degrees.max() / (degrees.max() + own_weight)) ** 2)
    momentum, values, earlier = (1 - rate) / (1 + rate), sources * 0, sources * 0
    for _ in range(math.ceil(8 / rate)):
        means = (links @ values + own_weight * sources) / (degrees + own_weight)
        values, earlier = means + momentum * (means - earlier), values
    return values


def _scores(head: Head, points: FloatArray) -> FloatArray:
    distances = (squared_distances(part, head.views.features) for part in _chunks(points))
    scores = np.concatenate([head.scores(part) for part in distances]) / head.gains
    return scores - scores.mean(axis=1, keepdims=True)


def _surest(margins: FloatArray, members: BoolArray, limit: int) -> IntArray:
    """All but the least sure members, thinned evenly to `limit`, so that hard ones stay too."""
    ranked = np.flatnonzero(members)[np.argsort(-margins[members], kind="stable")]
    count = round(KEPT_SHARE * len(ranked))
    return ranked[np.unique(np.linspace(0, count - 1, min(limit, count), dtype=int))]
