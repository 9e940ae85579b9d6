"""Data engines built on handwritten characters (EMNIST)."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from echosight_runtime.arrays import Array, FloatArray, IntArray, Rng
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.window import Framing
from echosight_simulation import ground
from echosight_simulation.imaging import Sensor, through_aperture
from echosight_train.ftl.conditions import Conditions
from echosight_train.ftl.display import as_displayed, loose_ceiling
from echosight_train.ftl.simulated import View

CANVAS_PX = 48


@dataclass(frozen=True)
class Glyphs:
    images: Array
    """(glyphs, 28, 28) bytes, upright."""
    labels: IntArray


def read_glyphs(path: Path) -> Glyphs:
    """Read an .npz of `images` and `labels`, or NIST's images file with its labels beside it."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; give the folder that holds EMNIST with --data")
    if path.suffix == ".npz":
        with np.load(path) as stored:
            return Glyphs(stored["images"], stored["labels"])
    labels = _read_idx(path.with_name(path.name.replace("images-idx3", "labels-idx1")), 1)
    return Glyphs(_read_idx(path, 3).transpose(0, 2, 1), labels)  # NIST stores them by columns


def _read_idx(path: Path, dimensions: int) -> Array:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        content = stream.read()
    start = 4 + 4 * dimensions
    if content[:4] != bytes([0, 0, 8, dimensions]) or len(content) < start:
        raise InputError(f"{path}: not a {dimensions}-dimensional IDX file of bytes")
    shape = np.frombuffer(content, ">u4", dimensions, 4)
    if len(content) != start + shape.prod():
        raise InputError(f"{path}: truncated; its header promises {shape.prod()} values")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def posed(glyph: Array, side: int, rng: Rng, turn_deg: float, fill: tuple[float, float]) -> Array:
    """The glyph turned, shifted and scaled to fill a share of a square. Ink is 1, paper 0."""
    angle = np.radians(rng.uniform(-turn_deg, turn_deg))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * len(glyph) / side / rng.uniform(*fill) * rng.lognormal(0, 0.08, 2)
    offset = len(glyph) / 2 - matrix @ rng.normal(side / 2, side / 30, 2)
    picture = Image.fromarray(glyph).transform(
        (side, side),
        Image.Transform.AFFINE,
        np.c_[matrix, offset].ravel().tolist(),
        Image.Resampling.BILINEAR,
    )
    return np.asarray(picture, np.float32) / 255


class GlyphEngine:
    """Each class is a character: clean, or imaged as a rough bright object by a coherent sensor."""

    def __init__(self, glyphs: Glyphs, speckled: bool) -> None:
        self.images, self.speckled = glyphs.images, speckled
        self.members = [np.flatnonzero(glyphs.labels == name) for name in np.unique(glyphs.labels)]
        self.classes = len(self.members)

    def view(self, label: int, rng: Rng) -> View:
        glyph = self.images[rng.choice(self.members[label])]
        if not self.speckled:
            return 1 + 9 * posed(glyph, CANVAS_PX, rng, 15, (0.6, 1)), Framing(None, 10)
        amplitude = _speckle(posed(glyph, CANVAS_PX, rng, 35, (0.6, 1.1)), rng)
        return amplitude, Framing(None, loose_ceiling(amplitude, rng))


def _speckle(ink: FloatArray, rng: Rng) -> FloatArray:
    shape = (CANVAS_PX, CANVAS_PX)
    shadow = np.roll(ink, -rng.integers(2, 8), axis=0) * rng.uniform(0, 0.9)
    level = ground.field(shape, rng) * (1 - shadow) + ink * rng.uniform(2, 9)
    sensor = Sensor(band=(rng.uniform(0.6, 1), rng.uniform(0.5, 1)), taper=rng.uniform(0.2, 0.9))
    amplitude = np.abs(through_aperture(level * ground.speckle(shape, rng), sensor))
    return as_displayed(amplitude, Conditions(rng, rng)) if rng.random() < 0.7 else amplitude
