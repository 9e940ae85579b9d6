"""A scene with the boxes that a user drew on it."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.detection.merging import overlaps
from echosight_runtime.detection.teaching.scenes import Mark, TaughtScene
from echosight_runtime.errors import InputError
from echosight_runtime.files.annotations.annotation import inside_picture

SAME_OVERLAP = 0.4
FINGERPRINT_PX = 2**22
_FORM = "expected (left, top, right, bottom, label)"


class MarkedScene(NamedTuple):
    scene: Chip
    marks: Sequence[Mark]
    reviewed: bool = True
    """Whether all that has no mark is background."""

    def fingerprint(self) -> str:
        """Of all its pixels, or of three bands of a large scene."""
        rows, columns = self.scene.shape
        band = max(FINGERPRINT_PX // (3 * columns), 1)
        digest = sha256(str(self.scene.shape).encode())
        for top in range(0, rows, max(band, -(-rows // 3))):
            pixels = self.scene.image[top : top + band, :]
            digest.update(
                np.ascontiguousarray(pixels, "c8" if self.scene.is_complex else "f4").data
            )
        return digest.hexdigest()[:16]

    def after(self, earlier: TaughtScene | None) -> "MarkedScene":
        """With what was taught of this scene before, unless a whole review supersedes that."""
        if earlier is None or self.reviewed:
            return self
        decided = [mark for mark in self.marks if mark.kind != "undecided"]
        repeated = overlaps(edges_of(earlier.marks), edges_of(decided)) > SAME_OVERLAP
        kept = [mark for mark, row in zip(earlier.marks, repeated, strict=True) if not row.any()]
        return MarkedScene(self.scene, kept + decided, earlier.reviewed)


def edges_of(marks: Iterable[Mark]) -> FloatArray:
    return np.array([mark.box for mark in marks], float).reshape(-1, 4)


def boxed_scenes(scenes: Sequence[Chip], boxes: Sequence[Iterable[Any]]) -> list[MarkedScene]:
    """From a list of (left, top, right, bottom, label) for each scene."""
    if len(scenes) != len(boxes):
        raise InputError(f"{len(scenes)} scenes but {len(boxes)} lists of boxes")
    pairs = enumerate(zip(scenes, boxes, strict=True))
    return [
        MarkedScene(scene, list(_marks(scene, listed, scene.id or f"scene {index}")))
        for index, (scene, listed) in pairs
    ]


def _marks(scene: Chip, boxes: Iterable[Any], name: str) -> Iterator[Mark]:
    if not isinstance(boxes, Iterable):
        raise InputError(f"{name}: its boxes are {boxes!r}; expected a list, which may be empty")
    for number, given in enumerate(boxes):
        try:
            *edges, label = given if isinstance(given, Iterable) else [given]
            if len(edges) != 4 or not all(isinstance(edge, Real) for edge in edges):
                raise InputError(f"is {given!r}; {_FORM}")
            left, top, right, bottom = map(float, edges)
            box = inside_picture((left, top, right, bottom), scene.shape)
        except ValueError as error:
            raise InputError(f"{name}, box {number}: {error}") from error
        yield Mark(box, label=None if label is None else str(label))
