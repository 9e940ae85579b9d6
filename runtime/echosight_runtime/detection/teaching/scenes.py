"""What a gallery keeps of the scenes that it was taught from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from echosight_runtime.arrays import Array
from echosight_runtime.data.chip import Box

Kind = Literal["object", "background", "undecided"]


class Mark(msgspec.Struct, frozen=True):
    """A box, in its scene's own pixels, and what is in it."""

    box: Box
    kind: Kind = "object"
    label: str | None = None
    """An object with none teaches only the detector."""
    id: str | None = None
    """That of the example which it gives."""


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of a scene, or all of a small one."""

    level: int
    """One of its pixels spans 2 ** level of the scene's."""
    top: int
    left: int
    """Where it begins, in the scene's pixels."""
    roots: Array
    """The square root of amplitude as float16, at most 1, and negative where there is no data."""


@dataclass(frozen=True, eq=False)
class TaughtScene:
    id: str
    fingerprint: str
    """The same for the same pixels, so that teaching a scene again corrects it."""
    marks: tuple[Mark, ...]
    reviewed: bool
    """Whether all that has no mark is background."""
    patches: tuple[Patch, ...]

    def without(self, names: Collection[str]) -> "TaughtScene":
        """With the marks of these labels and ids left undecided."""
        marks = (
            Mark(mark.box, "undecided") if mark.label in names or mark.id in names else mark
            for mark in self.marks
        )
        return replace(self, marks=tuple(marks))
