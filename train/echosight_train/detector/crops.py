"""Training examples: a part of a scene at some scale, turned, retouched and labelled."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.detection import grid
from echosight_runtime.detection.contrast import NO_DATA, halved, local_contrast
from echosight_runtime.detection.merging import overlaps
from echosight_runtime.detection.pyramid import MULTIPLE_PX, level_count
from echosight_runtime.detection.search import Search, radiometry
from echosight_simulation.ground import Shape, along, log_uniform
from echosight_simulation.landscapes.scene import heading
from echosight_train.detector.boxed import BoxedScene
from echosight_train.detector.scoring import LOOSE

ON_OBJECT = 0.7
"""The share of crops that are aimed at an object."""
SNAPSHOTS = 0.2
"""The share of small crops that hold little but their object."""
STRIPS = 0.05
CUTS = 0.2
"""The share of aimed crops whose edge runs through their object, as a scene's may."""
TILT_RAD = 0.2
GAPS = 0.06
"""The share of crops with a margin that has no data."""
DECOY_LOGIT = -1.0
LEAST_VISIBLE = 0.35
_GRAIN = np.random.default_rng(0).standard_normal((512, 512), np.float32)


@dataclass(frozen=True)
class Picture:
    """A boxed scene in memory."""

    levels: list[FloatArray]
    """The roots of its pyramid."""
    boxes: FloatArray
    crowds: FloatArray
    decoys: FloatArray
    """The boxes of what an earlier network mistook for objects."""

    @classmethod
    def of(cls, boxed: BoxedScene, earlier: Search | None = None) -> "Picture":
        levels = [radiometry(boxed.scene).roots(boxed.scene.image[:, :]).clip(0)]
        for _ in range(1, level_count(boxed.scene.shape)):
            levels.append(halved(levels[-1]))
        decoys = earlier.objects(boxed.scene, DECOY_LOGIT).edges if earlier else np.zeros((0, 4))
        decoys = decoys[overlaps(decoys, boxed.boxes).max(axis=1, initial=0) < LOOSE]
        return cls(levels, boxed.boxes, boxed.crowds, decoys)

    def inverted(self) -> "Picture":
        white = self.levels[0].max() ** 2
        return replace(self, levels=[np.sqrt((white - each**2).clip(0)) for each in self.levels])

    @property
    def clutter(self) -> float:
        """The share of it that is much brighter than its quiet parts, as land is beside a sea."""
        coarse = self.levels[min(3, len(self.levels) - 1)]
        return float((coarse > 1.5 * np.quantile(coarse, 0.15)).mean())


def example(
    picture: Picture, shape: Shape, retouching: float, rng: Rng, at_decoy: bool = False
) -> tuple[FloatArray, grid.Targets]:
    """The network's input, of `shape`, and what it should answer.

    retouching: the chance of each change to the picture's tones and tilt.
    """
    turned = rng.random() < 0.5
    # A scene's last rows and columns are padded, so crops often are too.
    rows, columns = (side - int(rng.integers(MULTIPLE_PX)) * (rng.random() < 0.3) for side in shape)
    aim = _aim(picture, at_decoy, rng)
    roots, boxes = _window(picture, aim, (columns, rows) if turned else (rows, columns), rng)
    if turned:
        roots, boxes = roots.T, boxes[:, [1, 0, 3, 2]]
    for axis in (0, 1):
        if rng.random() < 0.5:
            roots, edges = np.flip(roots, axis), slice(1 - axis, None, 2)
            boxes[:, edges] = roots.shape[axis] - boxes[:, edges][:, ::-1]
    roots = _retouched(np.ascontiguousarray(roots), retouching, rng)
    seen = boxes.clip(0, roots.shape[::-1] * 2)
    if rng.random() < 0.4 * retouching:
        roots, seen = _tilted(roots, seen, rng.normal(0, TILT_RAD))
    elif rng.random() < GAPS:
        _blank_a_margin(roots, seen, rng)
    sides, whole = seen[:, 2:] - seen[:, :2], boxes[:, 2:] - boxes[:, :2]
    visible = sides.prod(axis=1) / np.maximum(whole.prod(axis=1), 1e-6)
    is_object = np.arange(len(boxes)) < len(picture.boxes)
    sought = is_object & (visible >= LEAST_VISIBLE)
    doubtful = ~sought & (visible > 0) & ~(is_object & (sides.max(axis=1) > grid.OVERSIZE_PX))
    cells = shape[0] // grid.STRIDE_PX, shape[1] // grid.STRIDE_PX
    return local_contrast(roots, shape), grid.targets(cells, seen[sought], seen[doubtful])


def _aim(picture: Picture, at_decoy: bool, rng: Rng) -> FloatArray | None:
    if at_decoy and len(picture.decoys):
        return picture.decoys[rng.integers(len(picture.decoys))]
    if len(picture.boxes) and rng.random() < ON_OBJECT:
        return picture.boxes[rng.integers(len(picture.boxes))]
    return None


