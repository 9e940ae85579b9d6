"""A data engine of invented shapes, imaged as a forward-looking sonar would show them.

There are only 62 characters, and solids all cast alike. Sketches supply any number of outlines,
ribs, dark patches and textures, which is what objects in tight boxes are told apart by.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.recognition.window import Framing
from echosight_simulation import ground
from echosight_simulation.imaging import Sensor, through_aperture
from echosight_train.ftl.conditions import Conditions
from echosight_train.ftl.display import as_displayed, boxed, loose_ceiling
from echosight_train.ftl.simulated import SimulatedEngine, View

OVERSAMPLING = 2


@dataclass(frozen=True)
class Mark:
    paths: FloatArray
    """(paths, points, 2), about the unit disc."""
    width: float
    """Of the pen; 0 fills the paths."""
    level: float
    """Amplitude, where the ground has 1."""


Sketch = list[Mark]
Draw = Callable[[int, float, Rng], FloatArray]
"""From the side of a canvas and a usual turn in radians, to the mean amplitude of one pose."""


def sketches(classes: int, seed: int) -> SimulatedEngine[Sketch]:
    return SimulatedEngine(classes, seed, random_sketch, _view_sketch)


def random_sketch(rng: Rng) -> Sketch:
    kinds = (_stroke, _stroke, _ring, _patch, _patch, _ribs, _spokes, _grains)
    brightness, marks = rng.lognormal(1.4, 0.45), []
    for index in range(rng.integers(2, 6)):
        paths, width = kinds[rng.integers(len(kinds))](rng)
        size = rng.uniform(0.4, 0.95) if index else 1.0
        paths = size * paths @ _turn(rng.uniform(0, 2 * np.pi)) + rng.normal(0, 0.7 * (1 - size), 2)
        dark = width == 0 and rng.random() < 0.25
        level = 0.2 if dark else 1 + brightness * rng.lognormal(0 if width else -0.6, 0.4)
        marks.append(Mark(paths, width, level))
    return sorted(marks, key=lambda mark: mark.width > 0)


def _stroke(rng: Rng) -> tuple[FloatArray, float]:
    heading = np.cumsum(rng.normal(rng.normal(0, 0.15), rng.exponential(0.2), 12))
    path = np.cumsum(np.c_[np.cos(heading), np.sin(heading)], axis=0) / 6
    return (path - path.mean(axis=0))[None], rng.lognormal(-2.2, 0.5)


def _ring(rng: Rng) -> tuple[FloatArray, float]:
    angle = np.linspace(0, min(rng.uniform(2, 9), 2 * np.pi), 20)
    ring = np.c_[np.cos(angle), np.sin(angle) * rng.uniform(0.4, 1)]
    radii = 0.9 * rng.uniform(0.5, 0.8) ** np.arange(rng.integers(1, 4))
    return ring * radii[:, None, None], rng.lognormal(-2.3, 0.4)


def _patch(rng: Rng) -> tuple[FloatArray, float]:
    corners = rng.integers(3, 14)
    angle = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    radius = 0.9 * rng.lognormal(0, rng.exponential(0.15), (corners, 1))
    return (radius * np.c_[np.cos(angle), np.sin(angle) * rng.uniform(0.25, 1)])[None], 0.0


def _ribs(rng: Rng) -> tuple[FloatArray, float]:
    count, along = int(rng.integers(2, 12)), np.linspace(-1, 1, 5)
    across = np.linspace(-1, 1, count)[:, None] * rng.uniform(0.2, 1)
    bowed = across + rng.normal(0, 0.15) * along**2
    lengths = rng.uniform(0.3, 1) * (1 + rng.normal(0, 0.4) * across)
    return np.stack([lengths * along, bowed], axis=2), rng.uniform(0.25, 0.7) / (count + 2)


def _spokes(rng: Rng) -> tuple[FloatArray, float]:
    count, radius = int(rng.integers(2, 8)), np.linspace(0, 0.95, 4)
    angle = (np.arange(count)[:, None] + rng.normal(0, 0.1, (count, 1))) * 2 * np.pi / count
    angle = angle + rng.normal(0, 0.4) * radius
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 2), rng.lognormal(-2.1, 0.5)


def _grains(rng: Rng) -> tuple[FloatArray, float]:
    count, length = int(np.exp(rng.uniform(1, 4.3))), rng.lognormal(-2.3, 0.7)
    starts = rng.uniform(-1, 1, (count, 2)) * rng.uniform(0.5, 1.6, 2)
    angle = rng.normal(0, rng.exponential(0.8), count)
    ends = starts + length * np.c_[np.cos(angle), np.sin(angle)]
    return np.stack([starts, ends], axis=1), rng.lognormal(-2.6, 0.4)


def _turn(angle: float) -> FloatArray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _view_sketch(sketch: Sketch, conditions: Conditions) -> View:
    return imaged_in_box(partial(_drawn, sketch), conditions)


def imaged_in_box(draw: Draw, conditions: Conditions, roughest: float = 1.0) -> View:
    """roughest: the largest share of an echo that may be speckle."""
    rng, side = conditions.rng, 8 * round(conditions.log_between(4.5, 13, 1.5))
    shape, shadow_px = (side, side), int(side * conditions.between(-0.05, 0.22, 2))
    drawn = draw(side, conditions.one_of([0.2, 0.4, 0.8, 9]), rng)
    shadow = np.roll(drawn > 1.5, -max(shadow_px, 0), axis=0) & (drawn < 1.2)
    seabed = ground.seabed(shape, rng) ** conditions.between(0.1, 0.9, 2)
    level = np.minimum(drawn, 1) * seabed * np.where(shadow, np.float32(0.3), 1)
    fading = ground.smooth_field(shape, side // 4, rng) * conditions.between(0.1, 0.55)
    level += np.maximum(drawn - 1, 0) * np.exp(fading + rng.normal(0, 0.35))
    band = conditions.between(0.6, 1), conditions.log_between(0.25, 1, 1.5)
    # Smooth faces echo as mirrors do, with little speckle.
    rough = conditions.between(0.1, roughest)
    scene = level * (1 - rough) + (level * rough + 0.15) * ground.speckle(shape, rng)
    amplitude = np.abs(
        through_aperture(scene, Sensor(band=band, taper=conditions.between(0.1, 0.9)))
    )
    reach = side * (0.34 + conditions.between(0.03, 0.12) * rng.uniform(-1, 1, 4))
    box = boxed(as_displayed(amplitude, conditions), (side / 2, side / 2), reach, conditions)
    return box, Framing(None, loose_ceiling(box, rng))


def _drawn(sketch: Sketch, side: int, turn_rad: float, rng: Rng) -> FloatArray:
    """The mean amplitude of one pose, in which each mark strays and fades a little."""
    fine = OVERSAMPLING * side
    canvas, radius = Image.new("F", (fine, fine), 1.0), 0.29 * fine
    pen = ImageDraw.Draw(canvas)
    pose = _turn(rng.normal(0, turn_rad)) * rng.lognormal(0, 0.1, 2) * radius
    for mark in sketch:
        level = mark.level ** rng.uniform(0.6, 1.2)
        points = (
            mark.paths + rng.normal(0, 0.04, 2) + rng.normal(0, 0.015, mark.paths.shape)
        ) @ pose
        for path in (points + fine / 2).reshape(len(points), -1).tolist():
            if mark.width:
                pen.line(path, level, max(1, round(mark.width * radius)))
            else:
                pen.polygon(path, level)
    return np.asarray(canvas.reduce(OVERSAMPLING))
