"""A data engine of places in real scenes, each imaged again as if it were an object in a box.

They bring outlines and textures that no simulation has, and need no labels.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, Rng
from echosight_runtime.detection.search import radiometry
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.files import read_chips
from echosight_runtime.files.readers.folders import image_files
from echosight_simulation.ground import log_uniform
from echosight_train.ftl.conditions import Conditions
from echosight_train.ftl.simulated import SimulatedEngine, View
from echosight_train.ftl.sketches import imaged_in_box

PATCH_PX = 72
SOURCE_PX = (40, 180)
"""The least and the most of a scene that one patch shows."""
CANDIDATES = 10


def read_scenes(folder: Path) -> list[FloatArray]:
    """The amplitude of every image in a folder that is large enough to cut a patch from."""
    chips = (chip for path in image_files([folder]) for chip in read_chips(path))
    large = [chip for chip in chips if min(chip.shape) >= SOURCE_PX[0]]
    if not large:
        raise InputError(f"{folder}: holds no image of at least {SOURCE_PX[0]} pixels a side")
    return [np.nan_to_num(radiometry(each).amplitude(each.image[:, :]), posinf=0) for each in large]


def patches(scenes: Sequence[FloatArray], classes: int, seed: int) -> SimulatedEngine[Image.Image]:
    return SimulatedEngine(classes, seed, partial(_striking_patch, scenes), _view_patch)


def _striking_patch(scenes: Sequence[FloatArray], rng: Rng) -> Image.Image:
    """Of a few places, the one with the most contrast in its middle. Its speckle is smoothed."""
    candidates = [_patch(scenes[int(rng.integers(len(scenes)))], rng) for _ in range(CANDIDATES)]
    middle = (slice(PATCH_PX // 4, -PATCH_PX // 4),) * 2
    best = max(candidates, key=lambda each: float(ndimage.uniform_filter(each, 6)[middle].std()))
    tones = ndimage.gaussian_filter(best, rng.uniform(0.6, 1.5))
    tones -= np.quantile(tones, rng.uniform(0.3, 0.6))
    tones *= rng.uniform(0.6, 1.1) / (tones[middle].std() + 1e-6)
    return Image.fromarray(np.exp(tones.clip(-2, 2.7)))


def _patch(scene: FloatArray, rng: Rng) -> FloatArray:
    """The logarithm of a square's amplitude."""
    side = min(int(log_uniform(*SOURCE_PX, rng)), *scene.shape)
    top, left = (rng.integers(length - side + 1) for length in scene.shape)
    part = Image.fromarray(scene[top : top + side, left : left + side].astype(np.float32))
    patch = np.asarray(part.resize((PATCH_PX, PATCH_PX), Image.Resampling.BILINEAR))
    return np.rot90(np.log(patch + 0.3 * patch.mean() + np.float32(1e-12)), int(rng.integers(4)))


def _view_patch(patch: Image.Image, conditions: Conditions) -> View:
    return imaged_in_box(partial(_posed, patch), conditions, roughest=0.4)


def _posed(patch: Image.Image, side: int, turn_rad: float, rng: Rng) -> FloatArray:
    angle = rng.normal(0, turn_rad)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = (turn + rng.normal(0, 0.08, (2, 2))) * 0.8 * PATCH_PX / side
    offset = PATCH_PX / 2 - matrix @ [side / 2, side / 2]
    placing = np.c_[matrix, offset].ravel().tolist()
    posed = patch.transform(
        (side, side), Image.Transform.AFFINE, placing, Image.Resampling.BILINEAR, fillcolor=1
    )
    return np.asarray(posed)