def _window(
    picture: Picture, aim: FloatArray | None, shape: Shape, rng: Rng
) -> tuple[FloatArray, FloatArray]:
    """At most `shape` pixels of a level, perhaps stretched, and all the boxes in those pixels."""
    level = _level(picture, aim, shape, rng)
    roots, zoom = picture.levels[level], np.ones(2)
    if stretched := rng.random() < 0.6:
        zoom = log_uniform(0.7, 1.5, rng) * np.exp(rng.normal(0, 0.11, 2))
    available = np.array(roots.shape[::-1])
    size = np.maximum(np.minimum(shape[::-1], (available * zoom).astype(int)), 1)
    if aim is not None and rng.random() < SNAPSHOTS * (shape[0] <= 128):
        snug = (aim[2:] - aim[:2]) / 2**level * zoom * rng.uniform(1.03, 2, 2)
        size = np.minimum(size, np.maximum(snug, 36).astype(int))
    elif rng.random() < STRIPS:
        size[1] = min(size[1], rng.integers(20, 90))
    span = np.minimum(size / zoom, available)
    if aim is None:
        corner = rng.uniform(-0.1, 1.1, 2) * (available - span)
    else:
        room = np.maximum(span - (aim[2:] - aim[:2]) / 2**level, 0) + 0.12 * span
        corner = (
            (aim[:2] + aim[2:]) / 2 ** (level + 1) - span / 2 + rng.uniform(-0.5, 0.5, 2) * room
        )
        if rng.random() < CUTS:
            axis, share = rng.integers(2), rng.uniform(0.05, 0.65)
            near, far = aim[axis::2] / 2**level
            lost = share * (far - near)
            corner[axis] = near + lost if rng.random() < 0.5 else far - lost - span[axis]
    corner = corner.clip(0, available - span).astype(int)
    span = np.ceil(span).astype(int)
    roots = roots[corner[1] : corner[1] + span[1], corner[0] : corner[0] + span[0]]
    if stretched:
        manner = Image.Resampling.BILINEAR if rng.random() < 0.75 else Image.Resampling.NEAREST
        roots = np.asarray(Image.fromarray(roots).resize(tuple(size.tolist()), manner))
    boxes = np.vstack([picture.boxes, picture.crowds]).reshape(-1, 2, 2) / 2**level
    return roots, ((boxes - corner) * (size / span)).reshape(-1, 4)


def _level(picture: Picture, aim: FloatArray | None, shape: Shape, rng: Rng) -> int:
    """Mostly one that would report the object aimed at, and that fills much of the crop."""
    odds = []
    for level, roots in enumerate(picture.levels):
        filled = min(roots.shape[0] / shape[0], 1) * min(roots.shape[1] / shape[1], 1)
        if aim is None:
            fitness = 0.75**level
        elif (length := max(aim[2] - aim[0], aim[3] - aim[1]) / 2**level) > grid.LONGEST_PX:
            fitness = 0.2
        else:
            fitness = 1 if length > 26 or not level else 0.15 * (length > 10)
        odds.append(fitness * filled**0.7)
    return int(np.searchsorted(np.cumsum(odds), rng.random() * sum(odds)))


def _tilted(
    roots: FloatArray, boxes: FloatArray, angle_rad: float
) -> tuple[FloatArray, FloatArray]:
    """Turned a little, as on a map. Each object is taken for the oval that fits its box."""
    picture = Image.fromarray(roots.astype(np.float32))
    turned = picture.rotate(np.degrees(angle_rad), Image.Resampling.BILINEAR, fillcolor=NO_DATA)
    cos, sin, middle = np.cos(angle_rad), np.sin(angle_rad), np.divide(picture.size, 2)
    turn = np.array([[cos, -sin], [sin, cos]])
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 - middle) @ turn + middle
    sides = boxes[:, 2:] - boxes[:, :2]
    halves = np.sqrt(sides**2 @ turn**2) / 2 * sides.all(axis=1, keepdims=True)
    edges = np.hstack([centres - halves, centres + halves])
    return np.asarray(turned), edges.clip(0, picture.size * 2)


def _blank_a_margin(roots: FloatArray, boxes: FloatArray, rng: Rng) -> None:
    """From any direction, and up to the nearest object at most."""
    depth = along((roots.shape[0], roots.shape[1]), heading(rng))
    limit = rng.uniform(0, 0.45) * min(roots.shape)
    for left, top, right, bottom in boxes.astype(int):
        limit = depth[top:bottom, left:right].max(initial=limit)
    roots[depth > limit] = NO_DATA


def _retouched(roots: FloatArray, chance: float, rng: Rng) -> FloatArray:
    """As another sensor, gain or display might have given it."""
    shape = roots.shape[0], roots.shape[1]
    odds = np.array([0.5, 1, 0.5, 0.4, 0.15, 0.35])
    grainy, curved, hazy, sloping, stepped, clipped = rng.random(len(odds)) < chance * odds
    mean = float(roots.mean()) + 1e-20
    roots = roots / mean
    if grainy:
        top, left = rng.integers(np.subtract(_GRAIN.shape, shape))
        grain = _GRAIN[top : top + shape[0], left : left + shape[1]] * rng.uniform(0.03, 0.22)
        roots = np.abs(roots + grain * (roots if rng.random() < 0.6 else 1))
    if sloping:
        roots = roots * np.exp(along(shape, rng.uniform(0, 7)) * rng.exponential(0.002))
    if stepped:  # the operator changed the gain
        lines = roots if rng.random() < 0.5 else roots.T
        lines[rng.integers(len(lines)) :] *= rng.lognormal(0, 0.35)
    if curved:
        roots = roots ** log_uniform(0.55, 1.6, rng)
    if hazy:
        roots = np.sqrt(np.maximum(roots**2 + rng.uniform(-0.35, 0.9), 0))
    return np.minimum(roots, log_uniform(1.15, 3, rng)) if clipped else roots
