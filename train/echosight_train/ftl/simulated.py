"""Data engines that draw a fresh view of a simulated object on every call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from PIL import Image
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.window import Framing
from echosight_simulation import ground
from echosight_simulation.imaging import Placement, Sensor, render
from echosight_simulation.seabed_objects import random_seabed_object
from echosight_simulation.target import Target
from echosight_simulation.vehicles import random_ship, random_vehicle

View = tuple[FloatArray, Framing]
"""An amplitude image with its shadows up, and how a gallery of such images would frame it."""

CANVAS = (96, 72)
FIELD_PX = (80.0, 64.0)
SURVEY_CLASSES, SURVEY_VIEWS = 10, 22
STEEPEST_DEG = 75.0
MAX_KEPT = 3000  # objects, which take longer to build than to image

Thing = TypeVar("Thing")


@dataclass
class SimulatedEngine(Generic[Thing]):
    """Each class is one random object. What a survey holds constant is constant in a class."""

    classes: int
    seed: int
    make_target: Callable[[Rng], Thing]
    view_target: Callable[[Thing, Rng, Rng], View]
    one_survey: bool = False
    """Image every class with the same sensor and display, as one gallery's would be."""
    _targets: dict[int, Thing] = field(default_factory=dict)

    def view(self, label: int, rng: Rng) -> View:
        if label not in self._targets:
            if len(self._targets) == MAX_KEPT:
                self._targets.popitem()
            self._targets[label] = self.make_target(np.random.default_rng([self.seed, label, 0]))
        survey = np.random.default_rng([self.seed, 0 if self.one_survey else label, 1])
        return self.view_target(self._targets[label], survey, rng)


def vehicles(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_vehicle, _view_vehicle)


def seabed_objects(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_seabed_object, _view_seabed_object)


def ships(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_ship, _view_ship)


def simulated_survey(
    number: int, rng: Rng, views: int = SURVEY_VIEWS, steeper: float = 1.0
) -> list[Example]:
    """Views of new objects by one sensor: radar if `number` is even, and otherwise sonar.

    `steeper` multiplies the survey's usual look angle.
    """
    make = vehicles if number % 2 == 0 else seabed_objects
    engine = replace(make(SURVEY_CLASSES, 10_000 + number), one_survey=True)
    view = _view_vehicle if number % 2 == 0 else _view_seabed_object
    engine = replace(engine, view_target=partial(view, steeper=steeper))
    labels = np.repeat(range(SURVEY_CLASSES), views).tolist()
    return [Example("", str(label), engine.view(label, rng)[0]) for label in labels]


def _view_vehicle(target: Target, survey: Rng, rng: Rng, steeper: float = 1.0) -> View:
    depression = survey.uniform(15, 17) if survey.random() < 0.8 else survey.uniform(17, 40)
    depression += rng.uniform(-1.5, 1.5) + rng.uniform(0, 15) * (rng.random() < 0.12)
    band = rng.uniform(0.7, 0.9)
    sensor = Sensor(
        pixel_m=0.2 * survey.lognormal(0, 0.06),
        depression_deg=min(steeper * depression, STEEPEST_DEG),
        band=(band, band * rng.uniform(0.88, 1.05)),
        taper=rng.uniform(0.7, 0.95),
        noise=rng.uniform(0.17, 0.45),
    )
    amplitude = _image(ground.field(CANVAS, rng), target, sensor, rng, gain_spread=0.17)
    ceiling = float(np.exp(rng.uniform(np.log(8), np.log(22))))
    if rng.random() < 0.6:  # as saved in an 8-bit picture
        grain = rng.standard_normal(CANVAS, dtype=np.float32) * rng.uniform(0, 0.15)
        amplitude = np.clip(amplitude + grain, 0.02, ceiling * rng.uniform(0.65, 1.1))
    return amplitude, Framing(FIELD_PX, ceiling)


