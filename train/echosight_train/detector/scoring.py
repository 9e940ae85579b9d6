"""Precision and recall of detections against true boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echosight_runtime.arrays import BoolArray, FloatArray
from echosight_runtime.detection.merging import Boxes, overlaps
from echosight_runtime.detection.search import Search
from echosight_train.detector.boxed import BoxedScene

LOOSE, TIGHT = 0.25, 0.5
"""The intersection over union at which an object counts as found, and as well boxed."""
LEAST_LOGIT = -4.0


@dataclass(frozen=True)
class Ranking:
    """Every detection in a set of scenes, best first."""

    logits: FloatArray
    hits: BoolArray
    objects: int

    @classmethod
    def of(cls, found: Sequence[Boxes], truths: Sequence[BoxedScene], overlap: float) -> "Ranking":
        marks = [_marked(*pair, overlap) for pair in zip(found, truths, strict=True)]
        logits, hits = (np.concatenate(each) for each in zip(*marks, strict=True))
        order = np.lexsort((hits, -logits))
        return cls(logits[order], hits[order], sum(len(each.boxes) for each in truths))

    @property
    def precision(self) -> FloatArray:
        return np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)

    @property
    def recall(self) -> FloatArray:
        return np.cumsum(self.hits) / max(self.objects, 1)

    @property
    def average_precision(self) -> float:
        best_beyond = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(best_beyond[self.hits].sum() / max(self.objects, 1))

    def counts(self, least_logit: float) -> tuple[int, int]:
        """The objects found and the false alarms raised at a threshold."""
        hits = self.hits[self.logits >= least_logit]
        return int(hits.sum()), int((~hits).sum())


def ranked(search: Search, scenes: Sequence[BoxedScene], overlap: float = TIGHT) -> Ranking:
    return Ranking.of([search.objects(each.scene, LEAST_LOGIT) for each in scenes], scenes, overlap)


def _marked(found: Boxes, truth: BoxedScene, least: float) -> tuple[FloatArray, BoolArray]:
    """The logits of one scene's detections, and which are hits. An object is hit only once."""
    order = np.argsort(-found.logits, kind="stable")
    edges, hits = found.edges[order], np.zeros(len(order), bool)
    table = overlaps(edges, truth.boxes)
    for index, row in enumerate(table):
        if row.max(initial=0) >= least:
            hits[index], table[:, row.argmax()] = True, 0
    centres = (edges[:, None, :2] + edges[:, None, 2:]) / 2
    within = (centres >= truth.crowds[:, :2]) & (centres < truth.crowds[:, 2:])
    crowded = np.any(np.all(within, axis=2), axis=1)
    return found.logits[order][hits | ~crowded], hits[hits | ~crowded]
