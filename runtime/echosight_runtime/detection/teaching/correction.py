"""A correction to the detector's trained head, fitted to the cells that a user taught.

It is a sum of Gaussian bumps in the space of features, each on one taught cell. Far from all of
them it is zero, so the detector keeps what it knew about everything else. And it is pushed only by
cells that the head has wrong, so teaching what the head already knows changes little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from echosight_runtime.arrays import Array, BoolArray, FloatArray
from echosight_runtime.detection import grid
from echosight_runtime.detection.search import Head, LinearHead, Search, belongs
from echosight_runtime.detection.teaching.cells import Cells, taught_cells
from echosight_runtime.detection.teaching.scenes import TaughtScene

BUMPS = 192
WHITENING_CELLS, WHITENING_FLOOR = 1600, 0.1
SHARPNESS = 2.0  # e-folds by which a bump falls over the usual distance between two
SCORE_RIDGE, BOX_RIDGE = 0.04, 2.0
CAUTION = 16.0
WRONG_LOGITS = 0.4
"""The ridge grows so many times where the usual taught scene is wrong by less than this."""
OBJECT_LOGIT, BACKGROUND_LOGIT = 4.0, -2.6
"""A cell that is beyond these, on its own side, asks for no change."""
BACKGROUND_WEIGHT, ALARM_WEIGHT = 0.3, 1.5
"""Of one cell, and what a false alarm adds. The cells of an object weigh about 1 together."""
PART_WEIGHT = 0.3  # a part of a wreck looks like a wreck, and its box yields to the whole one's
LOWEST_LOGIT = -8.0
"""Cells below this are left alone, to save time, unless taught objects were as faint."""
GOOD_OVERLAP = 0.5
ROBUST_LOGITS, ROBUST_CODE = 1.5, 0.15  # larger errors count in proportion, and not squared
STEPS = 10
FOLDS = 3
LEAST_RISE, MAX_LIFT = 1.3, 1.5
"""The logits by which objects of other scenes should rise, and the most that is added for it."""
TAUGHT_LOGIT = 1.0
"""The usual taught object is lifted to this, however much background resembles it."""


class Bumps(NamedTuple):
    whitening: FloatArray
    """(features, features). It brings out what the trained head had no use for."""
    centres: FloatArray
    """(bumps, features): whitened unit vectors."""
    decay: float

    @classmethod
    def on(cls, cells: Cells) -> "Bumps":
        """Half on objects, and half on misleading background."""
        features = cells.features[_chosen(cells, WHITENING_CELLS)]
        variances, axes = np.linalg.eigh(np.cov(features.T, bias=True))
        floor = WHITENING_FLOOR * variances.mean() + 1e-9
        whitening = (axes / np.sqrt(variances + floor)).astype(np.float32)
        centres = _unit(features[:BUMPS] @ whitening)
        usual = max(float(np.median(1 - centres @ centres.T)), 0.05)
        return cls(whitening, centres, SHARPNESS / usual)

    def at(self, features: FloatArray) -> FloatArray:
        """Each bump's value, from 0 to 1, for each cell."""
        return self.between(_unit(features @ self.whitening))

    def between(self, directions: FloatArray) -> FloatArray:
        return np.exp(np.float32(self.decay) * (directions @ self.centres.T - 1))


@dataclass(frozen=True)
class CorrectedHead:
    head: Head
    bumps: Bumps
    heights: FloatArray
    """(bumps, 5): what each adds to a cell's answer."""
    lowest_logit: float

    def __call__(self, features: FloatArray, level: int) -> FloatArray:
        answers = self.head(features, level)
        near = np.flatnonzero(answers[:, 0] > self.lowest_logit)
        answers[near] += self.bumps.at(features[near]) @ self.heights
        return answers

    def arrays(self) -> dict[str, Array]:
        parts = self.bumps._asdict() | {"heights": self.heights, "lowest_logit": self.lowest_logit}
        return {name: np.asarray(part) for name, part in parts.items()}

    @classmethod
    def from_arrays(cls, head: Head, arrays: dict[str, Array]) -> "CorrectedHead":
        bumps = Bumps(arrays["whitening"], arrays["centres"], float(arrays["decay"]))
        return cls(head, bumps, arrays["heights"], float(arrays["lowest_logit"]))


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
    return replace(search, head=CorrectedHead.from_arrays(search.head, kept))


def fitted_head(cells: Cells, head: Head) -> CorrectedHead | None:
    """None if the cells give nothing to learn from."""
    central = cells.answers[(cells.centrality > 0.8) & _reported(cells), 0]
    lowest = min(LOWEST_LOGIT, float(np.percentile(central, 20)) - 1 if central.size else 0)
    cells = cells.take(_reported(cells) & ((cells.centrality > 0) | (cells.answers[:, 0] > lowest)))
    if len(cells.counts) < 2:
        return None
    bumps = Bumps.on(cells)
    # On these axes, the plain ridge penalty is the kernel's own norm.
    among = bumps.between(bumps.centres).astype(float) + 1e-3 * np.eye(len(bumps.centres))
    axes = linalg.inv(linalg.cholesky(among)).astype(np.float32)
    inputs = bumps.at(cells.features) @ axes
    caution = 1 + (CAUTION - 1) / (1 + (_usual_error(cells) / WRONG_LOGITS) ** 4)
    boxes = _box_weights(inputs, cells, BOX_RIDGE * caution**0.5)
    codes = cells.answers[:, 1:] + inputs @ boxes
    scores = _score_weights(inputs, cells, codes, SCORE_RIDGE * caution)
    lift = LEAST_RISE / caution - _held_out_rise(inputs, cells, codes, SCORE_RIDGE * caution)
    lift = max(lift, TAUGHT_LOGIT - _usual_object_logit(cells, inputs @ scores))
    on_objects = _ridge(inputs, np.ones(len(inputs)), cells.shares * cells.counts, SCORE_RIDGE)
    scores += np.float32(np.clip(lift, 0, MAX_LIFT)) * on_objects
    return CorrectedHead(head, bumps, axes @ np.c_[scores, boxes], lowest)


