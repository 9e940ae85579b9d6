"""The length, width, orientation and height of what was detected, and where its middle lies."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import Array, BoolArray, FloatArray, IntArray
from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.geometry import STEPS, Direction, Position
from echosight_runtime.data.pixels import Pixels, clean_pixels, upright
from echosight_runtime.errors import InputError
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.measuring.shadow import Shadow, find_shadow
from echosight_runtime.recognition.clutter import clutter_level

LONGEST_SHADOW_PX, LONGEST_SHADOW_BOXES = 256, 2
"""A shadow is followed for the greater of these."""
MOST_CELLS = 160
"""A box with more pixels than this on its shorter side is measured in cells of several."""
MOST_PIXELS = 2**24
HEIGHT_QUANTILE = 0.8
"""Among an object's lines. Near the top, but a mast or a stray line does not decide it."""
ECHO_HEIGHT = 0.8
"""The share of an object's height at which its echoes arise."""
STEEPEST_LAYOVER = 1.5


class Rectangle(NamedTuple):
    length: float
    width: float
    bearing_deg: float
    """Of its length, from the first axis toward the second."""
    middle: FloatArray


@dataclass(frozen=True)
class Surroundings:
    """An object and the ground behind it, as (azimuth, range) with range rising."""

    contrast: FloatArray
    """Amplitude over that of the ground."""
    box: tuple[slice, slice]
    corner: FloatArray
    steps: FloatArray
    """The image's row and column for the first cell, and for a step along each axis."""

    def pixels(self, cells: Array) -> FloatArray:
        return self.corner + cells @ self.steps


def sized(detection: Detection, scene: Chip) -> Detection:
    """Measure the object in a detection's box. Of the scene, only its surroundings are read."""
    return _measure(detection, scene, np.zeros(2))


def measured(detection: Detection, chip: Chip, pixels: Pixels) -> Detection:
    """Measure again in the detection's own chip, whose `pixels` may since have been refocused."""
    image = replace(chip, image=pixels.amplitude_as_given, scale=None)
    return _measure(detection, image, np.array([detection.top, detection.left], float))


def _measure(detection: Detection, image: Chip, origin: FloatArray) -> Detection:
    box = np.clip(_box(detection) - origin, 0, image.shape)
    ground, middle, span = Ground.of(image), box.mean(axis=0) - 0.5, np.maximum(box[1] - box[0], 1)
    outward = ground.outward(middle) or image.range_direction
    points, height_m = _inscribed(middle, span), None
    if around := _surroundings(image, box, outward):
        highlight = _highlight(around)
        cells = np.argwhere(highlight)
        if outward and (shadow := _shadow(around, cells)):
            height_m = _height_m(shadow, around, ground, outward)
            cells = _up_to(shadow, highlight)
        if len(cells) > 1:
            points = around.pixels(cells)
    in_pixels = _smallest_rectangle(points, np.eye(2))
    found = msgspec.structs.replace(
        detection,
        length_px=in_pixels.length,
        width_px=in_pixels.width,
        height_m=detection.height_m if height_m is None else round(height_m, 2),
    )
    if (metres := ground.metres(middle, span)) is None:
        return _by_spacing(found, points, image, ground.locate(in_pixels.middle))
    length_m, width_m, bearing_deg, middle = _smallest_rectangle(points, metres)
    if outward and found.height_m:
        middle = middle + _layover_px(found.height_m, middle, ground, outward, metres)
    return msgspec.structs.replace(
        found,
        length_m=length_m,
        width_m=width_m,
        orientation_deg=bearing_deg,
        position=ground.locate(middle) or found.position,
    )


def _by_spacing(
    found: Detection, points: FloatArray, image: Chip, place: Position | None
) -> Detection:
    found = msgspec.structs.replace(found, position=place or found.position)
    if not (spacing := image.spacing_m):
        return found
    by_axis = spacing[::-1] if image.range_direction in ("left", "right") else spacing
    length_m, width_m, _, _ = _smallest_rectangle(points, np.diag(by_axis))
    return msgspec.structs.replace(found, length_m=length_m, width_m=width_m)


def _box(detection: Detection) -> FloatArray:
    """Top and left, then bottom and right."""
    if detection.box:
        return np.reshape(detection.box, (2, 2))[:, ::-1]
    reach = max(detection.length_px / 2, 4) + 4
    return np.array([detection.row, detection.column]) + 0.5 + np.array([[-reach], [reach]])


