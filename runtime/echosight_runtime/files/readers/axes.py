"""Making images of an array's axes: stacks along the first, and bands along the last."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError
from echosight_runtime.files.readers.stored import (
    Choice,
    Stored,
    band_index,
    complex_type,
    from_parts,
    pair_fields,
    quadrature_names,
)

MAX_STACKED = 1_000_000
_MAX_ARRAY_BANDS = 4  # a longer last axis of a bare array is a side of its images
_ENOUGH_VALUES = 200
_OR_PAIRS = "; or, if they are I/Q or magnitude and phase, say --pairs iq or --pairs polar"

Conversion = tuple[Callable[[Array], Array], np.dtype[Any]]
"""From (rows, columns, bands) to an image, and that image's type."""


def images(stored: Stored, choice: Choice, bands: Sequence[str | None] = ()) -> list[Array]:
    """One lazy image, or each image of a stack along the first axis.

    `bands` names each band of a raster, which has them on its last axis.
    """
    fields = pair_fields(stored.dtype)
    banded = bool(bands) or (
        not fields and len(stored.shape) > 2 and stored.shape[-1] <= _MAX_ARRAY_BANDS
    )
    shape, tail = (stored.shape[:-1], (slice(None),)) if banded else (stored.shape, ())
    if len(shape) < 2 or 0 in stored.shape[-2:] or sum(side > 1 for side in shape[:-2]) > 1:
        raise InputError(
            f"shape {stored.shape} is not a chip; expected 2-D, a stack along the first axis, "
            "or I/Q pairs on the last"
        )
    if not 0 < math.prod(shape[:-2]) <= MAX_STACKED:
        raise InputError(f"shape {stored.shape}: a stack must hold from 1 to {MAX_STACKED:,} chips")
    heads = list(np.ndindex(shape[:-2]))
    convert: Callable[[Array], Array] = np.asarray
    dtype = stored.dtype
    if banded:
        convert, dtype = _from_bands(stored, heads[0], choice, bands)
    elif fields:
        convert, dtype = partial(_from_fields, fields), complex_type(dtype[0])
    if choice.band and not (banded and stored.shape[-1] > 1):
        heads = [heads[band_index([None] * len(heads), choice.band)]]

    def fetch(head: tuple[int, ...], rows: slice, columns: slice) -> Array:
        piece = convert(stored.read((*head, rows, columns, *tail)))
        return piece.astype(piece.dtype.newbyteorder("="), copy=False)

    dtype = dtype.newbyteorder("=")
    return [LazyImage(shape[-2:], dtype, partial(fetch, head)).as_array() for head in heads]


def _from_fields(fields: tuple[str, ...], piece: Array) -> Array:
    return from_parts(piece[fields[0]], piece[fields[1]])


def _from_bands(
    stored: Stored, head: tuple[int, ...], choice: Choice, bands: Sequence[str | None]
) -> Conversion:
    count, dtype = stored.shape[-1], stored.dtype
    names = bands or [None] * count
    if count == 1:
        return partial(_one_band, 0), dtype
    can_pair = dtype.kind != "c" and (count == 2 or (choice.band or count) < count)
    if can_pair and choice.pairs:
        first = choice.band - 1 if choice.band and count > 2 else 0
        if choice.pairs == "iq":
            return partial(_from_iq, first), complex_type(dtype)
        unit = _radians_a_unit(stored, head, first + 1)
        return partial(_from_polar, first, unit), complex_type(dtype)
    if choice.band is None:
        if can_pair and dtype.kind != "u" and _are_iq(stored, head, bands):
            return partial(_from_iq, 0), complex_type(dtype)
        if count in (3, 4) and not any(names) and _is_grey(stored.sample(head)):
            return _grey, dtype
    return partial(_one_band, band_index(names, choice.band, _OR_PAIRS * can_pair)), dtype


def _one_band(index: int, piece: Array) -> Array:
    return np.ascontiguousarray(piece[..., index])


def _is_grey(piece: Array) -> bool:
    """Three colours alike, and perhaps an opacity."""
    first = piece[..., :1]
    return bool(((piece[..., :3] == first) | np.isnan(first)).all())


def _grey(piece: Array) -> Array:
    if not _is_grey(piece):  # the sample missed where they differ
        raise InputError(f"holds {piece.shape[-1]} different bands; pick one with --band")
    return _one_band(0, piece)


def _are_iq(stored: Stored, head: tuple[int, ...], bands: Sequence[str | None]) -> bool:
    """I and Q each lie about zero. Two polarisations, or magnitude and phase, do not."""
    first, second = bands or (None, None)
    if first and second and second in quadrature_names(first):
        return True
    pairs = stored.sample(head).astype(float)
    pairs = pairs[np.isfinite(pairs).all(axis=1) & pairs.any(axis=1)]
    if pairs.size < 2 * _ENOUGH_VALUES:
        return not bands or not (first or second)
    above, below = (pairs > 0).mean(axis=0), (pairs < 0).mean(axis=0)
    if not bands:  # a bare array's pairs are I/Q by convention, even if it simulates no noise
        return bool((np.minimum(above, below) >= 0.05 * np.maximum(above, below)).all())
    about_zero = np.minimum(above, below) > 0.35 * np.maximum(above, below)
    spreads = np.percentile(np.abs(pairs), 60, axis=0)
    # Denoised powers lie about zero too, but have a floor below, and a long tail above.
    least, low, high = np.percentile(pairs, [0, 2, 98], axis=0)
    floored = (least > 1.5 * low) & (high > -1.5 * low)
    return bool(about_zero.all() and spreads.min() > 0.5 * spreads.max() and not floored.all())


def _as_floats(piece: Array) -> Array:
    return piece.astype(np.result_type(piece.dtype.newbyteorder("="), np.float32), copy=False)


def _from_iq(first: int, piece: Array) -> Array:
    values = _as_floats(piece[..., first : first + 2])
    if piece.dtype.kind == "u":
        values -= 2.0 ** (8 * piece.dtype.itemsize - 1)
    return from_parts(values[..., 0], values[..., 1])


def _radians_a_unit(stored: Stored, head: tuple[int, ...], band: int) -> float:
    """A whole-numbered phase spans its type's range. Any other is in radians, or in degrees."""
    if stored.dtype.kind != "f":
        return 2 * math.pi / 2.0 ** (8 * stored.dtype.itemsize)
    phases = stored.sample(head)[:, band]
    span = np.ptp(phases[np.isfinite(phases)]) if np.isfinite(phases).any() else 0
    return math.pi / 180 if 340 < span <= 360 else 1.0


def _from_polar(first: int, radians_a_unit: float, piece: Array) -> Array:
    values = _as_floats(piece)
    magnitude, angle = values[..., first], values[..., first + 1] * radians_a_unit
    return from_parts(magnitude * np.cos(angle), magnitude * np.sin(angle))
