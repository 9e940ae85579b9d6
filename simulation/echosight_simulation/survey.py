"""A simulated radar survey with known contents, for the demo and the harness."""

from dataclasses import dataclass, field

import numpy as np

from echosight_runtime.arrays import ComplexArray, Rng
from echosight_simulation import ground
from echosight_simulation.imaging import Placement, Sensor, render
from echosight_simulation.motion import blurred
from echosight_simulation.target import Target
from echosight_simulation.vehicles import random_vehicle

SENSOR = Sensor()
CLASSES = {"carrier": ("carrier", 11), "lorry": ("lorry", 3), "dozer": ("earth mover", 5)}
"""The kind and the seed of each class's vehicle."""
STRANGER = "stranger"
MARGIN_PX = 16


@dataclass(frozen=True)
class Planted:
    name: str
    row: float
    column: float


@dataclass(frozen=True)
class Fleet:
    """A few vehicles to enrol, and one that nobody has."""

    targets: dict[str, Target] = field(
        default_factory=lambda: {
            name: random_vehicle(np.random.default_rng(seed), kind)
            for name, (kind, seed) in (CLASSES | {STRANGER: ("lorry", 14)}).items()
        }
    )

    def image(
        self, shape: tuple[int, int], planted: list[Planted], blur_rad: float, rng: Rng
    ) -> ComplexArray:
        """An upright image under one motion error, with no wrap-around at its ends."""
        placed = [
            Placement(self.targets[p.name], p.row, p.column + MARGIN_PX, rng.uniform(0, 2 * np.pi))
            for p in planted
        ]
        image = render(ground.field((shape[0], shape[1] + 2 * MARGIN_PX), rng), placed, SENSOR, rng)
        image = blurred(image, blur_rad, rng) if blur_rad else image
        return np.ascontiguousarray(image[:, MARGIN_PX:-MARGIN_PX])

    def chip(self, name: str, rng: Rng, blur_rad: float = 0.0, side: int = 128) -> ComplexArray:
        middle = (side - 1) / 2
        return self.image((side, side), [Planted(name, middle, middle)], blur_rad, rng)

    def examples(self, shots: int, rng: Rng) -> tuple[list[ComplexArray], list[str]]:
        labels = [name for name in CLASSES for _ in range(shots)]
        return [self.chip(name, rng) for name in labels], labels

    def strip(self, stretches: int, rng: Rng) -> tuple[ComplexArray, list[Planted]]:
        """Stretches of track, each with its own motion error and three vehicles."""
        images, everything = [], []
        names = rng.permutation(np.resize([*CLASSES, *CLASSES, STRANGER], 3 * stretches)).tolist()
        for stretch in range(stretches):
            places = zip(rng.normal([90, 235, 380], 12), rng.uniform(55, 145, 3), strict=True)
            planted = [Planted(names.pop(), row, column) for row, column in places]
            images.append(
                self.image((448, 200), planted, rng.uniform(1.2, 2.6) * (stretch % 4 > 0), rng)
            )
            everything += [
                Planted(each.name, each.row, each.column + 200 * stretch) for each in planted
            ]
        return np.hstack(images), everything