def _view_seabed_object(target: Target, survey: Rng, rng: Rng, steeper: float = 1.0) -> View:
    length_px, in_box = survey.uniform(24, 46), survey.random() < 0.7
    sensor = Sensor(
        pixel_m=max(target.length_m / length_px, target.spacing_m),
        depression_deg=min(steeper * survey.uniform(12, 45) * rng.lognormal(0, 0.15), STEEPEST_DEG),
        band=(rng.uniform(0.6, 1), survey.uniform(0.3, 1) * rng.uniform(0.75, 1)),
        taper=rng.uniform(0.2, 0.9),
        noise=rng.uniform(0.1, 0.7),
    )
    amplitude = _image(ground.seabed(CANVAS, rng), target, sensor, rng, gain_spread=0.3)
    amplitude = as_displayed(amplitude, survey, rng)
    if not in_box:
        return amplitude, Framing(FIELD_PX, loose_ceiling(amplitude, rng))
    half = target.length_m / sensor.pixel_m / 2
    reach = half * rng.uniform([0.9, 0.8, 0.9, 0.9], [2.2, 1.3, 1.4, 1.4]) + 2
    box = boxed(amplitude, (60, 36), reach, survey, rng)
    return box, Framing(None, loose_ceiling(box, rng))


def _view_ship(target: Target, survey: Rng, rng: Rng) -> View:
    sensor = Sensor(
        pixel_m=target.length_m / survey.uniform(18, 50),
        depression_deg=rng.uniform(45, 62),
        band=(rng.uniform(0.6, 0.9), rng.uniform(0.3, 0.8)),
        taper=rng.uniform(0.2, 0.7),
        noise=0.6,
    )
    amplitude = _image(ground.field(CANVAS, rng), target, sensor, rng, gain_spread=0.4)
    return amplitude, Framing(FIELD_PX, loose_ceiling(amplitude, rng))


def _image(
    level: FloatArray, target: Target, sensor: Sensor, rng: Rng, gain_spread: float
) -> FloatArray:
    row, column = rng.normal((58, 36), 1.5)
    heading, gain = rng.uniform(0, 2 * np.pi), rng.lognormal(0, gain_spread)
    return np.abs(render(level, [Placement(target, row, column, heading, gain)], sensor, rng))


def as_displayed(amplitude: FloatArray, survey: Rng, rng: Rng) -> FloatArray:
    """What sonar software does before saving: average looks, compress and clip."""
    looks = survey.uniform(0, 1.3, 2) * rng.uniform(0.6, 1.3)
    shown = ndimage.gaussian_filter(amplitude, looks) ** (
        survey.uniform(0.3, 1.2) * rng.uniform(0.85, 1.15)
    )
    usual = float(shown.mean())
    return np.minimum(shown, usual + (float(shown.max()) - usual) * rng.uniform(0.5, 1.2))


def boxed(
    amplitude: FloatArray, centre: tuple[float, float], reach: FloatArray, survey: Rng, rng: Rng
) -> FloatArray:
    """Cut a box that reaches so far above, below, left and right of an object.

    A forward-looking sonar draws a fan, in which range slants, and may save it any way up.
    """
    (row, column), fan_deg, turns = centre, survey.choice([0, 15, 40]), survey.integers(-4, 4)
    slanted = Image.fromarray(amplitude).rotate(
        rng.uniform(-fan_deg, fan_deg),
        Image.Resampling.BILINEAR,
        center=(column, row),
        fillcolor=float(amplitude[-1].mean()),
    )
    above, below, left, right = reach
    box = np.asarray(slanted)[
        max(0, int(row - above)) : int(row + below),
        max(0, int(column - left)) : int(column + right),
    ]
    return np.array(np.rot90(box, max(int(turns), 0)), order="C")


def loose_ceiling(amplitude: FloatArray, rng: Rng) -> float:
    """A ceiling near this image's peak, as one set from other examples would be."""
    peak = max(float(amplitude.max()) / (clutter_level(amplitude) or 1.0), 1.3)
    return float(peak ** rng.uniform(0.75, 1.25))
