"""Telling what swims under a side-scan sonar from what lies on the seabed."""

import numpy as np
from scipy import ndimage

from echosight_runtime.data.chip import Box, Chip
from echosight_runtime.detection.search import radiometry

BOTTOM_PX = 12
"""The seabed begins where so many pixels in a row are lit."""
NEARBY_PINGS = 16


def is_in_water(box: Box, scene: Chip) -> bool:
    """Whether a box in a two-sided strip, in slant range, ends before the first bottom return."""
    left, top, right, bottom = map(round, box)
    sideways = scene.range_direction in ("left", "right")
    (first, last), edges = (
        ((top, bottom), (left, right)) if sideways else ((left, right), (top, bottom))
    )
    # Most of these pings miss the thing itself, so their median shows the bare seabed.
    margin = max(last - first, NEARBY_PINGS)
    pings = slice(max(first - margin, 0), last + margin)
    lines = scene.image[pings, :] if sideways else scene.image[:, pings].T
    profile = np.median(radiometry(scene).roots(lines), axis=0) ** 2
    middle = len(profile) // 2
    if sum(edges) >= 2 * middle:
        outward, reach = profile[middle:], edges[1] - middle
    else:
        outward, reach = profile[:middle][::-1], middle - edges[0]
    lit = ndimage.minimum_filter1d(outward, BOTTOM_PX) > np.quantile(outward, 2 / 3) / 2
    return bool(reach < lit.argmax() - BOTTOM_PX // 2 + 3)
