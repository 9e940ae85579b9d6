"""Putting plain ground round an object: over its neighbours, and past the edges of a tight crop."""

import numpy as np

from echosight_runtime.arrays import BoolArray, FloatArray
from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.locating import Field
from echosight_runtime.recognition.regions import Region, grown, inside, padded

HIGHLIGHT, SHADOW = 1.35, 0.72  # of the usual smoothed root of amplitude
SMOOTHING_PX = 5
SMALLEST_NEIGHBOUR_PX = 24


def without_neighbours(amplitude: FloatArray, box: Region, field: Field) -> FloatArray:
    """With ground in place of the other bright objects near `box`, and of their shadows."""
    from scipy import ndimage

    amplitude, own = amplitude.copy(), np.zeros(amplitude.shape, bool)
    inside(own, grown(box, 1.1, own.shape))[:] = True
    near = padded(box, 2 * field.rows // 3, field.columns // 2, own.shape)
    pixels, own = inside(amplitude, near), inside(own, near)
    bright, dark = _highlights_and_shadows(pixels)
    blobs, count = ndimage.label(bright)
    within, beyond = (np.bincount(blobs[bright & part], None, count + 1) for part in (own, ~own))
    is_neighbour = (beyond > within / 2) & (beyond > SMALLEST_NEIGHBOUR_PX)
    if not is_neighbour.any():
        return amplitude
    others = is_neighbour[blobs] & ~own
    # A shadow belongs to whatever stands nearest below it.
    rows = np.arange(len(pixels))[::-1, None]
    below_other, below_own = (
        np.maximum.accumulate(np.where(mask, rows, -1)[::-1])[::-1] for mask in (others, own)
    )
    hidden = ndimage.maximum_filter(others | (dark & (below_other > below_own)), 7) & ~own
    pixels[hidden] = _ground(pixels, bright | dark | hidden | own, pixels.shape)[hidden]
    return amplitude


def with_more_ground(amplitude: FloatArray, rows: int, columns: int) -> FloatArray:
    """With so many more rows and columns on each side, made from the crop's own ground."""
    height, width = amplitude.shape
    bright, dark = _highlights_and_shadows(amplitude)
    wider = _ground(amplitude, bright | dark, (height + 2 * rows, width + 2 * columns))
    inside(wider, (rows, columns, height, width))[:] = amplitude
    return wider


def _highlights_and_shadows(amplitude: FloatArray) -> tuple[BoolArray, BoolArray]:
    from scipy import ndimage

    smooth = ndimage.uniform_filter(np.sqrt(amplitude), SMOOTHING_PX)
    usual = clutter_level(smooth)
    return smooth > HIGHLIGHT * usual, smooth < SHADOW * usual


def _ground(amplitude: FloatArray, taken: BoolArray, shape: tuple[int, ...]) -> FloatArray:
    """Noise with the grain and the histogram of the ground that is not `taken`."""
    from scipy import ndimage, special

    clear = ~ndimage.maximum_filter(taken, SMOOTHING_PX)
    clear = clear if clear.mean() > 0.1 else np.ones_like(clear)
    values = np.sort(amplitude[clear])
    offsets = np.where(clear, amplitude - values.mean(), 0)
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    for axis, (lines, both) in enumerate([(offsets, clear), (offsets.T, clear.T)]):
        pairs = max(int(np.sum(both[1:] & both[:-1])), 1)
        correlation = np.sum(lines[1:] * lines[:-1]) / pairs / (values.var() + 1e-30)
        width = 0.5 / np.sqrt(-np.log(np.clip(correlation, 0.01, 0.98)))
        noise = ndimage.gaussian_filter1d(noise, width, axis)
    ranks = special.ndtr(noise / (noise.std() or 1)) * (len(values) - 1)
    return values[ranks.round().astype(int)]
