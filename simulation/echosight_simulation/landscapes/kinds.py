"""Every kind of landscape, by name."""

from collections.abc import Callable

import numpy as np

from echosight_runtime.arrays import Rng
from echosight_simulation.ground import Shape
from echosight_simulation.landscapes import radar, seabed
from echosight_simulation.landscapes.display import displayed
from echosight_simulation.landscapes.scene import Landscape

KINDS: dict[str, Callable[[Shape, Rng], Landscape]] = {
    "wrecks": seabed.wreck_site,
    "debris": seabed.debris_field,
    "seabed": seabed.bare_seabed,
    "ships": radar.shipping,
    "sea": radar.open_sea,
    "vehicles": radar.traffic,
    "shoals": radar.shoals,
    "shapes": radar.plain_shapes,
    "speckle": radar.bare_speckle,
}
NEGATIVE_CHANCES = {"wrecks": 0.06, "debris": 0.04, "seabed": 0.06}
"""Only sonar is ever shown with white shadows."""


def random_landscape(kind: str, shape: Shape, rng: Rng) -> Landscape:
    """As some sensor and its software would deliver it, with boxes that lie within it."""
    amplitude, boxes = KINDS[kind](shape, rng)
    boxes = boxes.clip(0, [shape[1], shape[0]] * 2)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 2]
    scene = Landscape(np.asarray(amplitude, np.float32), boxes)
    return displayed(scene, rng, negative_chance=NEGATIVE_CHANCES.get(kind, 0.0))
