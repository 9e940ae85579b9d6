"""A correction to the detector's trained head, fitted to the cells that a user taught.

It is a sum of Gaussian bumps in the space of features, each on one taught cell. Far from all of
them it is zero, so the detector keeps what it knew about everything else. And it is pushed only by
cells that the head has wrong, so teaching what the head already knows changes little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
from scipy import linalg

from echosight_runtime.arrays import Array, BoolArray, FloatArray
from echosight_runtime.detection import grid
from echosight_runtime.detection.search import Head, LinearHead, Search, belongs
from echosight_runtime.detection.teaching.cells import Cells, taught_cells
from echosight_runtime.detection.teaching.scenes import TaughtScene

BUMPS = 160
SHARPNESS = 2.0  # e-folds by which a bump falls over the usual distance between two
SCORE_RIDGE, BOX_RIDGE = 0.08, 2.0
OBJECT_LOGIT, BACKGROUND_LOGIT = 1.5, -2.0
"""A cell that is beyond these, on its own side, asks for no change."""
BACKGROUND_WEIGHT = 0.05  # of one cell; the cells of an object weigh about 1 together
LOWEST_LOGIT = -6.0
"""Cells below this are left alone, to save time, unless taught objects were as faint."""
GOOD_OVERLAP = 0.5
ROBUST_LOGITS, ROBUST_CODE = 1.5, 0.15  # larger errors count in proportion, and not squared
STEPS = 10


@dataclass(frozen=True)
class CorrectedHead:
    head: Head
    centres: FloatArray
    """(bumps, features): unit vectors."""
    heights: FloatArray
    """(bumps, 5): what each adds to a cell's answer."""
    decay: float
    lowest_logit: float

    def __call__(self, features: FloatArray, level: int) -> FloatArray:
        answers = self.head(features, level)
        near = np.flatnonzero(answers[:, 0] > self.lowest_logit)
        answers[near] += _bumps(features[near], self.centres, self.decay) @ self.heights
        return answers

    def arrays(self) -> dict[str, Array]:
        numbers = np.array([self.decay, self.lowest_logit])
        return {"centres": self.centres, "heights": self.heights, "numbers": numbers}


def corrected(
    search: Search, scenes: Sequence[TaughtScene], cache: dict[str, dict[str, Array]]
) -> Search:
    """The untaught `search` as these scenes teach it. `cache` keeps the fit for each detector."""
    assert isinstance(search.head, LinearHead)
    detector = sha256(search.head.weight.tobytes() + search.head.bias.tobytes()).hexdigest()[:16]
    if detector not in cache:
        cells = taught_cells(scenes, search)
        head = fitted_head(cells, search.head) if cells else None
        cache[detector] = head.arrays() if head else {}
    if not (kept := cache[detector]):
        return search
    head = CorrectedHead(search.head, kept["centres"], kept["heights"], *kept["numbers"].tolist())
    return replace(search, head=head)


def fitted_head(cells: Cells, head: Head) -> CorrectedHead | None:
    """None if the cells give nothing to learn from."""
    central = cells.answers[(cells.centrality > 0.8) & _reported(cells), 0]
    lowest = min(LOWEST_LOGIT, float(np.percentile(central, 20)) - 1 if central.size else 0)
    cells = cells.take(_reported(cells) & ((cells.centrality > 0) | (cells.answers[:, 0] > lowest)))
    if len(cells.counts) < 2:
        return None
    centres = _unit(cells.features[_chosen(cells)])
    decay = SHARPNESS / max(float(np.median(1 - centres @ centres.T)), 0.05)
    # On these axes, the plain ridge penalty is the kernel's own norm.
    among = _bumps(centres, centres, decay).astype(float) + 1e-3 * np.eye(len(centres))
    axes = linalg.inv(linalg.cholesky(among)).astype(np.float32)
    inputs = _bumps(cells.features, centres, decay) @ axes
    boxes = _box_weights(inputs, cells)
    scores = _score_weights(inputs, cells, cells.answers[:, 1:] + inputs @ boxes)
    return CorrectedHead(head, centres, axes @ np.c_[scores, boxes], decay, lowest)


