"""The length and width of what was detected."""

import msgspec
import numpy as np
from scipy import ndimage

from echosight_runtime.arrays import FloatArray, IntArray
from echosight_runtime.data.chip import Chip, Detection
from echosight_runtime.data.pixels import Pixels
from echosight_runtime.recognition.clutter import clutter_level


def measured(detection: Detection, chip: Chip, pixels: Pixels) -> Detection:
    """The detection with the extent of its bright part. A shadow is not counted."""
    amplitude = pixels.amplitude_as_given
    smooth = ndimage.uniform_filter(amplitude, 3)
    centre = np.array([detection.row - detection.top, detection.column - detection.left])
    rows, columns = np.ogrid[: len(smooth), : smooth.shape[1]]
    near = np.hypot(rows - centre[0], columns - centre[1]) <= max(detection.length_px / 2, 4)
    level, peak = clutter_level(smooth), float(smooth[near].max())
    bright = smooth >= min(max(2.2 * level, level**0.6 * peak**0.4), 0.5 * (level + peak))
    parts = ndimage.label(ndimage.maximum_filter(bright, 4))[0]
    strong = near & (smooth >= 0.4 * (level + peak)) & bright
    points = np.argwhere(bright & np.isin(parts, parts[strong]))
    if not len(points):
        return detection
    length_px, width_px = _extents(points, np.ones(2))
    length_m = width_m = None
    if spacing := chip.spacing_m:
        by_axis = spacing[::-1] if pixels.direction in ("left", "right") else spacing
        length_m, width_m = _extents(points, np.array(by_axis))
    return msgspec.structs.replace(
        detection, length_px=length_px, width_px=width_px, length_m=length_m, width_m=width_m
    )


def _extents(points: IntArray, spacing: FloatArray) -> tuple[float, float]:
    """The sides of the smallest rectangle round the points."""
    angles = np.radians(np.arange(0, 180, 3))
    spans = np.ptp((points * spacing) @ np.array([np.cos(angles), np.sin(angles)]), axis=0)
    spans = np.maximum(spans, spacing.min()).reshape(2, -1)
    width, length = np.sort(spans[:, spans.prod(axis=0).argmin()])
    return round(float(length), 3), round(float(width), 3)
