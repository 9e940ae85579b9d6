"""Choosing the pixels of a scene that are worth keeping."""

import math
from collections.abc import Iterator

import numpy as np

from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.detection.contrast import NO_DATA, Radiometry, halved
from echosight_runtime.detection.search import Search, radiometry
from echosight_runtime.detection.teaching.marks import MarkedScene
from echosight_runtime.detection.teaching.scenes import Patch
from echosight_runtime.errors import InputError

WHOLE_UP_TO = 2**21  # pixels
SIDE_PX = 448
LONGEST_BOX_PX = 208  # the rest of a patch is the context that the network sees
BAND_PX = 512
ALARMS, ALARM_LOGIT = 24, -3.0


def kept_patches(marked: MarkedScene, search: Search) -> tuple[Patch, ...]:
    """A small scene whole. Of a large one, its boxes and the most misleading background."""
    scene, values = marked.scene, radiometry(marked.scene)
    rows, columns = scene.shape
    if rows * columns <= WHOLE_UP_TO:
        patches = [_read(scene, values, 0, range(rows), range(columns))]
    else:
        patches = []
        for box in _places(marked, search):
            if not any(_shows(patch, box, scene) for patch in patches):
                patches.append(_round(box, scene, values))
    if patches and all(patch.roots.max() < 0 for patch in patches):
        raise InputError("every pixel is NaN or infinite")
    return tuple(patches)


def _places(marked: MarkedScene, search: Search) -> Iterator[Box]:
    yield from (mark.box for mark in marked.marks if mark.kind != "undecided")
    if marked.reviewed:
        found = search.objects(marked.scene, ALARM_LOGIT).edges
        yield from map(tuple, found[: len(marked.marks) + ALARMS].tolist())
        rows, columns = marked.scene.shape
        for share in (0.25, 0.75):  # plain ground, too
            yield share * columns, share * rows, share * columns + 1, share * rows + 1


def _level(box: Box) -> int:
    length = max(box[2] - box[0], box[3] - box[1], 1)
    return max(0, math.ceil(math.log2(length / LONGEST_BOX_PX)))


def _shows(patch: Patch, box: Box, scene: Chip) -> bool:
    """Whether a box lies well inside a patch of its own level."""
    step = 2**patch.level
    margin = step * (SIDE_PX - LONGEST_BOX_PX) // 4
    (left, top, right, bottom), (rows, columns) = box, patch.roots.shape
    return (
        patch.level == _level(box)
        and patch.top <= max(top - margin, 0)
        and patch.left <= max(left - margin, 0)
        and patch.top + (rows + 1) * step > min(bottom + margin, scene.shape[0])
        and patch.left + (columns + 1) * step > min(right + margin, scene.shape[1])
    )


def _round(box: Box, scene: Chip, values: Radiometry) -> Patch:
    level = min(_level(box), min(scene.shape).bit_length() - 1)
    side, (left, top, right, bottom) = SIDE_PX << level, box
    rows, columns = (
        range(limit)[max(min(round(centre - side / 2), limit - side), 0) :][:side]
        for centre, limit in zip([(top + bottom) / 2, (left + right) / 2], scene.shape, strict=True)
    )
    return _read(scene, values, level, rows, columns)


def _read(scene: Chip, values: Radiometry, level: int, rows: range, columns: range) -> Patch:
    """A band at a time, since a coarse patch covers much of its scene."""
    bands = []
    for top in rows[::BAND_PX]:
        part = scene.image[top : min(top + BAND_PX, rows.stop), columns.start : columns.stop]
        bands.append(values.roots(part))
        for _ in range(level):
            bands[-1] = halved(bands[-1])
    roots = np.vstack(bands)
    roots = np.where(roots < 0, NO_DATA, roots / max(roots.max(), 1e-30))
    return Patch(level, rows.start, columns.start, roots.astype(np.float16))
