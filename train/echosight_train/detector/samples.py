"""Fixed simulated scenes, on which a network is validated, calibrated and checked after export."""

import numpy as np

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.detection.search import scene_tiles
from echosight_simulation.landscapes.kinds import KINDS
from echosight_train.detector.boxed import BoxedScene, simulated_scene


def every_kind(count: int, rng: Rng, side_px: int = 320) -> list[BoxedScene]:
    kinds = list(KINDS)
    return [simulated_scene(kinds[n % len(kinds)], rng, (side_px, side_px)) for n in range(count)]


def calibration_tiles(count: int, rng: Rng) -> FloatArray:
    """Inputs to the network, (count, 1, 192, 192)."""
    tiles = (next(scene_tiles(each.scene)) for each in every_kind(count, rng, 192))
    return np.stack([tile.network_input()[0] for tile in tiles])[:, None]
