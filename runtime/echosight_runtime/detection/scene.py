"""From a scene to a chip round each object in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.geometry import Direction, SideLooking
from echosight_runtime.data.pixels import clean_pixels, upright
from echosight_runtime.detection import cfar
from echosight_runtime.detection.cells import cell_levels, coarser, mask_nadir
from echosight_runtime.detection.size import measured
from echosight_runtime.errors import InputError
from echosight_runtime.settings import Settings

CELLS_AN_OBJECT = 8
LARGER = 4  # a second pass, this much coarser, finds objects that fill the first one's blocks
CHIP_OBJECTS = 4
LARGEST_CHIP_PX = 1024
MAX_CELLS = 2**28
OPPOSITE: dict[Direction, Direction] = {
    "up": "down",
    "down": "up",
    "left": "right",
    "right": "left",
}


@dataclass(frozen=True)
class Survey:
    levels: FloatArray
    """A small picture of the scene: the logarithm of amplitude in cells."""
    detections: list[Detection]


class Detector(Settings, frozen=True):
    false_alarms: Annotated[float, Meta(gt=0, le=100)] = 0.05
    """At most so many a megapixel of speckle."""
    object_px: Annotated[int, Meta(ge=8, le=512)] = 32
    """The length of the objects sought. Those a few times smaller or larger are found too."""

    def __post_init__(self) -> None:
        if not (0 < self.false_alarms <= 100 and 8 <= self.object_px <= 512):
            raise InputError(
                "false_alarms must be above 0 and at most 100, and object_px from 8 to 512"
            )

    @property
    def cell_px(self) -> int:
        return max(2, round(self.object_px / CELLS_AN_OBJECT))

    def detect(self, scene: Chip) -> Iterator[Chip]:
        return self.chips(scene, self.survey(scene))

    def survey(self, scene: Chip) -> Survey:
        """Read the scene once, and find where its objects are."""
        if scene.image.shape[0] * scene.image.shape[1] > MAX_CELLS * self.cell_px**2:
            raise InputError(f"shape {scene.image.shape} is past the limit for objects this small")
        levels = cell_levels(scene, self.cell_px)
        if _is_two_sided(scene):
            if scene.range_direction is None:
                raise InputError("a two-sided strip needs range_direction: where starboard is")
            lines = upright(levels, scene.range_direction).T
            middle = lines.shape[1] // 2
            for side in (lines[:, middle:], lines[:, :middle][:, ::-1]):
                mask_nadir(side, CELLS_AN_OBJECT // 2)
        found = sorted(self._objects(levels, scene), key=lambda each: (each.row, each.column))
        return Survey(coarser(levels, -(-max(levels.shape) // 1400)), found)

    def chips(self, scene: Chip, survey: Survey) -> Iterator[Chip]:
        for number, detection in enumerate(survey.detections):
            chip = self._cut(scene, detection)
            assert chip.detection
            sized = measured(chip.detection, chip, clean_pixels(chip, chip.range_direction or "up"))
            yield replace(chip, id=f"{scene.id or 'scene'}@{number}", detection=sized)

    def _objects(self, levels: FloatArray, scene: Chip) -> Iterator[Detection]:
        spreads = cfar.threshold_spreads(self.false_alarms, self.cell_px)
        cells, heights, alarms = cfar.hits(levels, spreads)
        weights = heights.copy()
        large, large_heights, large_alarms = cfar.hits(coarser(levels, LARGER), spreads)
        # A coarse alarm stands for the fine cells under its middle, which join its pieces up.
        tall = large_alarms & (large_heights > np.log(2))
        under = np.argwhere(np.ones((LARGER, LARGER))) + LARGER // 2 - 0.5
        extra = (large[tall, None] * LARGER + under).reshape(-1, 2)
        extra_heights = np.repeat(large_heights[tall], len(under))
        cells, heights = np.r_[cells, extra], np.r_[heights, extra_heights]
        weights, alarms = (
            np.r_[weights, extra_heights / 4],
            np.r_[alarms, np.ones(len(extra), bool)],
        )
        last = np.subtract(scene.image.shape, 1)
        for members in cfar.groups(cells, alarms, CELLS_AN_OBJECT / 3):
            places = np.minimum((cells[members] + 1) * self.cell_px - 0.5, last)
            row, column = np.average(places, axis=0, weights=weights[members]).round(1).tolist()
            extent = float(np.hypot(*np.ptp(places, axis=0)) + self.cell_px)
            contrast_db = round(float(heights[members].max()) * 20 / np.log(10), 1)
            position = scene.geometry.locate(scene, row, column) if scene.geometry else None
            yield Detection(row, column, extent, extent, float(contrast_db), position=position)

    def _cut(self, scene: Chip, detection: Detection) -> Chip:
        side = int(
            min(max(CHIP_OBJECTS * self.object_px, 1.5 * detection.length_px), LARGEST_CHIP_PX)
        )
        centre, direction = (detection.row, detection.column), scene.range_direction
        limits = [(0, size) for size in scene.image.shape]
        if direction and _is_two_sided(scene):
            axis = int(direction in ("left", "right"))
            middle = scene.image.shape[axis] // 2
            beyond = centre[axis] >= middle
            limits[axis] = (middle, scene.image.shape[axis]) if beyond else (0, middle)
            direction = (
                direction if beyond == (direction in ("down", "right")) else OPPOSITE[direction]
            )
        top, left = (
            max(min(round(at - side / 2), high - side), low)
            for at, (low, high) in zip(centre, limits, strict=True)
        )
        image = scene.image[
            top : min(top + side, limits[0][1]), left : min(left + side, limits[1][1])
        ]
        detection = msgspec.structs.replace(detection, top=top, left=left)
        return replace(
            scene,
            image=np.array(image),
            range_direction=direction,
            geometry=None,
            detection=detection,
        )


def _is_two_sided(scene: Chip) -> bool:
    return isinstance(scene.geometry, SideLooking) and scene.geometry.side == "both"
