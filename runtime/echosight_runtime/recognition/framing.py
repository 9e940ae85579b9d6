"""Choosing, from a gallery's examples, how all its chips will be cut and toned."""

from collections.abc import Sequence

import msgspec
import numpy as np

from echosight_runtime.arrays import FloatArray
from echosight_runtime.recognition.clutter import clutter_level, for_kernels
from echosight_runtime.recognition.examples import Example
from echosight_runtime.recognition.locating import ANYWHERE, place_field
from echosight_runtime.recognition.regions import centre_of
from echosight_runtime.recognition.window import CEILING_TONE, OBJECT_ROW, Framing, tone

FIELD_SHAPE = (1.25, 1.0)  # longer in range, for the shadow
FIELD_PER_OBJECT = 1.9
SMALLEST_FIELD_PX = 45
LARGEST_BOX_IN_FIELD_PX = 72
BRIGHT_SHARE = 0.8  # of the length of a box, which also holds what is faint
TIGHT_SHARE = 0.4  # an object longer than this share of its chip's side fills that chip
ALIKE_SHARE = 0.8  # of the examples; the rest may be of any size
ALIKE_CHIPS, ALIKE_BOXES = 1.15, 1.6  # from the median
MAX_STUDIED = 60


def choose_framing(amplitudes: Sequence[FloatArray]) -> Framing:
    """For chips without boxes."""
    return framing_for([Example("", "", amplitude) for amplitude in amplitudes])


def framing_for(examples: Sequence[Example], earlier: Framing | None = None) -> Framing:
    """Boxes if the examples differ in size and their objects fill them; else one field of view.

    A fixed field keeps the objects' sizes as evidence and the chips' sizes out of it. A gallery's
    `earlier` field stays while any example needs it, however many tight crops are added.
    """
    studied = _studied(examples)
    boxes = Framing(None, _ceiling(studied, Framing(None, 1.0)))
    extents = [_extent_px(each, boxes.ceiling) for each in studied]
    sides = [np.sqrt(np.prod(each.object_shape)) for each in studied]
    if np.median(np.divide(extents, sides)) > TIGHT_SHARE:
        if earlier and any(_needs_field(each, earlier) for each in examples):
            return earlier
        if not _are_of_one_size(examples):
            return _with_object_row(boxes, studied)
    # Coarse steps, so that adding an example or trimming the chips seldom changes the field.
    wanted = max(FIELD_PER_OBJECT * float(np.median(extents)), SMALLEST_FIELD_PX)
    width = 64 * 2 ** (round(2 * np.log2(wanted / 64)) / 2)
    usual = np.median([each.amplitude.shape for each in examples], axis=0)
    rows, columns = np.minimum(np.multiply(FIELD_SHAPE, width).round(), usual).tolist()
    field = Framing((rows, columns), _ceiling(studied, boxes.with_field((rows, columns))))
    return _with_object_row(field, studied)


def fills_its_chip(amplitude: FloatArray, ceiling: float) -> bool:
    return bool(_bright_extent_px(amplitude, ceiling) > TIGHT_SHARE * np.sqrt(amplitude.size))


def _studied(examples: Sequence[Example]) -> list[Example]:
    return [
        examples[i] for i in np.unique(np.linspace(0, len(examples) - 1, MAX_STUDIED, dtype=int))
    ]


def _needs_field(example: Example, framing: Framing) -> bool:
    if framing.field_px is None or example.box:
        return False
    is_larger = example.amplitude.size > 1.5 * np.prod(framing.field_px)
    return is_larger and not fills_its_chip(example.amplitude, framing.ceiling)


def _are_of_one_size(examples: Sequence[Example]) -> bool:
    """A box's shape changes with its object's heading, so only its length counts."""
    if boxes := [max(each.object_shape) for each in examples if each.box]:
        if np.median(boxes) > LARGEST_BOX_IN_FIELD_PX:
            return False
        sizes, alike = np.log(boxes)[:, None], ALIKE_BOXES
    else:
        sizes, alike = np.log([each.object_shape for each in examples]), ALIKE_CHIPS
    near = np.abs(sizes - np.median(sizes, axis=0)).max(axis=1) <= np.log(alike)
    return len(sizes) > 1 and bool(near.mean() >= ALIKE_SHARE)


def _ceiling(examples: Sequence[Example], framing: Framing) -> float:
    """The usual peak, in clutter medians."""
    fields = [each.field(framing) for each in examples]
    peaks = [float(each.max()) / (clutter_level(each) or 1.0) for each in fields]
    return float(np.clip(np.percentile(peaks, 60), 1.3, 1e3))


def _with_object_row(framing: Framing, examples: Sequence[Example]) -> Framing:
    """A tight crop fixes where its object sits, and a larger chip must be cut to match."""
    shares = []
    for each in examples:
        amplitude = for_kernels(each.amplitude if framing.field_px else each.field(framing))
        start = centre_of(each.box) if each.box and framing.field_px else ANYWHERE
        (top, _, rows, _), (row, _) = place_field(amplitude, framing.field_for(amplitude), start)
        shares.append((row + 0.5 - top) / rows)
    usual = round(float(np.median(shares)), 2)
    if abs(usual - OBJECT_ROW) < 0.03:
        return framing
    return msgspec.structs.replace(framing, object_row=usual)


def _extent_px(example: Example, ceiling: float) -> float:
    if example.box:
        return BRIGHT_SHARE * max(example.object_shape)
    return _bright_extent_px(example.amplitude, ceiling)


def _bright_extent_px(amplitude: FloatArray, ceiling: float) -> float:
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
