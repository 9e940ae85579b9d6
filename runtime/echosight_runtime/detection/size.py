"""The length, width, orientation and height of what was detected, and where its middle lies."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import Array, BoolArray, FloatArray
from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.geometry import STEPS, Direction
from echosight_runtime.data.pixels import Pixels, clean_pixels
from echosight_runtime.errors import InputError
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.measuring.outline import highlight, line_ends, smallest_rectangle
from echosight_runtime.measuring.shadow import DARK, Shadow, find_shadow
from echosight_runtime.recognition.clutter import clutter_level, for_kernels

LONGEST_SHADOW_PX, LONGEST_SHADOW_BOXES = 256, 2
"""A shadow is followed for the greater of these."""
MAX_CELLS = 160
"""A box with more pixels than this on its shorter side is measured in cells of several."""
MAX_PIXELS = 2**24
HEIGHT_QUANTILE = 0.8
"""Among an object's lines. Near the top, but a mast or a stray line does not decide it."""
ECHO_HEIGHT = 0.8
"""The share of an object's height at which its echoes arise."""
STEEPEST_LAYOVER = 1.5
SHADOWED_SHARE = 0.6
"""A shadow bounds an object along the track if it is so long, against the highlight."""
OTHER_SIDE_SHARE = 0.15
_ANGLES = np.radians(np.arange(0, 360, 15))
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)] / 2
"""Stretched to fit its box, this stands for an object that has no highlight to measure."""


@dataclass(frozen=True)
class Surroundings:
    """An object and the ground behind it, as (azimuth, range) with range rising."""

    contrast: FloatArray
    """Amplitude over that of the ground."""
    box: tuple[int, int, int, int]
    """The first line and range of the object, and those just past it."""
    corner: FloatArray
    steps: FloatArray
    """The image's row and column for the first cell, and for a step along each axis."""

    def pixels(self, cells: Array) -> FloatArray:
        return self.corner + cells @ self.steps

    def range_cell(self, pixel: FloatArray) -> int:
        return math.ceil((pixel - self.corner) @ self.steps[1] / (self.steps[1] @ self.steps[1]))


class _Axis(NamedTuple):
    """One axis of the window round a box. Cells count the way that the shadow falls."""

    low: int
    high: int
    corner: float
    """The pixel in the middle of the first cell."""
    first: int
    stop: int
    """The cells of the box, with a little slack."""

    @classmethod
    def around(
        cls, start: float, end: float, width: float, shadow: float, size: int, cell: int
    ) -> "_Axis":
        margin, slack = 12 + min((end - start) / 2, width), 2 + (end - start) / 40
        low = int(max(start - margin + min(shadow, 0), 0))
        high = int(min(end + margin + max(shadow, 0), size))
        sign = -1 if shadow < 0 else 1
        corner = (high - 1 if shadow < 0 else low) + sign * (cell - 1) / 2
        edges = sorted(sign * (at - 0.5 - corner) / cell for at in (start - slack, end + slack))
        return cls(low, high, corner, max(math.ceil(edges[0]), 0), math.ceil(edges[1]))


def sized(detection: Detection, scene: Chip) -> Detection:
    """Measure the object in a detection's box. Of the scene, only its surroundings are read."""
    return _measure(detection, scene, np.zeros(2))


def measured(detection: Detection, chip: Chip, pixels: Pixels) -> Detection:
    """Measure again in the detection's own chip, whose `pixels` may since have been refocused."""
    image = replace(chip, image=pixels.amplitude_as_given, scale=None)
    return _measure(detection, image, np.array([detection.top, detection.left], float))


def _measure(detection: Detection, image: Chip, origin: FloatArray) -> Detection:
    box = np.minimum(np.maximum(_box(detection) - origin, 0), image.shape)
    ground, middle, span = (
        Ground.of(image),
        (box[0] + box[1] - 1) / 2,
        np.maximum(box[1] - box[0], 1),
    )
    outward = ground.outward(middle) or image.range_direction
    points, height_m = middle + _CIRCLE * span, None
    if around := _surroundings(image, box, outward):
        bright = highlight(around.contrast, *around.box)
        if (track := ground.track()) is not None:
            _keep_to_one_side(bright, around, around.range_cell(track))
        cells = line_ends(bright)
        if outward and (shadow := _shadow(around, cells)):
            height_m = _height_m(shadow, around, ground, outward)
            cells = _up_to(shadow, bright)
        if len(cells) > 2:
            points = around.pixels(cells)
    in_pixels = smallest_rectangle(points, np.eye(2))
    found = msgspec.structs.replace(
        detection,
        length_px=in_pixels.length,
        width_px=in_pixels.width,
        height_m=detection.height_m if height_m is None else round(height_m, 2),
    )
    if (metres := ground.metres(middle, span)) is None:
        return _placed(_by_spacing(found, points, image), in_pixels.middle, ground, origin)
    length_m, width_m, bearing_deg, middle = smallest_rectangle(points, metres)
    if outward and found.height_m:
        middle = middle + _layover_px(found.height_m, middle, ground, outward, metres)
    found = msgspec.structs.replace(
        found, length_m=length_m, width_m=width_m, orientation_deg=bearing_deg
    )
    return _placed(found, middle, ground, origin)


def _placed(found: Detection, middle: FloatArray, ground: Ground, origin: FloatArray) -> Detection:
    """A detection's position is always that of its row and column, so they move together."""
    pixel = (middle + origin).round(2)
    if not (position := ground.locate(pixel - origin)):
        return found
    row, column = pixel.tolist()
    return msgspec.structs.replace(found, row=row, column=column, position=position)


