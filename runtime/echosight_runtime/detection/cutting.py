"""Cutting the chip round a box, and describing what is in it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Box, Chip, Detection
from echosight_runtime.data.geometry import Cutout, Direction
from echosight_runtime.data.swath import Swath
from echosight_runtime.detection.contrast import Radiometry
from echosight_runtime.detection.size import sized
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.streaming import map_ahead

USUAL_OBJECT_PX = 32
CHIP_OBJECTS = 4
"""A chip is at least so many of the usual objects across, which leaves room for blur and shadow."""
CHIP_BOXES = 1.5
LARGEST_CHIP_PX = 4096


class Found(NamedTuple):
    box: Box
    score: float | None = None


def cut_chips(
    scene: Chip,
    found: Iterable[tuple[Box, float | None]],
    object_px: int | None = None,
    threads: int = 1,
) -> Iterator[Chip]:
    """A chip round each box, with a `detection` that gives its size and position."""

    def measured_chip(numbered: tuple[int, tuple[Box, float | None]]) -> Chip:
        number, (box, score) = numbered
        chip = cut_chip(scene, box, score, object_px)
        assert chip.detection
        name = f"{scene.id or 'scene'}@{number}"
        return replace(chip, id=name, detection=sized(chip.detection, scene))

    return map_ahead(measured_chip, enumerate(found), threads)


def cut_chip(
    scene: Chip, box: Box, score: float | None = None, object_px: int | None = None
) -> Chip:
    """The chip round one box, which is not yet measured. It never crosses a two-sided track."""
    left, top, right, bottom = box
    centre = (top + bottom - 1) / 2, (left + right - 1) / 2
    width_px, length_px = sorted((right - left, bottom - top))
    side = max(CHIP_OBJECTS * (object_px or USUAL_OBJECT_PX), CHIP_BOXES * length_px)
    ground = Ground.of(scene)
    outward = ground.outward(np.array(centre))
    rows, columns = (
        _span(at, int(min(side, LARGEST_CHIP_PX)), limit)
        for at, limit in zip(centre, own_side(scene, ground, outward), strict=True)
    )
    image = scene.image[rows, columns].copy()
    within = [left - columns.start, top - rows.start, right - columns.start, bottom - rows.start]
    detection = Detection(
        row=round(centre[0], 2),
        column=round(centre[1], 2),
        length_px=round(length_px, 1),
        width_px=round(width_px, 1),
        contrast_db=_contrast_db(Radiometry.of(image, scene.scale).amplitude(image), within),
        top=rows.start,
        left=columns.start,
        position=scene.geometry.locate(scene, *centre) if scene.geometry else None,
        box=box,
        score=score,
    )
    geometry = Cutout(scene.geometry, scene, rows.start, columns.start) if scene.geometry else None
    swath = ground.geometry
    time = swath.pose(centre[0] + ground.corner[0]).time if isinstance(swath, Swath) else None
    direction = outward or scene.range_direction
    return replace(
        scene,
        image=image,
        range_direction=direction,
        grazing_deg=_grazing_deg(ground, centre, direction) or scene.grazing_deg,
        time=time or scene.time,
        geometry=geometry,
        detection=detection,
    )


def own_side(scene: Chip, ground: Ground, outward: Direction | None) -> list[range]:
    """The rows and columns of the side where shadows point `outward`, if the scene has two."""
    limits = [range(side) for side in scene.shape]
    if outward and (track := ground.track()) is not None:
        axis = int(outward in ("left", "right"))
        middle, beyond = max(math.ceil(track[axis]), 0), outward in ("down", "right")
        limits[axis] = (limits[axis][middle:] if beyond else limits[axis][:middle]) or limits[axis]
    return limits


def _grazing_deg(
    ground: Ground, pixel: tuple[float, float], outward: Direction | None
) -> float | None:
    """Where the geometry says how steeply this very place was seen."""
    sight = ground.sight(np.array(pixel), outward) if outward else None
    return math.degrees(math.asin(sight.grazing_sine)) if sight and sight.grazing_sine < 1 else None


def _span(centre: float, side: int, limit: range) -> slice:
    start = max(min(round(centre - side / 2), limit.stop - side), limit.start)
    return slice(start, min(start + side, limit.stop))


def _contrast_db(amplitude: FloatArray, box: list[float]) -> float:
    """The root mean square within the box, over the median of the chip."""
    left, top = (max(int(edge), 0) for edge in box[:2])
    inside = amplitude[top : math.ceil(box[3]), left : math.ceil(box[2])]
    step = max(amplitude.shape) // 40 + 1
    inside, around = (
        part[(part > 0) & (part < np.inf)] for part in (inside, amplitude[::step, ::step])
    )
    if not inside.size or not around.size:
        return 0.0
    ground = np.partition(around, around.size // 2)[around.size // 2]
    return round(10 * math.log10(np.square(inside / ground, dtype=float).mean()), 1)
