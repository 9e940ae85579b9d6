"""A surface of heights, the shapes that stand on it, and how a side-looking sensor sees it.

Rows run along the track, and range rises with the column. All lengths are in pixels.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import kernel
from echosight_runtime.arrays import FloatArray, IntArray
from echosight_simulation.ground import Shape

ROUND, FLAT, HOLLOW = 0, 1, 2
"""A part's profile. A hollow is flat, and cuts into what is already there."""


class Part(NamedTuple):
    """A bar between two points, whose half-width may change from one to the other."""

    x0: float
    y0: float
    x1: float
    y1: float
    radius0: float
    radius1: float
    height: float
    albedo: float = 1.0
    profile: int = FLAT
    clearance: float = 0.0
    """The gap beneath it, which lets its shadow come loose."""


class Pose(NamedTuple):
    row: float
    column: float
    heading_rad: float
    length_px: float
    """What a length of 1 in the object's parts becomes."""
    albedo: float = 1.0
    roll: float = 0.0
    """How much the object rises for each pixel across it."""


class Scattering(NamedTuple):
    layover: float = 0.5
    """The share of its true displacement by which a raised point moves toward the track."""
    lambert: float = 0.0
    """How much brighter a face is for looking at the sensor, from 0 to 1."""
    softness: float = 1.0
    """Below 1, a wall sends back less than all the beam that it intercepts."""
    leak: float = 0.0
    """The power that an object's shaded parts return, by sound that passes through or round it."""


@dataclass
class Relief:
    height: FloatArray
    albedo: FloatArray
    """The amplitude that level ground of this material would return."""
    clearance: FloatArray = field(init=False)
    owner: IntArray = field(init=False)
    """Which object covers each pixel, from 1; 0 is natural ground."""
    objects: int = 0

    def __post_init__(self) -> None:
        self.clearance = np.zeros(self.height.shape, np.float32)
        self.owner = np.zeros(self.height.shape, np.int32)

    @property
    def shape(self) -> Shape:
        return self.height.shape[0], self.height.shape[1]

    @classmethod
    def level(cls, shape: Shape) -> "Relief":
        return cls(np.zeros(shape, np.float32), np.ones(shape, np.float32))

    def add(self, parts: list[Part] | FloatArray, pose: Pose, natural: bool = False) -> None:
        self.objects += not natural
        maps = self.height, self.albedo, self.clearance, self.owner
        place = np.clip([pose.row, pose.column], 0, np.subtract(self.height.shape, 1)).astype(int)
        base = 0.0 if natural else float(self.height[place[0], place[1]])
        table = np.array(parts, float).reshape(-1, len(Part._fields))
        _stamp(*maps, table, np.array(pose, float), base, 0 if natural else self.objects)

    def seen(
        self, slopes: FloatArray, scattering: Scattering, nadir: int = 0
    ) -> tuple[FloatArray, FloatArray]:
        """The mean power of each pixel, and each object's box, from a track above column `nadir`.

        slopes: the tangent of the grazing angle at each column.
        """
        power = np.zeros(self.height.shape, np.float32)
        boxes = np.tile([np.inf, np.inf, -np.inf, -np.inf], (self.objects + 1, 1)).clip(-1e9, 1e9)
        maps = self.height, self.albedo, self.clearance, self.owner
        for step in (1, -1):
            _illuminate(*maps, np.asarray(slopes, float), scattering, nadir, step, power, boxes)
        boxes = boxes[1:]
        return power, boxes[boxes[:, 2] > boxes[:, 0]]


