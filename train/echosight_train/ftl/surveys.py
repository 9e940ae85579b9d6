"""Whole surveys: new objects, several views of each, and one sensor for all."""

from dataclasses import replace

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.window import cut_window
from echosight_train.ftl.mixture import Mixture
from echosight_train.ftl.simulated import SimulatedEngine, seabed_objects, vehicles
from echosight_train.ftl.sketches import sketches

CLASSES, VIEWS = 16, 12
"""Of a survey that is trained on."""
HELD_OUT_CLASSES, HELD_OUT_VIEWS = 10, 22


def simulated_survey(
    number: int, rng: Rng, views: int = HELD_OUT_VIEWS, steeper: float = 1.0
) -> list[Example]:
    """One that is never trained on: by radar if `number` is even, and otherwise by sonar.

    `steeper` multiplies its usual look angle.
    """
    make = (vehicles, seabed_objects, vehicles, sketches)[number % 4]
    engine = replace(make(HELD_OUT_CLASSES, 10_000 + number), one_survey=True, steeper=steeper)
    labels = np.repeat(range(HELD_OUT_CLASSES), views).tolist()
    return [Example("", str(label), engine.view(label, rng)[0]) for label in labels]


class Surveys:
    def __init__(self, mixture: Mixture) -> None:
        self.engines = [each for each in mixture.engines if isinstance(each, SimulatedEngine)]
        if len(self.engines) < len(mixture.engines):
            raise InputError("the enrolment objective needs new objects, so no glyphs or chips")
        self.shares, self.side = mixture.shares, mixture.side

    def __call__(self, size: int, done: float, rng: Rng) -> tuple[FloatArray]:
        """Returns (size, CLASSES, VIEWS, 1, side, side)."""
        return (np.array([self._survey(rng) for _ in range(size)]),)

    def _survey(self, rng: Rng) -> FloatArray:
        engine = self.engines[rng.choice(len(self.engines), p=self.shares)]
        survey = engine.survey(int(rng.integers(2**32, 2**62)))
        views = [survey.view(label, rng) for label in range(CLASSES) for _ in range(VIEWS)]
        # As in a gallery, one ceiling serves all, so a faint object looks faint.
        ceiling = float(np.percentile([each.ceiling for _, each in views], rng.uniform(40, 75)))
        framing = msgspec.structs.replace(views[0][1], ceiling=ceiling)
        windows = np.array([cut_window(amplitude, framing, self.side) for amplitude, _ in views])
        return windows.reshape(CLASSES, VIEWS, 1, self.side, self.side)
