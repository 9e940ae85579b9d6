"""Choosing, from a gallery's examples, how all its chips will be cut and toned."""

from collections.abc import Sequence

import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.recognition.clutter import clutter_level
from echosight_runtime.recognition.window import CEILING_TONE, Framing, field_of_view, tone

FIELD_SHAPE = (1.25, 1.0)  # longer in range, for the shadow
FIELD_PER_OBJECT = 1.9
SMALLEST_FIELD_PX = 45
TIGHT_SHARE = 0.4
MAX_STUDIED = 60


def choose_framing(amplitudes: Sequence[FloatArray]) -> Framing:
    """Boxes if the chips differ in size and their objects fill them; else one field of view.

    A fixed field keeps the objects' sizes as evidence and the chips' sizes out of it.
    """
    shapes = np.array([amplitude.shape for amplitude in amplitudes])
    studied = [
        amplitudes[i] for i in np.unique(np.linspace(0, len(shapes) - 1, MAX_STUDIED, dtype=int))
    ]
    ceiling = _ceiling(studied)
    extents = np.array([_object_extent_px(amplitude, ceiling) for amplitude in studied])
    filled = np.median(extents / [np.sqrt(amplitude.size) for amplitude in studied])
    one_size = len(shapes) > 1 and np.all(np.ptp(shapes, axis=0) <= 0.05 * shapes.max(axis=0))
    if not one_size and filled > TIGHT_SHARE:
        return Framing(None, ceiling)
    # Coarse steps, so that adding an example or trimming the chips seldom changes the field.
    wanted = max(FIELD_PER_OBJECT * float(np.median(extents)), SMALLEST_FIELD_PX)
    width = 64 * 2 ** (round(2 * np.log2(wanted / 64)) / 2)
    rows, columns = np.minimum(np.multiply(FIELD_SHAPE, width).round(), np.median(shapes, axis=0))
    rough = Framing((float(rows), float(columns)), ceiling)
    return Framing(rough.field_px, _ceiling([field_of_view(each, rough) for each in studied]))


def _ceiling(amplitudes: Sequence[FloatArray]) -> float:
    peaks = [float(each.max()) / (clutter_level(each) or 1.0) for each in amplitudes]
    return float(np.clip(np.percentile(peaks, 60), 1.3, 1e3))


def _object_extent_px(amplitude: FloatArray, ceiling: float) -> float:
    """The length of whatever is bright, or the chip's width if nothing stands out."""
    from scipy import ndimage

    tones = ndimage.gaussian_filter(tone(amplitude, ceiling), 1.5)
    bright = tones > max(0.2 * CEILING_TONE, 0.33 * tones.max())
    joined, count = ndimage.label(ndimage.maximum_filter(bright, 7))
    if not count:
        return float(min(amplitude.shape))
    masses = np.bincount(joined[bright], tones[bright])
    # Lesser blobs count too when they rival the main one, as in a street or a net.
    points = np.argwhere(bright & np.isin(joined, np.flatnonzero(masses > 0.3 * masses.max())))
    variance = np.linalg.eigvalsh(np.cov(points.T, bias=True))[-1]
    return float(np.sqrt(12 * max(variance, 0)))