@kernel
def _stamp(
    height: FloatArray,
    albedo: FloatArray,
    clearance: FloatArray,
    owner: IntArray,
    parts: FloatArray,
    pose: FloatArray,
    base: float,
    number: int,
) -> None:
    row, column, heading, size, gain, roll = pose
    cos, sin = np.cos(heading), np.sin(heading)
    for x0, y0, x1, y1, radius0, radius1, top, shine, profile, gap in parts:
        ax, ay = column + size * (x0 * cos - y0 * sin), row + size * (x0 * sin + y0 * cos)
        bx, by = column + size * (x1 * cos - y1 * sin), row + size * (x1 * sin + y1 * cos)
        length, reach = max(np.hypot(bx - ax, by - ay), 1e-6), size * max(radius0, radius1) + 1
        ux, uy = (bx - ax) / length, (by - ay) / length
        for y in range(
            max(int(min(ay, by) - reach), 0), min(int(max(ay, by) + reach) + 1, len(height))
        ):
            last = min(int(max(ax, bx) + reach) + 1, height.shape[1])
            for x in range(max(int(min(ax, bx) - reach), 0), last):
                run = (x - ax) * ux + (y - ay) * uy
                share = min(max(run / length, 0.0), 1.0)
                radius = max(size * (radius0 + share * (radius1 - radius0)), 0.55)
                off = (
                    (x - ax - share * length * ux) ** 2 + (y - ay - share * length * uy) ** 2
                ) / radius**2
                if off > 1 or (profile != ROUND and not -0.5 <= run <= length + 0.5):
                    continue
                rise = size * (gap + (top - gap) * (np.sqrt(1 - off) if profile == ROUND else 1.0))
                rise = max(rise + roll * ((y - row) * cos - (x - column) * sin), 0.0)
                if not number:
                    height[y, x] += rise
                    albedo[y, x] *= gain * shine
                elif profile == HOLLOW or owner[y, x] != number or base + rise >= height[y, x]:
                    beneath = clearance[y, x] if owner[y, x] == number else size * gap
                    height[y, x], albedo[y, x] = base + rise, gain * shine
                    clearance[y, x], owner[y, x] = min(beneath, size * gap), number


@kernel
def _illuminate(
    height: FloatArray,
    albedo: FloatArray,
    clearance: FloatArray,
    owner: IntArray,
    slopes: FloatArray,
    scattering: Scattering,
    nadir: int,
    step: int,
    power: FloatArray,
    boxes: FloatArray,
) -> None:
    """Follow each ping outward from the track, on the side that `step` points to."""
    (rows, columns), (layover, lambert, softness, leak) = height.shape, scattering
    first = min(max(nadir if step > 0 else nadir - 1, 0), columns - 1)
    if (step > 0 and nadir >= columns) or (step < 0 and nadir <= 0):
        return
    for row in range(rows):
        horizon = previous = floor = height[row, first]
        shaded, landed = np.zeros(columns, np.bool_), float(first)
        for column in range(first, columns if step > 0 else -1, step):
            top, slope, number = height[row, column], slopes[column], owner[row, column]
            floor = floor if number else top
            # The beam that a pixel intercepts, where level ground intercepts 1.
            if clearance[row, column] > 0.5:
                flux = min(max((top - previous) / slope + 1, 0.3), 6.0)
                near, far = int(clearance[row, column] / slope), int((top - floor) / slope)
                for distance in range(near, min(far + 1, columns)):
                    if 0 <= column + step * distance < columns:
                        shaded[column + step * distance] = True
                horizon = max(horizon - slope, floor)
            else:
                flux = max((top - horizon) / slope + 1, 0.0) * (not shaded[column])
                horizon = max(horizon - slope, top)
            rise, aside = top - previous, top - height[max(row - 1, 0), column]
            facing = max(rise / slope + 1, 0.0) / np.sqrt(1 + rise**2 + min(aside**2, 4.0))
            echo = flux * (1 + lambert * (facing - 1))
            echo = albedo[row, column] ** 2 * (
                (2 * (echo / 2) ** softness if echo > 2 else echo) + leak * (number > 0)
            )
            place = column - step * layover * min(slope, 1.0) * (top - floor)
            low, high = round(min(place, landed + step)), round(max(place, landed + step))
            low, high = (low, high) if rise > 0 else (round(place), round(place))
            for x in range(max(low, 0), min(high + 1, columns)):
                power[row, x] += echo / (high - low + 1)
            box = boxes[number]
            box[0], box[2] = min(box[0], place, column), max(box[2], place + 1, column + 1)
            box[1], box[3] = min(box[1], row), max(box[3], row + 1)
            previous, landed = top, place
