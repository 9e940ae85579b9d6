"""The ways in which survey software turns amplitude into a picture."""

import io

import numpy as np
from PIL import Image, ImageDraw

from echosight_runtime.arrays import FloatArray, Rng
from echosight_simulation.ground import along, log_uniform
from echosight_simulation.landscapes.scene import Landscape, heading


def displayed(scene: Landscape, rng: Rng, negative_chance: float = 0.0) -> Landscape:
    """Left as it is, or as grey levels under some curve, perhaps captioned, framed and compressed.

    With `negative_chance`, shadows are white, as on a paper recorder.
    """
    if rng.random() < 0.27:
        return _framed(scene, 0, rng) if rng.random() < 0.15 else scene
    grey = _grey(scene.amplitude, rng)
    grey = 1 - grey if rng.random() < negative_chance else grey
    picture = Image.fromarray((255 * grey + 0.5).astype(np.uint8))
    if rng.random() < 0.15:
        _annotate(picture, rng)
    if rng.random() < 0.4:
        picture.save(compressed := io.BytesIO(), "JPEG", quality=int(rng.integers(35, 95)))
        picture = Image.open(compressed)
    scene = Landscape(np.asarray(picture).astype(np.float32), scene.boxes)
    return _framed(scene, 255 * int(rng.integers(2)), rng) if rng.random() < 0.15 else scene


def _grey(amplitude: FloatArray, rng: Rng) -> FloatArray:
    relative = amplitude / np.float32(np.median(amplitude[::5, ::5]) + 1e-9)
    if rng.random() < 0.22:
        span_db = rng.uniform(25, 70)
        grey = 20 / span_db * np.log10(relative + 1e-4) + rng.uniform(0.25, 0.6)
    else:
        grey = relative ** log_uniform(0.55, 1.7, rng) * log_uniform(0.07, 0.55, rng)
    if rng.random() < 0.3:  # the luminance of a false-colour palette rises unevenly
        steps = np.cumsum(np.r_[rng.exponential(0.15), rng.uniform(0.3, 1, 4)])
        return np.interp(grey, np.linspace(0, 1, 5), steps / steps[-1]).astype(np.float32)
    return grey.clip(0, 1)


def _annotate(picture: Image.Image, rng: Rng) -> None:
    """Range lines and captions."""
    pen, ink, (width, height) = (
        ImageDraw.Draw(picture),
        int(rng.choice([255, 255, 200, 0])),
        picture.size,
    )
    if rng.random() < 0.4:
        for x in range(rng.integers(60), width, rng.integers(50, 200)):
            pen.line([(x, 0), (x, height)], ink)
    for x, y in rng.random((rng.integers(1, 4), 2)) * picture.size:
        caption = "".join(rng.choice(list("0123456789 mMNEWSkHz.:"), rng.integers(3, 18)))
        pen.text((x, y), caption, ink, font_size=int(rng.integers(8, 20)))


def _framed(scene: Landscape, fill: float, rng: Rng) -> Landscape:
    """With a margin that holds no image, as a mosaic or a map has."""
    rows, columns = scene.amplitude.shape
    outside = np.zeros((rows, columns), bool)
    for _ in range(rng.integers(1, 3)):
        bearing = np.pi / 2 * rng.integers(4) if rng.random() < 0.5 else heading(rng)
        ragged = np.cumsum(rng.normal(0, 0.7, (rows, 1)), axis=0) * (rng.random() < 0.25)
        outside |= along((rows, columns), bearing) + ragged > rng.uniform(0.15, 0.5) * min(
            rows, columns
        )
    boxes = []
    for box in scene.boxes:
        left, top, right, bottom = box.clip(0).astype(int)
        ys, xs = np.nonzero(~outside[top:bottom, left:right])
        if len(ys) > 0.5 * (right - left) * (bottom - top):
            boxes.append([left + xs.min(), top + ys.min(), left + xs.max() + 1, top + ys.max() + 1])
        else:
            outside[top:bottom, left:right] = True
    amplitude = np.where(outside, np.float32(fill), scene.amplitude)
    return Landscape(amplitude, np.array(boxes, float).reshape(-1, 4))
