"""The small pictures and the curve that the report shows of each chip."""

from dataclasses import replace

import msgspec
import numpy as np
from PIL import Image

from echosight.report.pictures import GreyScale, jpeg
from echosight_runtime.arrays import Array, FloatArray
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.geometry import is_two_sided
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.data.records import printable
from echosight_runtime.data.results import Focused
from echosight_runtime.files.labels import Origin
from echosight_runtime.measuring.ground import Ground
from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.locating import object_centre

THUMBNAIL_PX = 96
BOXES_A_THUMBNAIL = 1.6  # room for a shadow
CURVE_POINTS = 32


class Card(msgspec.Struct, frozen=True, omit_defaults=True):
    before: bytes
    after: bytes | None = None
    phase: list[float] = []
    origin: Origin | None = None
    """Of a chip that came ready cut. One that was found has its scene's."""


def make_card(chip: Chip, focused: Focused, sequence: int | None = None) -> Card:
    """Both pictures are upright, like the examples beside them, and share one grey scale."""
    direction = chip.range_direction or "up"
    before = after = clean_pixels(replace(chip, image=_round_box(chip, chip.image)), direction)
    if focused.rounds:
        after = clean_pixels(replace(chip, image=_round_box(chip, focused.image)), direction)
    sharp = after.amplitude
    window = (slice(None), slice(None)) if chip.detection else _round_object(sharp)
    scale = _grey_scale(sharp[window])
    blurred = _thumbnail(before.amplitude[window] * (before.gain / (after.gain or 1)), scale)
    origin = None if chip.detection else origin_of(chip, sequence)
    if not focused.rounds:
        return Card(blurred, origin=origin)
    return Card(blurred, _thumbnail(sharp[window], scale), _curve(focused.phase), origin)


def origin_of(image: Chip, sequence: int | None) -> Origin:
    sensor = Sensor(
        range_direction=image.range_direction,
        scale=image.scale,
        pixel_spacing=image.spacing_m,
        grazing_deg=image.grazing_deg,
    )
    window, two_sided = (*image.origin, *image.shape), is_two_sided(Ground.of(image).geometry)
    return Origin(printable(image.id or ""), window, sensor, sequence, two_sided)


def example_thumbnail(amplitude: FloatArray) -> bytes:
    shown = amplitude[_round_object(amplitude)]
    return _thumbnail(shown, _grey_scale(shown))


def _curve(phase: FloatArray) -> list[float]:
    """Of the block that needed most correction."""
    blocks = phase.reshape(-1, phase.shape[2])
    strongest = blocks[blocks.std(axis=1).argmax()]
    curve = strongest[np.linspace(0, len(strongest) - 1, CURVE_POINTS, dtype=int)]
    return [round(value, 2) for value in curve.tolist()]


def _grey_scale(amplitude: FloatArray) -> GreyScale:
    level = clutter_level(amplitude) or 1.0
    return GreyScale(level, float(np.clip(amplitude.max() / level, 2, 25)))


def _thumbnail(amplitude: FloatArray, scale: GreyScale) -> bytes:
    picture = Image.fromarray(scale.grey(amplitude))
    picture.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    return jpeg(picture, 62)


def _round_box(chip: Chip, image: Array) -> Array:
    if not (found := chip.detection):
        return image
    left, top, right, bottom = found.bounds
    side = max(THUMBNAIL_PX * 2 // 3, round(BOXES_A_THUMBNAIL * max(right - left, bottom - top)))
    middle = ((top + bottom) / 2 - found.top, (left + right) / 2 - found.left)
    return image[_square(chip.shape, (middle[0] - side / 2, middle[1] - side / 2), side)]


def _round_object(amplitude: FloatArray) -> tuple[slice, slice]:
    """A close view of a small chip's object, with its shadow, or else the whole chip."""
    if max(amplitude.shape) > 256:
        return slice(None), slice(None)
    row, column = object_centre(amplitude)
    corner = (row - 0.6 * THUMBNAIL_PX, column - 0.5 * THUMBNAIL_PX)
    return _square(amplitude.shape, corner, THUMBNAIL_PX)


def _square(shape: tuple[int, ...], corner: tuple[float, float], side: int) -> tuple[slice, slice]:
    """Moved, if need be, to lie inside `shape`."""
    top, left = (int(max(0, min(at, size - side))) for at, size in zip(corner, shape, strict=True))
    return slice(top, top + side), slice(left, left + side)