def _unit(features: FloatArray) -> FloatArray:
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + np.float32(1e-6))


def _bumps(features: FloatArray, centres: FloatArray, decay: float) -> FloatArray:
    return np.exp(np.float32(decay) * (_unit(features) @ centres.T - 1))


def _reported(cells: Cells) -> BoolArray:
    """Whether each cell's box is long enough for its level to report it."""
    codes = np.where(cells.centrality[:, None] > 0, cells.codes, cells.answers[:, 1:] + 0.2)
    lengths = grid.SIDE_PX * np.exp(codes[:, 2:].max(axis=1).clip(-3, 3))
    return (cells.levels == 0) | belongs(lengths, 1, 2)


def _chosen(cells: Cells) -> Array:
    """The cells to put bumps on: half on objects, and half on misleading background."""
    misleading = np.exp(cells.answers[:, 0].clip(-6, 0)) * cells.counts * (cells.centrality == 0)
    chances = sum(part / (part.sum() or 1) for part in (misleading, cells.shares.astype(float)))
    count = min(BUMPS, np.count_nonzero(chances))
    return np.random.default_rng(0).choice(len(chances), count, False, chances / np.sum(chances))


def _ridge(
    inputs: FloatArray, targets: FloatArray, weights: FloatArray, ridge: float
) -> FloatArray:
    weighted = inputs.T * weights.astype(np.float32)
    normal = weighted @ inputs + ridge * np.eye(inputs.shape[1])
    return np.linalg.solve(normal, weighted @ targets.astype(np.float32)).astype(np.float32)


def _box_weights(inputs: FloatArray, cells: Cells) -> FloatArray:
    on_object = cells.centrality > 0
    inputs, cells = inputs[on_object], cells.take(on_object)
    errors, weights = (
        cells.codes - cells.answers[:, 1:],
        cells.shares * cells.counts * cells.centrality,
    )
    fitted: FloatArray = np.zeros((inputs.shape[1], 4), np.float32)
    for _ in range(3):
        excess = np.abs(errors - inputs @ fitted).mean(axis=1) / ROBUST_CODE
        fitted = _ridge(inputs, errors, weights / np.maximum(excess, 1), BOX_RIDGE)
    return fitted


def _score_weights(inputs: FloatArray, cells: Cells, codes: FloatArray) -> FloatArray:
    """Raise the central cells that draw good boxes. Lower background, and poor boxes."""
    on_object, central = cells.centrality > 0, cells.centrality > 0.5
    overlap = _overlap(codes, cells.codes)
    good = overlap > GOOD_OVERLAP
    rising = central & good
    falling = ~on_object | (~central & ~good)
    limits = np.select(
        [rising, on_object],
        [OBJECT_LOGIT * (2 * cells.centrality * overlap - 0.3), BACKGROUND_LOGIT / 2],
        BACKGROUND_LOGIT,
    )
    weights = cells.counts * np.where(rising, 2 * cells.shares, BACKGROUND_WEIGHT * falling)
    wanted = limits - cells.answers[:, 0]
    fitted: FloatArray = np.zeros(inputs.shape[1], np.float32)
    for _ in range(STEPS):
        shortfall = np.where(rising, 1, -1) * (wanted - inputs @ fitted)
        wrong = (shortfall > 0) & (weights > 0)
        robust = weights[wrong] / np.maximum(shortfall[wrong] / ROBUST_LOGITS, 1)
        fitted += 0.7 * (_ridge(inputs[wrong], wanted[wrong], robust, SCORE_RIDGE) - fitted)
    return fitted


def _overlap(first: FloatArray, second: FloatArray) -> FloatArray:
    """The intersection over union of two boxes for each cell, given as codes."""
    nowhere = np.zeros(len(first), int)
    one, other = (grid.decoded(codes, nowhere, nowhere) for codes in (first, second))
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    shared = sides.clip(0).prod(axis=1)
    return shared / (sum((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (one, other)) - shared)
