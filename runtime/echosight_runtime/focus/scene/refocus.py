"""Refocusing one upright complex64 image that is large enough for its error to vary."""

from collections.abc import Sequence

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.focus.correction import Refocused, as_reported
from echosight_runtime.focus.loop import Loop
from echosight_runtime.focus.phase import spread_phase
from echosight_runtime.focus.scene.basis import swapped_halves
from echosight_runtime.focus.scene.blocks import (
    BLOCK_PX,
    block_starts,
    correct_blocks,
    estimate_blocks,
)
from echosight_runtime.focus.scene.estimation import estimate_errors
from echosight_runtime.focus.scene.phase_error import PhaseError
from echosight_runtime.focus.scene.scene import Scene

SMALLEST_SIDE_PX = 112  # anything less has room for only one block


def is_scene(shape: tuple[int, ...]) -> bool:
    return max(shape) >= SMALLEST_SIDE_PX and shape[1] >= BLOCK_PX


def refocus_scene(image: ComplexArray, loop: Loop) -> Refocused | None:
    """Smooth models for the whole image, and then a phase for each block that is still blurred."""
    scene = Scene.measured(image, np.arange(len(image), dtype=float))
    (errors, corrected, correction), suspects = estimate_errors(scene, loop)
    phasors, bins = scene.carrier.phasors, scene.width
    phases: FloatArray
    if len(suspects) and (blocks := estimate_blocks(corrected, phasors, suspects, loop)):
        corrected = correct_blocks(corrected * phasors, blocks) * phasors.conj()
        correction = correction or max(blocks.corrections.values(), key=lambda each: each.gain)
        confidence, gain = loop.weigh(image, corrected, phasors)
        correction = correction._replace(confidence=confidence, gain=gain)
        phases, bins = blocks.phases() + _in_blocks(errors, image.shape, BLOCK_PX), BLOCK_PX
    elif correction is None:
        return None
    elif errors[-1].changes_along_track:
        phases, bins = _in_blocks(errors, image.shape, BLOCK_PX), BLOCK_PX
    elif errors[-1].changes_with_range:
        phases = _in_blocks(errors, image.shape, len(errors[-1].common))
    else:
        phases = correction.phase[None, None]
    weight = scene.aperture.weight
    if len(weight) != phases.shape[2]:
        weight = spread_phase(weight, phases.shape[2])
    reported = as_reported(phases, weight, scene.carrier.centre, bins)
    return Refocused(corrected, *reported, correction)


def _in_blocks(errors: Sequence[PhaseError], shape: tuple[int, ...], bins: int) -> FloatArray:
    """(azimuth blocks or 1, range blocks, bins in FFT order): their sum, in each block's middle."""
    rows, columns = (starts + BLOCK_PX / 2 for starts in block_starts(*shape))
    nothing = np.zeros((1, len(rows), bins))
    phases = sum((error.sampled(rows, columns, shape[1], bins) for error in errors), nothing)
    return swapped_halves(phases)
