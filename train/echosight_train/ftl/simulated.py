"""Data engines that draw a fresh view of a simulated object on every call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.recognition.window import Framing
from echosight_simulation import ground
from echosight_simulation.imaging import Placement, Sensor, render
from echosight_simulation.motion import blurred
from echosight_simulation.seabed_objects import random_seabed_object
from echosight_simulation.target import Target, buried, refitted
from echosight_simulation.vehicles import random_ship, random_vehicle
from echosight_train.ftl.conditions import Conditions
from echosight_train.ftl.display import as_displayed, boxed, loose_ceiling

View = tuple[FloatArray, Framing]
"""An amplitude image with its shadows up, and how a gallery of such images would frame it."""

CANVAS = (96, 72)
FIELD_PX = (80.0, 64.0)
STEEPEST_DEG = 70.0
MAX_KEPT = 3000  # objects, which take longer to build than to image

Thing = TypeVar("Thing")


@dataclass
class SimulatedEngine(Generic[Thing]):
    """Each class is one random object. What a survey holds constant is constant in a class."""

    classes: int
    seed: int
    make_target: Callable[[Rng], Thing]
    view_target: Callable[[Thing, Conditions], View]
    one_survey: bool = False
    """Image every class with the same sensor and display, as one gallery's would be."""
    steeper: float = 1.0
    """Multiplies the usual look angle."""
    _targets: dict[int, Thing] = field(default_factory=dict, init=False)

    def view(self, label: int, rng: Rng) -> View:
        if label not in self._targets:
            if len(self._targets) == MAX_KEPT:
                self._targets.popitem()
            self._targets[label] = self.make_target(np.random.default_rng([self.seed, label, 0]))
        survey = np.random.default_rng([self.seed, 0 if self.one_survey else label, 1])
        return self.view_target(self._targets[label], Conditions(survey, rng, self.steeper))

    def survey(self, seed: int) -> "SimulatedEngine[Thing]":
        """Other objects, all seen by one sensor."""
        return replace(self, seed=seed, one_survey=True)


def vehicles(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_vehicle, _view_vehicle)


def seabed_objects(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_seabed_object, _view_seabed_object)


def ships(classes: int, seed: int) -> SimulatedEngine[Target]:
    return SimulatedEngine(classes, seed, random_ship, _view_ship)


def _view_vehicle(target: Target, conditions: Conditions) -> View:
    rng, band = conditions.rng, conditions.between(0.66, 0.95)
    usual_deg = (13, 20) if conditions.holds(0.75) else (10, 45)
    depression = conditions.between(*usual_deg, drift=0.5) * conditions.steeper
    if rng.random() < conditions.one_of([0, 0, 0, 0.15, 0.4]):  # a second pass, at another height
        depression *= rng.uniform(1.2, 2.7)
    if rng.random() < conditions.one_of([0, 0, 0.3, 0.7]):
        target = refitted(target, rng)
    sensor = Sensor(
        pixel_m=conditions.log_between(
            *((0.18, 0.22) if conditions.holds(0.7) else (0.15, 0.3)), 0.3
        ),
        depression_deg=min(depression, STEEPEST_DEG),
        band=(band, min(band * conditions.between(0.85, 1.05), 1.0)),
        taper=conditions.between(0.65, 0.97),
        noise=conditions.between(0.2, 0.5),
        penumbra_px=conditions.between(0.7, 2.0),
    )
    terrain = ground.seabed if conditions.holds(0.1) else ground.field
    level = terrain(CANVAS, rng) ** conditions.between(0.3, 1.1)
    gain = conditions.log_between(0.75, 1.5) * rng.lognormal(
        0, conditions.one_of([0.06, 0.12, 0.2])
    )
    image = render(level, [_placed(target, gain, np.pi, rng)], sensor, rng)
    if rng.random() < conditions.one_of([0, 0.3, 0.6]):  # what autofocus leaves
        image = blurred(image, rng.uniform(0.1, 0.7), rng)
    amplitude, ceiling = np.abs(image), conditions.log_between(8, 20)
    grain, white = conditions.between(0, 0.15), ceiling * conditions.between(0.7, 1.1, 2)
    if conditions.holds(0.6):  # as saved in an 8-bit picture
        amplitude = np.clip(
            amplitude + grain * rng.standard_normal(CANVAS, np.float32), 0.02, white
        )
    return amplitude, Framing(FIELD_PX, ceiling)


def _view_seabed_object(target: Target, conditions: Conditions) -> View:
    rng, in_box = conditions.rng, conditions.holds(0.7)
    length_m = target.length_m if in_box else 1.5  # a field of view keeps an object's size
    depression = conditions.between(12, 45) * conditions.steeper
    if rng.random() < conditions.one_of([0, 0, 0.3, 0.6]):
        target = buried(refitted(target, rng), rng.uniform(0, 0.5))
    sensor = Sensor(
        pixel_m=max(length_m / conditions.between(20, 46, 2 if in_box else 0.3), target.spacing_m),
        depression_deg=min(depression, STEEPEST_DEG),
        band=(conditions.between(0.6, 1), conditions.between(0.25, 1)),
        taper=conditions.between(0.2, 0.9),
        noise=conditions.between(0.1, 0.7, 2),
        penumbra_px=conditions.between(0.5, 1.5),
    )
    gain = conditions.log_between(0.5, 1.5) * rng.lognormal(0, 0.35)
    placed = _placed(target, gain, conditions.one_of([0.4, 1, np.pi, np.pi]), rng)
    level = ground.seabed(CANVAS, rng) ** conditions.between(0.2, 1)
    amplitude = as_displayed(np.abs(render(level, [placed], sensor, rng)), conditions)
    if not in_box:
        return amplitude, Framing(FIELD_PX, loose_ceiling(amplitude, rng))
    half = target.length_m / sensor.pixel_m / 2
    reach = half * rng.uniform([0.9, 0.8, 0.9, 0.9], [conditions.between(1.2, 2.4), 1.3, 1.4, 1.4])
    box = boxed(amplitude, (60, 36), reach + 2, conditions)
    return box, Framing(None, loose_ceiling(box, rng))


def _view_ship(target: Target, conditions: Conditions) -> View:
    rng = conditions.rng
    sensor = Sensor(
        pixel_m=max(conditions.between(5, 9, 0.3), target.spacing_m),
        depression_deg=conditions.between(45, 62, 3),
        band=(conditions.between(0.6, 0.9), conditions.between(0.3, 0.8)),
        taper=conditions.between(0.2, 0.7),
        noise=0.6,
    )
    placed = _placed(target, rng.lognormal(0, 0.4), np.pi, rng)
    amplitude = np.abs(render(ground.field(CANVAS, rng), [placed], sensor, rng))
    return amplitude, Framing(FIELD_PX, loose_ceiling(amplitude, rng))


def _placed(target: Target, gain: float, turn_rad: float, rng: Rng) -> Placement:
    row, column = rng.normal((58, 36), 1.5)
    return Placement(target, row, column, rng.uniform(-turn_rad, turn_rad) + np.pi / 4, gain)
