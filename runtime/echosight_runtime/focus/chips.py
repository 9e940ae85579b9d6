"""Focusing and comparing chips as users give them: any orientation, gain, border or gap."""

from dataclasses import replace
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.pixels import Pixels, as_given, clean_pixels, data_bounds, scaled
from echosight_runtime.data.results import Focused
from echosight_runtime.focus.comparison import pair_versions, trust_in
from echosight_runtime.focus.correction import Refocused
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.mirroring import leans_left, mirror, mirrored_phase
from echosight_runtime.focus.refocus import refocus_chip
from echosight_runtime.focus.scene.refocus import is_scene, refocus_scene
from echosight_runtime.focus.tiling import SMALLEST_SIDE

BOTH_AXES: tuple[Direction, ...] = ("up", "right")
MIN_LINES = 8


def focus_chip(chip: Chip, loop: Loop) -> tuple[Focused, Pixels]:
    """Refocus along the chip's azimuth or, if that is not stated, the axis that gains more.

    The pixels that come back are those of the result, ready to be classified.
    """
    if chip.range_direction:
        return _focus_along(chip, chip.range_direction, loop)[1:]
    attempts = [_focus_along(chip, direction, loop) for direction in BOTH_AXES]
    _, focused, pixels = max(attempts, key=lambda attempt: attempt[0])
    return focused if focused.rounds else replace(focused, azimuth_axis=None), pixels


def refocus_image(image: ComplexArray, loop: Loop) -> Refocused | None:
    """Refocus an upright complex64 image. Returns None if no correction is accepted."""
    refocus = refocus_scene if is_scene(image.shape) else refocus_chip
    image = np.ascontiguousarray(image)
    if not leans_left(image):
        return refocus(image, loop)
    mirrored = np.empty_like(image)
    mirror(image, mirrored)
    if (better := refocus(mirrored, loop)) is None:
        return None
    image, phase, rms_rad, correction = better
    return Refocused(image[:, ::-1], mirrored_phase(phase), rms_rad, correction)


def unchanged(chip: Chip, **facts: Any) -> Focused:
    bins = chip.image.shape[0 if chip.range_direction in ("left", "right") else 1]
    return Focused(chip.image.copy(), np.zeros((1, 1, bins), np.float32), **facts)


def _focus_along(chip: Chip, direction: Direction, loop: Loop) -> tuple[float, Focused, Pixels]:
    pixels = clean_pixels(chip, direction)
    bounds = data_bounds(pixels.values)
    inside = pixels.values[bounds]
    axis = 0 if direction in ("left", "right") else 1
    gaps = 0 if pixels.missing is None else int(pixels.missing.sum())
    reason = obstacle(chip, *inside.shape) or ("the chip is empty" if _is_flat(inside) else None)
    better = None if reason else refocus_image(inside, loop)
    if better is None:
        return 0.0, unchanged(chip, azimuth_axis=axis, reason=reason, missing_pixels=gaps), pixels
    if inside.shape == pixels.values.shape:
        pixels = Pixels(better.image, direction, pixels.gain, pixels.missing)
    else:
        pixels.values[bounds] = better.image
    del inside  # so that the result can take its memory, which is still in the cache
    dtype = chip.image.dtype.newbyteorder("=")
    image = scaled(as_given(pixels.values, direction), pixels.gain, dtype)
    if pixels.missing is not None:
        image[pixels.missing] = np.ma.filled(chip.image, np.nan)[pixels.missing]
    won = better.correction
    phase = better.phase[:, ::-1] if direction in ("down", "right") else better.phase
    focused = Focused(
        image, phase, won.method, won.confidence, won.rounds, better.rms_rad, axis, None, gaps
    )
    return won.gain, focused, pixels


def obstacle(chip: Chip, lines: int, width: int) -> str | None:
    """Why a chip, with data in so many pixels of range and of azimuth, cannot be refocused."""
    if not chip.is_complex:
        return "a magnitude image has no phase to correct"
    if chip.geocoded:
        return "a geocoded image has no azimuth axis"
    if lines < MIN_LINES or width < SMALLEST_SIDE:
        return f"refocusing needs {MIN_LINES} pixels in range and {SMALLEST_SIDE} in azimuth"
    return None


def _is_flat(image: Array) -> bool:
    return bool(image.item(0) == image.item(-1) and (image == image[0, 0]).all())


def compare_chips(first: Chip, second: Chip, judge: Judge) -> float:
    """The probability that the second is better focused than the first."""
    direction = first.range_direction or second.range_direction
    opinions = [0.5]
    for each in (direction,) if direction else BOTH_AXES:
        if versions := pair_versions(first, second, each, judge.window_px):
            opinions.append(judge(versions, trust_in(versions)).on(0, 1).probability)
    return max(opinions, key=lambda probability: abs(probability - 0.5))
