"""From the many boxes that cells and levels propose to one for each object."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Box

VOTING_LOGITS = 2.0
"""Boxes within this of an object's best logit help to place it."""
SAME_OVERLAP = 0.45
PART_SHARE = 0.75
GROUP_OBJECTS = 3
"""A box round so many better objects is a group of them. It would hide the rest of the group."""
BUCKET_PX = 128


class Boxes(NamedTuple):
    edges: FloatArray
    """(boxes, 4): left, top, right and bottom."""
    logits: FloatArray


@dataclass
class _Object:
    box: Box
    logit: float
    voters: list[int]


def overlaps(first: FloatArray, second: FloatArray) -> FloatArray:
    """The intersection over union of every pair, (first, second)."""
    first, second = first[:, None], second[None]
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    shared = sides.clip(0).prod(axis=-1)
    areas = [(each[..., 2:] - each[..., :2]).prod(axis=-1) for each in (first, second)]
    return shared / np.maximum(areas[0] + areas[1] - shared, 1e-9)


def merged(proposed: Boxes, least_logit: float) -> Boxes:
    """The objects, best first. A box yields to a better one that it repeats, or is a part of.

    Only better boxes decide a box's fate, so a lower threshold adds objects and changes none.
    """
    order = np.lexsort((*proposed.edges.T, -proposed.logits))
    edges, logits = proposed.edges[order], proposed.logits[order]
    objects: list[_Object] = []
    buckets: defaultdict[tuple[int, int], list[_Object]] = defaultdict(list)
    for index, (box, logit) in enumerate(zip(edges.tolist(), logits.tolist(), strict=True)):
        middle = int(box[0] + box[2]) // (2 * BUCKET_PX), int(box[1] + box[3]) // (2 * BUCKET_PX)
        overlap, owner = _owner(box, buckets[middle])
        if owner is None and logit >= least_logit:
            left, top, right, bottom = (int(edge) // BUCKET_PX for edge in box)
            under = [buckets[at] for at in product(range(left, right + 1), range(top, bottom + 1))]
            held = {each.voters[0] for bucket in under for each in bucket if _holds(box, each.box)}
            if len(held) < GROUP_OBJECTS:
                objects.append(_Object(box, logit, [index]))
                for bucket in under:
                    bucket.append(objects[-1])
        elif owner and overlap > SAME_OVERLAP and logit > owner.logit - VOTING_LOGITS:
            owner.voters.append(index)
    placed = np.empty((len(objects), 4))
    for row, each in zip(placed, objects, strict=True):
        weights = np.exp((logits[each.voters] - each.logit) / 2)
        row[:] = weights @ edges[each.voters] / math.fsum(weights)
    return Boxes(placed, np.array([each.logit for each in objects]))


def _holds(box: Box, other: Box) -> bool:
    return box[0] <= other[0] and box[1] <= other[1] and other[2] <= box[2] and other[3] <= box[3]


def _owner(box: Box, objects: list[_Object]) -> tuple[float, _Object | None]:
    """The object that this box overlaps most, of those that it repeats or is a part of."""
    left, top, right, bottom = box
    area, most, owner = (right - left) * (bottom - top), 0.0, None
    for each in objects:
        other = each.box
        width = min(right, other[2]) - max(left, other[0])
        height = min(bottom, other[3]) - max(top, other[1])
        if width > 0 and height > 0:
            shared = width * height
            overlap = shared / (area + (other[2] - other[0]) * (other[3] - other[1]) - shared)
            if overlap > most and (overlap > SAME_OVERLAP or shared > PART_SHARE * area):
                most, owner = overlap, each
    return most, owner
