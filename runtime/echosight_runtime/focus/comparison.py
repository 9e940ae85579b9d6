"""Showing the judge two whole images of one scene."""

import numpy as np

from echosight_runtime.arrays import Array, ComplexArray
from echosight_runtime.data.chip import Chip
from echosight_runtime.data.geometry import Direction
from echosight_runtime.data.pixels import clean_pixels, data_bounds
from echosight_runtime.errors import InputError
from echosight_runtime.focus.aperture import measure_aperture
from echosight_runtime.focus.carrier import measure_carrier
from echosight_runtime.focus.evidence import Versions, given_versions
from echosight_runtime.focus.mirroring import leans_left
from echosight_runtime.focus.tiling import (
    SMALLEST_SIDE,
    best_tiles,
    choose_tiles,
    range_oversampling,
)

UNRELATED = 0.4  # below this coherence, such as between two passes, only magnitudes compare


def image_versions(
    before: ComplexArray, after: ComplexArray, phasors: ComplexArray, window_px: tuple[int, int]
) -> Versions:
    """What the judge sees of a contiguous image before and after a correction."""
    tiling = choose_tiles(after)  # a long blur may hide the objects that would show it
    one, other = (measure_aperture(image, phasors, tiling) for image in (before, after))
    return given_versions(one, other, window_px)


def trust_in(versions: Versions) -> float:
    """Versions that differ by more than a phase are outside what the judge was taught."""
    return min(max((versions.coherence - 0.5) / 0.45, 0.15), 1.0) ** 2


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
    return versions if coherent and versions.coherence > UNRELATED else versions.without_phase()


def _unit_power(values: Array) -> ComplexArray:
    return (values / np.sqrt(np.mean(np.abs(values) ** 2))).astype(np.complex64)
