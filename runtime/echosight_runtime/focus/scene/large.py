"""Refocusing a scene of any size, in bounded memory."""

from dataclasses import replace

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.pixels import Pixels, clean_pixels
from echosight_runtime.data.results import Focused
from echosight_runtime.errors import InputError
from echosight_runtime.focus.chips import focus_chip, obstacle
from echosight_runtime.focus.correction import as_reported
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.scene.basis import interpolated, swapped_halves
from echosight_runtime.focus.scene.corrected import CorrectedScene
from echosight_runtime.focus.scene.sections import WINDOW_PX, Sections
from echosight_runtime.focus.scene.survey import Survey, survey

MAX_WHOLE_PIXELS = 2**22
REPORTED_RANGES = 8


def is_large(scene: Chip) -> bool:
    """Whether it is refocused in sections."""
    rows, columns = scene.shape
    return rows * columns > MAX_WHOLE_PIXELS or max(rows, columns) > WINDOW_PX


def focus_scene(scene: Chip, loop: Loop, threads: int) -> Focused:
    """The scene may still be in its file.

    A large one is read once now. Its `image` is corrected whenever a part of it is read or, if
    nothing was accepted, is the scene's own.
    """
    if not is_large(scene):
        return focus_chip(scene.loaded(), loop)[0]
    stated = scene.range_direction and int(scene.range_direction in ("up", "down"))
    axes = (1, 0) if stated is None else (stated,)
    no_phase = np.zeros((1, 1, scene.shape[axes[0]]), np.float32)
    untouched = Focused(scene.image, no_phase, azimuth_axis=stated)
    reasons = (obstacle(scene, scene.shape[1 - axis], scene.shape[axis]) for axis in axes)
    if reason := next(filter(None, reasons), None):
        return replace(untouched, reason=reason)
    surveys = (survey(Sections(scene, axis), loop, threads) for axis in axes)
    best = max(surveys, key=lambda each: each.gain)
    if best.missing_pixels == scene.shape[0] * scene.shape[1]:
        raise InputError("every pixel is NaN or infinite")
    accepted = [each.correction for each in best.found if each]
    if not accepted:
        return replace(untouched, missing_pixels=best.missing_pixels)
    phase, rms_rad = _reported(best)
    return Focused(
        CorrectedScene(best, threads).as_image(),
        phase,
        max(accepted, key=lambda each: each.gain).method,
        float(np.mean([each.confidence for each in accepted])),
        max(each.rounds for each in accepted),
        rms_rad,
        best.sections.azimuth_axis,
        missing_pixels=best.missing_pixels,
    )


def focus_held(
    chip: Chip, loop: Loop, threads: int, is_named: bool
) -> tuple[Focused, Pixels | None]:
    """As `focus_chip`, for an image of any size that is in memory.

    A large one gives no pixels unless it is to be named, placed or measured.
    """
    if not (is_large(chip) and chip.is_complex):
        return focus_chip(chip, loop)
    focused = focus_scene(chip, loop, threads)
    image = focused.image[:, :] if focused.rounds else chip.image.copy()
    if not (is_named or chip.geometry or chip.detection):
        return replace(focused, image=image), None
    direction = chip.range_direction or ("right" if focused.azimuth_axis == 0 else "up")
    return replace(focused, image=image), clean_pixels(replace(chip, image=image), direction)


def _reported(done: Survey) -> tuple[FloatArray, float]:
    """`Focused.phase`, at the middle of each section, and its root mean square."""
    sections = done.sections
    varies = any(error.changes_with_range for each in done.found if each for error in each.errors)
    ranges, width = REPORTED_RANGES if varies else 1, sections.window(0).stop
    rows, middle = (np.arange(ranges) + 0.5) * sections.lines / ranges, np.array([width / 2])
    phases, squares = np.zeros((len(sections), ranges, width), np.float32), 0.0
    for index, each in enumerate(done.found):
        if each:
            bins = width + width % 2
            phase = np.sum([error.sampled(rows, middle, width, bins) for error in each.errors], 0)
            weight = swapped_halves(interpolated(each.errors[0].energy, bins))
            reported, rms_rad = as_reported(
                swapped_halves(phase), weight, each.carrier.centre, width
            )
            phases[index], squares = reported[0], squares + rms_rad**2
    return phases, float(np.sqrt(squares / len(sections)))