def _by_spacing(found: Detection, points: FloatArray, image: Chip) -> Detection:
    if not (spacing := image.spacing_m):
        return found
    by_axis = spacing[::-1] if image.range_direction in ("left", "right") else spacing
    length_m, width_m, _, _ = smallest_rectangle(points, np.diag(by_axis))
    return msgspec.structs.replace(found, length_m=length_m, width_m=width_m)


def _box(detection: Detection) -> FloatArray:
    """Top and left, then bottom and right."""
    if detection.box:
        return np.reshape(detection.box, (2, 2))[:, ::-1]
    reach = max(detection.length_px / 2, 4) + 4
    return np.array([detection.row, detection.column]) + 0.5 + np.array([[-reach], [reach]])


def _surroundings(image: Chip, box: FloatArray, outward: Direction | None) -> Surroundings | None:
    (top, left), (bottom, right) = box.tolist()
    spans, step = (bottom - top, right - left), STEPS[outward or "right"]
    shadow = max(LONGEST_SHADOW_PX, LONGEST_SHADOW_BOXES * max(spans)) if outward else 0
    cell = math.ceil(min(spans) / MAX_CELLS)
    if min(spans) < 1:
        return None
    down = _Axis.around(top, bottom, min(spans), step[0] * shadow, image.shape[0], cell)
    across = _Axis.around(left, right, min(spans), step[1] * shadow, image.shape[1], cell)
    if (down.high - down.low) * (across.high - across.low) > MAX_PIXELS:
        return None
    part = Chip(image.image[down.low : down.high, across.low : across.high], scale=image.scale)
    try:
        lines = clean_pixels(part, outward or "right").amplitude[::-1].T
    except InputError:
        return None
    lines = for_kernels(_coarser(lines, cell) if cell > 1 else lines)
    azimuth, ranges = (across, down) if step[0] else (down, across)
    first, stop = azimuth.first, min(azimuth.stop, len(lines))
    near, far = ranges.first, min(ranges.stop, lines.shape[1])
    # The ground beside the object and before it, which its shadow does not reach.
    beside = lines[:, : 2 * far].copy()
    beside[first:stop, near:] = 0
    if first >= stop or near >= far or not (level := clutter_level(beside) or clutter_level(lines)):
        return None
    steps = np.array([(abs(step[1]), abs(step[0])), step], float) * cell
    corner = np.array([down.corner, across.corner])
    return Surroundings(lines / np.float32(level), (first, near, stop, far), corner, steps)


def _coarser(lines: FloatArray, cell: int) -> FloatArray:
    rows, columns = len(lines) // cell, lines.shape[1] // cell
    cells = lines[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    return cells.mean(axis=(1, 3))


def _keep_to_one_side(bright: BoolArray, around: Surroundings, track: int) -> None:
    """A loose box can reach over the track, but an object that did would cast shadows both ways."""
    first, near, stop, _ = around.box
    if track > near:
        dark = (around.contrast[first:stop] > 0) & (around.contrast[first:stop] < DARK[0])
        if dark[:, :track].sum() < OTHER_SIDE_SHARE * dark.sum():
            bright[:, :track] = False


def _shadow(around: Surroundings, bright_cells: FloatArray) -> Shadow | None:
    first, near, stop, far = around.box
    near = int(bright_cells[:, 1].min()) if len(bright_cells) else near
    shadow = find_shadow(around.contrast[first:stop, near:], far - near)
    return shadow and Shadow(shadow.lines + first, shadow.starts + near, shadow.ends + near)


def _up_to(shadow: Shadow, bright: BoolArray) -> Array:
    """An object's cells. A flat top can be as grey as the ground, but it ends where the shadow
    begins. What is bright beyond that is ground again, and so is what casts no shadow beside it.
    """
    limits = np.full((len(bright), 1), np.inf)
    first, last = shadow.lines[0], shadow.lines[-1]
    lit = np.flatnonzero(bright.any(axis=1))
    if len(lit) and last - first >= SHADOWED_SHARE * (lit[-1] - lit[0]):
        slack = 3 + (last - first) // 40
        limits[: max(first - slack, 0)] = limits[last + slack + 1 :] = 0
    limits[shadow.lines, 0] = shadow.starts
    cells = line_ends(bright & (np.arange(bright.shape[1]) < limits))
    steady = np.abs(shadow.starts - ndimage.median_filter(shadow.starts, 5, mode="mirror")) <= 2
    far_edge = np.c_[shadow.lines, shadow.starts - 0.5][steady]
    return np.r_[cells, far_edge] if len(cells) else cells


def _height_m(
    shadow: Shadow, around: Surroundings, ground: Ground, outward: Direction
) -> float | None:
    """The ray that grazes the top meets the ground at the shadow's end, so the height is the
    shadow's length in slant range times the sine of the grazing angle there.
    """
    ended = np.flatnonzero(np.isfinite(shadow.ends))
    if 2 * len(ended) <= len(shadow.ends):
        return None
    by_length = ended[np.argsort((shadow.ends - shadow.starts)[ended], kind="stable")]
    chosen = by_length[int(HEIGHT_QUANTILE * (len(ended) - 1) + 0.5)]
    top, end = (
        ground.sight(around.pixels(np.array([shadow.lines[chosen], edge[chosen]])), outward)
        for edge in (shadow.starts, shadow.ends)
    )
    return (end.slant_m - top.slant_m) * end.grazing_sine if top and end else None


def _layover_px(
    height_m: float, pixel: FloatArray, ground: Ground, outward: Direction, metres: FloatArray
) -> FloatArray:
    """What stands above the ground echoes early, and so appears nearer than it is."""
    step, sight = np.array(STEPS[outward]), ground.sight(pixel, outward)
    slope = min(math.tan(math.asin(sight.grazing_sine)), STEEPEST_LAYOVER) if sight else 0.0
    return step * ECHO_HEIGHT * height_m * slope / math.hypot(*step @ metres)
