"""Focusing and comparing chips as users give them: any orientation, gain, border or gap."""

from dataclasses import replace
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.pixels import Pixels, as_given, clean_pixels, data_bounds, scaled
from echosight_runtime.data.results import Focused
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.carrier import measure_carrier
from echosight_runtime.focus.evidence import Versions, given_versions
from echosight_runtime.focus.judge import Judge
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.refocus import leans_left, refocus_image
from echosight_runtime.focus.tiling import SMALLEST_SIDE, best_tiles, range_oversampling

BOTH_AXES: tuple[Direction, ...] = ("up", "right")
MIN_LINES = 8
UNRELATED = 0.4  # below this coherence, such as between two passes, only magnitudes compare


def focus_chip(chip: Chip, loop: Loop) -> tuple[Focused, Pixels]:
    """Refocus along the chip's azimuth or, if that is not stated, the axis that gains more.

    The pixels that come back are those of the result, ready to be classified.
    """
    if chip.range_direction:
        return _focus_along(chip, chip.range_direction, loop)[1:]
    attempts = [_focus_along(chip, direction, loop) for direction in BOTH_AXES]
    _, focused, pixels = max(attempts, key=lambda attempt: attempt[0])
    return focused if focused.rounds else replace(focused, azimuth_axis=None), pixels


def unchanged(chip: Chip, **facts: Any) -> Focused:
    bins = chip.image.shape[0 if chip.range_direction in ("left", "right") else 1]
    return Focused(chip.image.copy(), np.zeros((1, 1, bins), np.float32), **facts)


def _focus_along(chip: Chip, direction: Direction, loop: Loop) -> tuple[float, Focused, Pixels]:
    pixels = clean_pixels(chip, direction)
    bounds = data_bounds(pixels.values)
    inside = pixels.values[bounds]
    axis = 0 if direction in ("left", "right") else 1
    gaps = 0 if pixels.missing is None else int(pixels.missing.sum())
    reason = _obstacle(chip, inside)
    better = None if reason else refocus_image(inside, loop)
    if better is None:
        return 0.0, unchanged(chip, azimuth_axis=axis, reason=reason, missing_pixels=gaps), pixels
    if inside.shape == pixels.values.shape:
        pixels = Pixels(better.image, direction, pixels.gain, pixels.missing)
    else:
        pixels.values[bounds] = better.image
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


def _obstacle(chip: Chip, inside: Array) -> str | None:
    if not chip.is_complex:
        return "a magnitude image has no phase to correct"
    if chip.geocoded:
        return "a geocoded image has no azimuth axis"
    if inside[0, 0] == inside[-1, -1] and (inside == inside[0, 0]).all():
        return "the chip is empty"
    if len(inside) < MIN_LINES or inside.shape[1] < SMALLEST_SIDE:
        return f"refocusing needs {MIN_LINES} pixels in range and {SMALLEST_SIDE} in azimuth"
    return None


def compare_chips(first: Chip, second: Chip, judge: Judge) -> float:
    """The probability that the second is better focused than the first."""
    direction = first.range_direction or second.range_direction
    opinions = []
    for each in (direction,) if direction else BOTH_AXES:
        versions = pair_versions(first, second, each, judge.window_px)
        opinions.append(0.5 if versions is None else float(judge(versions).probability[0, 1]))
    return max(opinions, key=lambda probability: abs(probability - 0.5))


def pair_versions(
    first: Chip, second: Chip, direction: Direction, window_px: tuple[int, int]
) -> Versions | None:
    """What the judge sees of two images of one scene. None if either is empty."""
    pixels = [clean_pixels(chip, chip.range_direction or direction) for chip in (first, second)]
    if pixels[0].values.shape != pixels[1].values.shape:
        raise InputError(
            f"shapes {first.image.shape} and {second.image.shape} differ; "
            "both must be images of one scene"
        )
    if not all(each.gain for each in pixels):
        return None
    coherent = first.is_complex and second.is_complex
    images = [_unit_power(each.values if coherent else each.amplitude) for each in pixels]
    # Everything that is shared is measured on both alike, so their order cannot matter.
    both = (np.abs(images[0]) + np.abs(images[1])).astype(np.complex64)
    rows, columns = data_bounds(both)
    if both[rows, columns].shape[1] < SMALLEST_SIDE:
        raise InputError(f"comparing needs at least {SMALLEST_SIDE} pixels in azimuth")
    step = -1 if leans_left(both) else 1
    both, *images = (each[rows, columns][:, ::step].copy() for each in (both, *images))
    phasors, row_step = np.ones(both.shape[1], np.complex64), 1
    if coherent:
        blurrier = min(images, key=lambda image: float(np.abs(image).max()))
        phasors = measure_carrier(blurrier).phasors
        row_step = range_oversampling(blurrier)
    tiling = best_tiles(both, row_step)
    one, other = (measure_aperture(image, phasors, tiling) for image in images)
    versions = given_versions(one, other, window_px)
    return versions if coherent and versions.explained > UNRELATED else versions.without_phase()


def _unit_power(values: Array) -> ComplexArray:
    return (values / np.sqrt(np.mean(np.abs(values) ** 2))).astype(np.complex64)
