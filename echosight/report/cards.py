"""The small pictures and curves that the report shows of each chip and scene."""

import io
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from PIL import Image

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip, Sensor
from echosight_runtime.data.pixels import clean_pixels
from echosight_runtime.data.records import printable
from echosight_runtime.data.results import Result
from echosight_runtime.errors import InputError
from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.locating import object_centre

THUMBNAIL_PX = 88
CURVE_POINTS = 32
LABELS_VERSION = 1  # of the file that the report saves, which holds origins


class Origin(msgspec.Struct, frozen=True):
    """Enough to cut a chip from its file again."""

    chip: str
    """The id of the chip or scene within the file."""
    window: tuple[int, int, int, int]
    """Top, left, rows and columns."""
    sensor: Sensor

    def cut(self, chips: Sequence[Chip]) -> Chip:
        index = self.chip.rpartition("#")[2] if len(chips) > 1 else "0"
        top, left, rows, columns = self.window
        if index.isdigit() and int(index) < len(chips) and min(self.window) >= 0:
            chip = chips[int(index)]
            if top + rows <= chip.image.shape[0] and left + columns <= chip.image.shape[1]:
                image = chip.image[top : top + rows, left : left + columns]
                return replace(chip, image=image, geometry=None, **self.sensor.facts())
        raise InputError("has changed since the report was made")


class Card(msgspec.Struct, frozen=True):
    before: bytes
    after: bytes | None
    phase: list[float]
    origin: Origin


class Overview(msgspec.Struct, frozen=True):
    id: str
    shape: tuple[int, int]
    picture: bytes


def make_card(chip: Chip, result: Result) -> Card:
    """Both pictures are upright, like the examples beside them, and share one grey scale."""
    focused, direction = result.focused, chip.range_direction or "up"
    before = after = clean_pixels(chip, direction)
    if focused.rounds:
        after = clean_pixels(replace(chip, image=focused.image), direction)
    sharp = after.amplitude
    window = _round_object(sharp, chip.detection.length_px if chip.detection else 0)
    limits = grey_limits(sharp[window])
    blurred = before.amplitude[window] * (before.gain / (after.gain or 1))
    strongest = focused.phase.reshape(-1, focused.phase.shape[2])
    strongest = strongest[strongest.std(axis=1).argmax()]
    curve = strongest[np.linspace(0, len(strongest) - 1, CURVE_POINTS, dtype=int)]
    corner = (chip.detection.top, chip.detection.left) if chip.detection else (0, 0)
    identity = printable(chip.id or "")
    return Card(
        thumbnail(blurred, limits),
        thumbnail(sharp[window], limits) if focused.rounds else None,
        [round(value, 2) for value in curve.tolist()] if focused.rounds else [],
        Origin(
            identity.rpartition("@")[0] if chip.detection else identity,
            (*corner, len(chip.image), chip.image.shape[1]),
            Sensor(
                range_direction=chip.range_direction, scale=chip.scale, pixel_spacing=chip.spacing_m
            ),
        ),
    )


def make_overview(scene: Chip, levels: FloatArray) -> Overview:
    known = levels[np.isfinite(levels)]
    low, high = np.percentile(known, [0.5, 99.98]) if known.size else (0, 1)
    grey = np.nan_to_num((levels - low) / max(high - low, 1e-3))
    shape = (scene.image.shape[0], scene.image.shape[1])
    return Overview(printable(scene.id or ""), shape, _jpeg(_picture(grey), 80))


def example_thumbnail(amplitude: FloatArray) -> bytes:
    shown = amplitude[_round_object(amplitude, 0)]
    return thumbnail(shown, grey_limits(shown))


def grey_limits(amplitude: FloatArray) -> tuple[float, float]:
    level = clutter_level(amplitude) or 1.0
    return level, float(np.clip(amplitude.max() / level, 2, 25))


def thumbnail(amplitude: FloatArray, limits: tuple[float, float]) -> bytes:
    level, ceiling = limits
    picture = _picture(np.log1p(amplitude / level) / np.log1p(ceiling))
    picture.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    return _jpeg(picture, 62)


def _round_object(amplitude: FloatArray, length_px: float) -> tuple[slice, slice]:
    """A close view of a small object, or else the whole chip."""
    if max(amplitude.shape) > 256 or length_px > 0.7 * THUMBNAIL_PX:
        return slice(None), slice(None)
    top, left = (
        int(np.clip(at - share * THUMBNAIL_PX, 0, max(side - THUMBNAIL_PX, 0)))
        for at, share, side in zip(
            object_centre(amplitude), (0.6, 0.5), amplitude.shape, strict=True
        )
    )
    return slice(top, top + THUMBNAIL_PX), slice(left, left + THUMBNAIL_PX)


def _picture(grey: FloatArray) -> Image.Image:
    return Image.fromarray((np.clip(grey, 0, 1) * 255).astype(np.uint8))


def _jpeg(picture: Image.Image, quality: int) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=quality)
    return stream.getvalue()
