"""What the formats share: choosing an array, and making images of its axes and fields."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.data.lazy_image import LazyImage
from echosight_runtime.errors import InputError

MAX_DECODED_BYTES = 2**31
"""For formats that cannot be read a part at a time."""
MAX_STACKED = 1_000_000
_MAPPED_BYTES = 2**25
_PAIR_FIELDS = (("r", "i"), ("real", "imag"), ("re", "im"), ("i", "q"))

Index = tuple[int | slice, ...]
Pairs = Literal["iq", "polar"]


@dataclass(frozen=True)
class Choice:
    """The answers to what a file can leave open."""

    array: str | None = None
    """The name of the array to read, or the end of its path."""
    pairs: Pairs | None = None
    """What pairs of values are: I and Q, or magnitude and phase."""
    band: int | None = None
    """Which band of a raster, from 1."""
    window: tuple[int, int, int, int] | None = None
    """The part of each image to read: top, left, rows and columns."""


@dataclass(frozen=True)
class Stored:
    """An array in a file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], Array]
    """Takes one index for every axis."""

    @classmethod
    def decoded_whole(
        cls, shape: tuple[int, ...], dtype: Any, load: Callable[[], Array]
    ) -> "Stored":
        @cache
        def whole() -> Array:
            if math.prod(shape) * np.dtype(dtype).itemsize > MAX_DECODED_BYTES:
                raise InputError(
                    f"shape {shape} is past the limit of {MAX_DECODED_BYTES >> 30} GiB for this "
                    "format, which must be decoded whole; save it as TIFF, HDF5 or .npy"
                )
            return load()

        return cls(shape, np.dtype(dtype), lambda index: whole()[index])

    @classmethod
    def mapped(cls, path: Path, offset: int, shape: tuple[int, ...], dtype: Any) -> "Stored":
        """Uncompressed, in C order. Mapped a piece at a time, so that memory stays small."""
        row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
        if (lacking := offset + shape[0] * row_bytes - path.stat().st_size) > 0:
            raise InputError(f"truncated: {lacking:,} bytes of its {shape} pixels are missing")
        view = partial(np.memmap, path, dtype, "r", offset, shape)

        def read(index: Index) -> Array:
            first, step = index[0], max(1, _MAPPED_BYTES // row_bytes)
            if isinstance(first, int):
                return np.array(view()[index])
            start, stop, _ = first.indices(shape[0])
            result = np.empty(view()[index].shape, dtype)
            for top in range(start, stop, step):
                piece = view()[(slice(top, min(top + step, stop)), *index[1:])]
                result[top - start : top - start + step] = piece
            return result

        return cls(shape, np.dtype(dtype), read)

    def transposed(self, *order: int) -> "Stored":
        def read(index: Index) -> Array:
            piece = self.read(tuple(index[order.index(axis)] for axis in range(len(order))))
            kept = [
                axis for axis, part in zip(order, index, strict=True) if isinstance(part, slice)
            ]
            return piece.transpose([sorted(kept).index(axis) for axis in kept])

        return Stored(tuple(self.shape[axis] for axis in order), self.dtype, read)

    @property
    def is_complex(self) -> bool:
        paired = len(self.shape) > 2 and self.shape[-1] == 2
        return self.dtype.kind == "c" or _pair_fields(self.dtype) is not None or paired


def choose(arrays: Mapping[str, Stored], wanted: str | None) -> str:
    """The one array that holds imagery. Complex ones outrank the masks and grids beside them."""
    candidates = [name for name, stored in arrays.items() if _could_be_imagery(stored)]
    if wanted is not None and (len(arrays) > 1 or not candidates):
        chosen = [name for name in arrays if name == wanted.strip("/")]
        chosen = chosen or [name for name in arrays if name.endswith("/" + wanted.strip("/"))]
    else:
        chosen = [name for name in candidates if arrays[name].is_complex] or candidates
    if len(chosen) == 1:
        return chosen[0]
    listed = ", ".join(f"{name} {arrays[name].shape}" for name in chosen or candidates)
    if not listed:
        raise InputError(f"holds no 2-D array of numbers among: {', '.join(list(arrays)[:20])}")
    problem = "holds several arrays" if chosen else f"holds no array named {wanted!r}"
    raise InputError(f"{problem}; pick one with --array: {listed}")


def images(stored: Stored, pairs: Pairs | None) -> list[Array]:
    """One lazy image, or each image of a stack along the first axis."""
    shape, dtype, tail = stored.shape, stored.dtype, ()
    convert: Callable[[Array], Array] = np.asarray
    if fields := _pair_fields(dtype):
        convert, dtype = partial(_from_fields, fields), np.result_type(dtype[0], np.complex64)
    elif len(shape) > 2 and shape[-1] <= 4:
        convert, dtype = _last_axis(stored, pairs)
        shape, tail = shape[:-1], (slice(None),)  # type: ignore[assignment]
    if len(shape) < 2 or sum(side > 1 for side in shape[:-2]) > 1:
        raise InputError(
            f"shape {stored.shape} is not a chip; expected 2-D, a stack along the first axis, "
            "or I/Q pairs on the last"
        )
    if not 0 < math.prod(shape[:-2]) <= MAX_STACKED:
        raise InputError(f"shape {stored.shape}: a stack must hold from 1 to {MAX_STACKED:,} chips")

    def fetch(head: tuple[int, ...], rows: slice, columns: slice) -> Array:
        piece = convert(stored.read((*head, rows, columns, *tail)))
        return piece.astype(piece.dtype.newbyteorder("="), copy=False)

    dtype = np.dtype(dtype).newbyteorder("=")
    return [
        LazyImage(shape[-2:], dtype, partial(fetch, head)).as_array()
        for head in np.ndindex(shape[:-2])
    ]


def _could_be_imagery(stored: Stored) -> bool:
    numeric = stored.dtype.kind in "iufc" or _pair_fields(stored.dtype) is not None
    return numeric and sum(side > 4 for side in stored.shape) >= 2


def _pair_fields(dtype: np.dtype[Any]) -> tuple[str, ...] | None:
    names = {name.lower(): name for name in dtype.names or ()}
    return next(
        (tuple(map(names.__getitem__, f)) for f in _PAIR_FIELDS if set(f) == set(names)), None
    )


def _from_fields(fields: tuple[str, ...], piece: Array) -> Array:
    return _from_parts(piece[fields[0]], piece[fields[1]])


def _from_parts(real: Array, imaginary: Array) -> Array:
    image = np.empty(real.shape, np.result_type(real.dtype.newbyteorder("="), np.complex64))
    image.real, image.imag = real, imaginary
    return image


def _last_axis(stored: Stored, pairs: Pairs | None) -> tuple[Callable[[Array], Array], Any]:
    count, dtype = stored.shape[-1], stored.dtype
    if count == 1:
        return lambda piece: piece[..., 0], dtype
    if count > 2 or dtype.kind == "c":
        return _grey, dtype
    if dtype.kind == "u" and pairs is None:
        raise InputError(
            f"shape {stored.shape} of {dtype} could be I/Q or magnitude and phase; "
            "say which with --pairs iq or --pairs polar"
        )
    steps = 2.0 ** (8 * dtype.itemsize)

    def convert(piece: Array) -> Array:
        values = piece.astype(np.result_type(dtype.newbyteorder("="), np.float32), copy=False)
        if pairs == "polar":
            angle = values[..., 1] * (1 if dtype.kind == "f" else 2 * np.pi / steps)
            return _from_parts(values[..., 0] * np.cos(angle), values[..., 0] * np.sin(angle))
        if dtype.kind == "u":
            values -= steps / 2
        elif (
            pairs is None and values[..., 0].min() >= 0 > values[..., 1].min() and piece.size > 400
        ):
            raise InputError(
                "the first of each pair is never negative, as in magnitude and phase; "
                "say which with --pairs iq or --pairs polar"
            )
        return _from_parts(values[..., 0], values[..., 1])

    return convert, np.result_type(dtype.newbyteorder("="), np.complex64)


def _grey(piece: Array) -> Array:
    if piece.shape[-1] < 3 or not (piece[..., :3] == piece[..., :1]).all():
        raise InputError(
            f"its last axis holds {piece.shape[-1]} different channels; save one, "
            "or a stack along the first axis"
        )
    return piece[..., 0]
