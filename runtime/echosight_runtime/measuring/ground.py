"""How a small part of a scene lies on the ground, and how steeply it was seen."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import (
    STEPS,
    Cutout,
    Direction,
    Geometry,
    Grid,
    Position,
    SideLooking,
    is_two_sided,
)
from echosight_runtime.data.swath import Swath

OPPOSITE: dict[Direction, Direction] = {
    "up": "down",
    "down": "up",
    "left": "right",
    "right": "left",
}
SHALLOWEST_INFERRED = 0.17
"""The sine of a grazing angle. A smaller one, worked out from a product's spacing, is rounding."""


class Sight(NamedTuple):
    slant_m: float
    """From any zero."""
    grazing_sine: float


@dataclass(frozen=True)
class Ground:
    """The geometry of an image's whole scene, in the image's own pixels."""

    geometry: Geometry | None
    scene: Grid
    corner: FloatArray

    @classmethod
    def of(cls, image: Chip) -> "Ground":
        geometry, corner = image.geometry, np.zeros(2)
        scene: Grid = image
        while isinstance(geometry, Cutout):
            corner += (geometry.top, geometry.left)
            scene = geometry.scene
            geometry = geometry.geometry
        return cls(geometry, scene, corner)

    def locate(self, pixel: FloatArray) -> Position | None:
        row, column = (pixel + self.corner).tolist()
        return self.geometry.locate(self.scene, row, column) if self.geometry else None

    def outward(self, pixel: FloatArray) -> Direction | None:
        """Where shadows point, if the scene has two sides."""
        if (track := self.track()) is None or not (starboard := self.scene.range_direction):
            return None
        return starboard if (pixel - track) @ STEPS[starboard] >= 0 else OPPOSITE[starboard]

    def track(self) -> FloatArray | None:
        """A pixel on the track, if the scene has two sides."""
        if not is_two_sided(self.geometry):
            return None
        return (np.array(self.scene.shape) - 1) / 2 - self.corner

    def metres(self, pixel: FloatArray, span: FloatArray) -> FloatArray | None:
        """(2, 2): north and east for a step of one row, and of one column, over `span`."""
        if self.geometry is None:
            return None
        steps = [self._offset_m(pixel, step) for step in np.diag(span)]
        if steps[0] is None or steps[1] is None:
            return None
        matrix = np.array(steps) / span[:, None]
        sizes = np.linalg.svd(matrix, compute_uv=False)
        return matrix if sizes[1] > 1e-3 * sizes[0] else None

    def sight(self, pixel: FloatArray, outward: Direction) -> Sight | None:
        row, column = (pixel + self.corner).tolist()
        if isinstance(self.geometry, Swath):
            altitude = self.geometry.pose(row).altitude_m
            slant = math.hypot(altitude, self.geometry.across_m(self.scene, column))
            return Sight(slant, altitude / slant) if altitude > 0 else None
        stated, step = isinstance(self.geometry, SideLooking), np.array(STEPS[outward], float)
        in_slant_plane = stated or (
            self.scene.is_complex and not getattr(self.scene, "geocoded", 0)
        )
        if not (in_slant_plane and self.scene.spacing_m):
            return None
        if (offset := self._offset_m(pixel, step)) is None or not (ground := math.hypot(*offset)):
            return None
        spacing = self.scene.spacing_m[0]
        sine = math.sqrt(max(1 - (spacing / ground) ** 2, 0))
        shallowest = 0.01 if stated else SHALLOWEST_INFERRED
        return Sight(spacing * float(pixel @ step), sine) if sine > shallowest else None

    def _offset_m(self, pixel: FloatArray, step: FloatArray) -> tuple[float, float] | None:
        start, end = self.locate(pixel - step / 2), self.locate(pixel + step / 2)
        return start.offset_m(end) if start and end else None