def _unit(features: FloatArray) -> FloatArray:
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + np.float32(1e-6))


def _reported(cells: Cells) -> BoolArray:
    """Whether each cell's box is long enough for its level to report it."""
    codes = np.where(cells.centrality[:, None] > 0, cells.codes, cells.answers[:, 1:] + 0.2)
    lengths = grid.SIDE_PX * np.exp(codes[:, 2:].max(axis=1).clip(-3, 3))
    return (cells.levels == 0) | belongs(lengths, 1, 2)


def _chosen(cells: Cells, count: int) -> Array:
    misleading = np.exp(cells.answers[:, 0].clip(-6, 0)) * cells.counts * (cells.centrality == 0)
    parts = [part / (part.sum() or 1) for part in (misleading, cells.shares.astype(float))]
    chances = np.sum(parts, axis=0) / np.sum(parts)
    count = min(count, int(np.count_nonzero(chances)))
    return np.random.default_rng(0).choice(len(chances), count, replace=False, p=chances)


def _usual_error(cells: Cells) -> float:
    """In the median scene, the logits by which objects are missed and background is not."""
    logits = cells.answers[:, 0]
    objects = cells.counts * cells.shares * (cells.centrality > 0.5)
    alarms = cells.counts * logits.clip(0) * ((cells.centrality == 0) & ~cells.parts)
    _, scenes = np.unique(cells.scenes, return_inverse=True)
    errors = np.bincount(scenes, objects * (-logits).clip(0) + alarms)
    return float(np.median(errors / np.maximum(np.bincount(scenes, objects), 0.5)))


def _usual_object_logit(cells: Cells, changes: FloatArray) -> float:
    central = cells.centrality > 0.8
    return float(np.median((cells.answers[:, 0] + changes)[central])) if central.any() else np.inf


def _ridge(
    inputs: FloatArray, targets: FloatArray, weights: FloatArray, ridge: float
) -> FloatArray:
    weighted = inputs.T * weights.astype(np.float32)
    normal = weighted @ inputs + ridge * np.eye(inputs.shape[1])
    return np.linalg.solve(normal, weighted @ targets.astype(np.float32)).astype(np.float32)


def _box_weights(inputs: FloatArray, cells: Cells, ridge: float) -> FloatArray:
    on_object = cells.centrality > 0
    inputs, cells = inputs[on_object], cells.take(on_object)
    errors, weights = (
        cells.codes - cells.answers[:, 1:],
        cells.shares * cells.counts * cells.centrality,
    )
    fitted: FloatArray = np.zeros((inputs.shape[1], 4), np.float32)
    for _ in range(3):
        excess = np.abs(errors - inputs @ fitted).mean(axis=1) / ROBUST_CODE
        fitted = _ridge(inputs, errors, weights / np.maximum(excess, 1), ridge)
    return fitted


def _score_weights(inputs: FloatArray, cells: Cells, codes: FloatArray, ridge: float) -> FloatArray:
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
    against = BACKGROUND_WEIGHT + ALARM_WEIGHT * special.expit(cells.answers[:, 0]) * ~on_object
    against = np.where(cells.parts, PART_WEIGHT * against, against)
    weights = cells.counts * np.where(rising, 2 * cells.shares, against * falling)
    wanted = limits - cells.answers[:, 0]
    fitted: FloatArray = np.zeros(inputs.shape[1], np.float32)
    for _ in range(STEPS):
        shortfall = np.where(rising, 1, -1) * (wanted - inputs @ fitted)
        wrong = (shortfall > 0) & (weights > 0)
        robust = weights[wrong] / np.maximum(shortfall[wrong] / ROBUST_LOGITS, 1)
        fitted += 0.7 * (_ridge(inputs[wrong], wanted[wrong], robust, ridge) - fitted)
    return fitted


def _held_out_rise(inputs: FloatArray, cells: Cells, codes: FloatArray, ridge: float) -> float:
    """How much the objects of a scene rise when only other scenes are taught.

    Background that resembles objects lowers them too, which the taught objects alone never show.
    """
    weights = cells.shares * cells.counts * (cells.centrality > 0.5)
    marked = np.unique(cells.scenes[weights > 0])
    if len(marked) < 2:
        return np.inf
    total = 0.0
    for fold in range(min(FOLDS, len(marked))):
        held = np.isin(cells.scenes, marked[fold::FOLDS])
        fitted = _score_weights(inputs[~held], cells.take(~held), codes[~held], ridge)
        total += float(weights[held] @ inputs[held] @ fitted)
    return total / float(weights.sum())


def _overlap(first: FloatArray, second: FloatArray) -> FloatArray:
    """The intersection over union of two boxes for each cell, given as codes."""
    nowhere = np.zeros(len(first), int)
    one, other = (grid.decoded(codes, nowhere, nowhere) for codes in (first, second))
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    shared = sides.clip(0).prod(axis=1)
    return shared / (sum((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (one, other)) - shared)