def _surroundings(image: Chip, box: FloatArray, outward: Direction | None) -> Surroundings | None:
    span, step = box[1] - box[0], np.array(STEPS[outward or "right"])
    slack, margin = 2 + span / 40, 12 + np.minimum(span, span.min() * 2) / 2
    shadow = step * max(LONGEST_SHADOW_PX, LONGEST_SHADOW_BOXES * span.max()) * bool(outward)
    low = np.maximum(box[0] - margin + np.minimum(shadow, 0), 0).astype(int)
    high = np.minimum(box[1] + margin + np.maximum(shadow, 0), image.shape).astype(int)
    if span.min() < 1 or np.prod(high - low) > MOST_PIXELS:
        return None
    part = Chip(image.image[low[0] : high[0], low[1] : high[1]], scale=image.scale)
    try:
        amplitude = clean_pixels(part, "up").amplitude
    except InputError:
        return None
    cell = math.ceil(span.min() / MOST_CELLS)
    lines = _coarser(upright(amplitude, outward or "right")[::-1].T, cell)
    axes = np.array([np.abs(step[::-1]), step])
    corner = np.where(step < 0, high - 1, low) + axes.sum(axis=0) * (cell - 1) / 2
    edges = np.sort((box - 0.5 + [-slack, slack] - corner) @ axes.T / cell, axis=0)
    first, stop = np.clip(np.ceil(edges), 0, lines.shape).astype(int).tolist()
    inner = (slice(first[0], stop[0]), slice(first[1], stop[1]))
    # The ground beside the object and before it, which its shadow does not reach.
    beside = lines[:, : 2 * stop[1]].copy()
    beside[inner[0], first[1] :] = 0
    if not lines[inner].size or not (level := clutter_level(beside) or clutter_level(lines)):
        return None
    return Surroundings(lines / np.float32(level), inner, corner, axes * cell)


def _coarser(lines: FloatArray, cell: int) -> FloatArray:
    rows, columns = len(lines) // cell, lines.shape[1] // cell
    cells = lines[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    return cells.mean(axis=(1, 3))


def _highlight(around: Surroundings) -> BoolArray:
    """The bright parts within the box, without the specks of speckle."""
    smooth = ndimage.uniform_filter(around.contrast[:, : around.box[1].stop + 1], 3)
    inside = smooth[around.box]
    peak, highlight = float(inside.max()), np.zeros(smooth.shape, bool)
    if peak < 1.6:
        return highlight
    bright = inside >= min(max(2.2, peak**0.4), 0.5 * (1 + peak))
    # Smoothing spreads a strong echo, so its edge is taken at about half its height.
    bright &= inside >= 0.45 * (1 + ndimage.maximum_filter(inside, 5))
    parts = ndimage.label(ndimage.maximum_filter(bright, 4))[0] * bright
    masses = np.bincount(parts.ravel(), (bright * np.log(np.maximum(inside, 1))).ravel())
    highlight[around.box] = bright & (masses >= 0.08 * masses.max())[parts]
    return highlight


def _shadow(around: Surroundings, bright_cells: IntArray) -> Shadow | None:
    lines, ranges = around.box
    near = int(bright_cells[:, 1].min()) if len(bright_cells) else ranges.start
    shadow = find_shadow(around.contrast[lines, near:], ranges.stop - near)
    return shadow and Shadow(shadow.lines + lines.start, shadow.starts + near, shadow.ends + near)


def _up_to(shadow: Shadow, highlight: BoolArray) -> Array:
    """An object's cells. A flat top can be as grey as the ground, but it ends where the shadow
    begins; and what is bright beyond that is ground again.
    """
    limits = np.full((len(highlight), 1), np.inf)
    limits[shadow.lines, 0] = shadow.starts
    cells = np.argwhere(highlight & (np.arange(highlight.shape[1]) < limits))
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


def _inscribed(middle: FloatArray, span: FloatArray) -> FloatArray:
    """An ellipse in the box stands for an object that has no highlight to measure."""
    angles = np.radians(np.arange(0, 360, 15))
    return middle + np.c_[np.cos(angles), np.sin(angles)] * span / 2


def _smallest_rectangle(points: FloatArray, scale: FloatArray) -> Rectangle:
    """Round pixels that `scale` maps to another plane. Its middle is in pixels again."""
    order = np.lexsort(points.T[::-1])
    is_end = np.diff(points[order, 0], prepend=np.inf, append=np.inf) != 0
    outline = points[order][is_end[:-1] | is_end[1:]]
    angles = np.radians(np.arange(0, 180, 2))
    axes = np.array([np.cos(angles), np.sin(angles)])
    along = outline @ scale @ axes
    low, high = along.min(axis=0), along.max(axis=0)
    spans = np.maximum(high - low, np.hypot(*scale.T).min())
    quarter = len(angles) // 2
    best = int((spans[:quarter] * spans[quarter:]).argmin())
    long, short = sorted((best, best + quarter), key=lambda axis: -spans[axis])
    middle = axes[:, [long, short]] @ ((low + high) / 2)[[long, short]]
    return Rectangle(
        round(float(spans[long]), 3),
        round(float(spans[short]), 3),
        round(math.degrees(angles[long]), 1),
        np.linalg.solve(scale.T, middle),
    )
