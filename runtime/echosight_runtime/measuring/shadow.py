"""Finding the shadow behind an object. Arrays here are (azimuth, range), with range rising."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, IntArray

DARK = (0.5, 0.7)
"""The threshold, as a share of the ground's level, lies within these."""
LEAST_DARKNESS = 0.9
"""Pixels of shadow times their depth below the threshold, on one line. Speckle seldom has more."""
BRIGHTEST = 2.5
LEAST_PART = 0.15
"""A separate patch with less than this share of the darkest one's darkness is ground."""
LEAST_SHARE = 0.3
"""Of an object's lines, at least so many must have a shadow."""


@dataclass(frozen=True)
class Shadow:
    lines: IntArray
    starts: FloatArray
    ends: FloatArray
    """The edges on each of those lines. An end is NaN where the shadow runs out of the data."""


def find_shadow(contrast: FloatArray, latest_start: int) -> Shadow | None:
    """The darkest run on each line, of those that begin by `latest_start`.

    contrast: the object's lines from its near edge on, over the ground's level; 0 for no data.
    """
    if contrast.shape[1] < 4:
        return None
    heard = contrast > 0
    # Many pictures cannot tell black from no data. It is no data only if nothing lies beyond it.
    reach = heard.shape[1] - heard[:, ::-1].argmax(axis=1)
    inside = (np.arange(heard.shape[1]) < reach[:, None]) & heard.any(axis=1, keepdims=True)
    smooth = ndimage.uniform_filter1d(np.minimum(contrast, BRIGHTEST), 3, axis=0, mode="nearest")
    if not inside.any():
        return None
    threshold = np.clip((1 + np.quantile(smooth[inside], 0.03)) / 2, *DARK)
    sums = np.zeros((len(smooth), smooth.shape[1] + 1))
    np.cumsum(np.where(inside, threshold - smooth, -1), axis=1, out=sums[:, 1:])
    places = np.arange(sums.shape[1])
    before = np.where(places <= latest_start, sums, np.inf)
    darkness = sums - np.minimum.accumulate(before, axis=1)
    ends = darkness.argmax(axis=1)
    starts = np.where(places <= ends[:, None], before, np.inf).argmin(axis=1)
    lines = _main_lines(darkness.max(axis=1))
    if len(lines) < max(2, LEAST_SHARE * len(smooth)):
        return None
    ended = np.where(ends < reach - 2, ends - 0.5, np.nan)
    return Shadow(lines, starts[lines] - 0.5, ended[lines])


def _main_lines(darkness: FloatArray) -> IntArray:
    lines = np.flatnonzero(darkness >= LEAST_DARKNESS)
    patches = np.cumsum(np.diff(lines, prepend=lines[:1]) > 2)
    totals = np.bincount(patches, darkness[lines], 1)
    return lines[totals[patches] >= LEAST_PART * totals.max()]
