"""Telling what swims under a side-scan sonar from what lies on the seabed."""

import numpy as np
from scipy import ndimage

from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.detection.contrast import Radiometry, unmasked
from echosight_runtime.detection.cutting import own_side
from echosight_runtime.measuring.ground import Ground

BOTTOM_PX = 12
"""The seabed begins where so many pixels in a row are lit."""
NEARBY_PINGS = 16


def is_in_water(box: Box, scene: Chip, ground: Ground) -> bool:
    """Whether a box in a two-sided strip, in slant range, ends before the first bottom return."""
    corners = np.reshape(box, (2, 2))[:, ::-1]
    if not (outward := ground.outward(corners.mean(axis=0) - 0.5)):
        return False
    across = int(outward in ("left", "right"))
    side, (first, last) = own_side(scene, ground, outward)[across], corners[:, 1 - across]
    # Most of these pings miss the thing itself, so their median shows the bare seabed.
    margin = max(last - first, NEARBY_PINGS)
    pings = slice(int(max(first - margin, 0)), int(last + margin))
    ranges = slice(side.start, side.stop)
    lines = unmasked(scene.image[pings, ranges] if across else scene.image[ranges, pings].T)
    profile = np.median(Radiometry.of(lines, scene.scale).roots(lines).clip(0), axis=0) ** 2
    if outward in ("down", "right"):
        reach = corners[1, across] - side.start
    else:
        profile, reach = profile[::-1], side.stop - corners[0, across]
    lit = ndimage.minimum_filter1d(profile, BOTTOM_PX) > np.quantile(profile, 2 / 3) / 2
    return bool(reach < lit.argmax() - BOTTOM_PX / 4)
