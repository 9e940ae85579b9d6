"""What the formats share: an array in a file, and choosing one among several."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from echosight_runtime.arrays import Array
from echosight_runtime.errors import InputError
from echosight_runtime.sonar.pings import Sonar

MAX_SCENE_PIXELS = 2**32
MAX_DECODED_BYTES = 2**31
"""For formats that cannot be read a part at a time."""
_MAPPED_BYTES = 2**25
_PAIR_FIELDS = (("r", "i"), ("real", "imag"), ("re", "im"), ("i", "q"))
_PAIR_WORDS = {"i": "q", "I": "Q", "re": "im", "Re": "Im", "real": "imag", "Real": "Imag"}
_SAMPLED_STRIPES = 8
_STRIPE_PIXELS = 2**13

Index = tuple[int | slice, ...]
Pairs = Literal["iq", "polar"]
Echoes = Literal["bright", "dark"]


@dataclass(frozen=True)
class Choice:
    """The answers to what a file can leave open."""

    array: str | None = None
    """The name of the array to read, or the end of its path."""
    pairs: Pairs | None = None
    """What pairs of values are: I and Q, or magnitude and phase."""
    band: int | None = None
    """Which band of a raster, or which image of a stack, from 1."""
    window: tuple[int, int, int, int] | None = None
    """The part of each image to read: top, left, rows and columns."""
    echoes: Echoes | None = None
    """What strong echoes look like in a picture."""
    sonar: Sonar = field(default_factory=Sonar)
    """What a side-scan recording does not say about itself."""

    def __post_init__(self) -> None:
        for name, words in (("pairs", get_args(Pairs)), ("echoes", get_args(Echoes))):
            if (value := getattr(self, name)) not in (None, *words):
                raise InputError(f"{name} is {value!r}; expected {' or '.join(words)}")
        if self.band is not None:
            if not isinstance(self.band, int | np.integer) or self.band < 1:
                raise InputError(f"band is {self.band!r}; expected a whole number from 1")
            object.__setattr__(self, "band", int(self.band))
        if self.window is not None:
            given = np.asarray(self.window)
            whole = given.shape == (4,) and given.dtype.kind in "iu"
            if not whole or given.min() < 0 or not given[2:].all():
                raise InputError(
                    f"window is {self.window!r}; expected top and left from 0, "
                    "then rows and columns from 1"
                )
            object.__setattr__(self, "window", tuple(given.tolist()))


@dataclass(frozen=True)
class Stored:
    """An array in a file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], Array]
    """Takes one index for every axis."""
    parts: tuple[str, ...] = ()
    """The names of the I and Q arrays, if it is made of two."""
    axes: tuple[int, ...] | None = None
    """The file's axis behind each of its own, if they differ."""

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
            result = np.empty(np.broadcast_to(False, shape)[index].shape, dtype)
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

        shape = tuple(self.shape[axis] for axis in order)
        axes = tuple(self.axes[axis] for axis in order) if self.axes else order
        return replace(self, shape=shape, read=read, axes=axes)

    def in_memory(self) -> "Stored":
        whole = self.read(tuple(slice(0, side) for side in self.shape))
        return replace(self, read=whole.__getitem__)

    def sample(self, head: tuple[int, ...] = ()) -> Array:
        """Stripes of pixels from all over one image, as (pixels, *the axes after its columns)."""
        rows, columns, *rest = self.shape[len(head) :]
        refuse_oversized((rows, columns))
        tall = max(1, _STRIPE_PIXELS // columns)
        tops = range(0, rows, max(tall, rows // _SAMPLED_STRIPES))
        across = (slice(0, columns), *(slice(0, side) for side in rest))
        stripes = [self.read((*head, slice(top, min(top + tall, rows)), *across)) for top in tops]
        return np.concatenate(stripes).reshape(-1, *rest)

    @property
    def is_complex(self) -> bool:
        paired = len(self.shape) > 2 and self.shape[-1] == 2
        return self.dtype.kind == "c" or pair_fields(self.dtype) is not None or paired


def refuse_oversized(shape: tuple[int, int]) -> None:
    if shape[0] * shape[1] > MAX_SCENE_PIXELS:
        raise InputError(f"shape {shape} is past the limit of {MAX_SCENE_PIXELS:,} pixels")


def choose(arrays: Mapping[str, Stored], wanted: str | None) -> str:
    """The one array that holds imagery. Complex ones outrank the masks and grids beside them."""
    candidates = [name for name, stored in arrays.items() if _could_be_imagery(stored)]
    if wanted is not None and (len(arrays) > 1 or not candidates):
        chosen = [name for name in arrays if name == wanted.strip("/")]
        chosen = chosen or [
            name
            for name, stored in arrays.items()
            if any(f"/{each}".endswith("/" + wanted.strip("/")) for each in (name, *stored.parts))
        ]
    else:
        chosen = [name for name in candidates if arrays[name].is_complex] or candidates
    if len(chosen) == 1:
        return chosen[0]
    listed = ", ".join(f"{name} {arrays[name].shape}" for name in chosen or candidates)
    if not listed:
        raise InputError(f"holds no 2-D array of numbers among: {', '.join(list(arrays)[:20])}")
    problem = "holds several arrays" if chosen else f"holds no array named {wanted!r}"
    raise InputError(f"{problem}; pick one with --array: {listed}")


def with_pairs_joined(arrays: Mapping[str, Stored]) -> dict[str, Stored]:
    """Arrays named as I and Q, such as `s_i` and `s_q`, become one complex array under I's name."""
    joined = dict(arrays)
    for name, real in arrays.items():
        other = next((each for each in quadrature_names(name) if each in arrays), "")
        imaginary = arrays.get(other)
        if imaginary and imaginary.shape == real.shape and real.dtype.kind in "if":
            joined[name] = replace(complex_from(real, imaginary), parts=(name, other))
            joined.pop(other, None)
    return joined


def quadrature_names(name: str) -> list[str]:
    """What Q might be called, if this is the name of I."""
    return [
        name[: word.start()] + _PAIR_WORDS[word[0]] + name[word.end() :]
        for word in re.finditer("[A-Za-z]+", name)
        if word[0] in _PAIR_WORDS
    ]


def complex_from(real: Stored, imaginary: Stored) -> Stored:
    def read(index: Index) -> Array:
        return from_parts(real.read(index), imaginary.read(index))

    return replace(real, dtype=complex_type(real.dtype), read=read)


def complex_type(part: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(part.newbyteorder("="), np.complex64)


def from_parts(real: Array, imaginary: Array) -> Array:
    image = np.empty(real.shape, complex_type(real.dtype))
    image.real, image.imag = real, imaginary
    return image


def band_index(names: Sequence[str | None], band: int | None, doubt: str = "") -> int:
    """Which of several bands is meant, from 0. `doubt` adds to the question, if one is asked."""
    if band is None and len(names) == 1:
        return 0
    if band is not None and band <= len(names):
        return band - 1
    listed = ", ".join(f"{n} ({name})" if name else str(n) for n, name in enumerate(names[:24], 1))
    listed += ", ..." * (len(names) > 24)
    if band is not None:
        raise InputError(f"has no band {band}; --band may be {listed}")
    raise InputError(f"holds {len(names)} bands; pick one with --band: {listed}{doubt}")


def _could_be_imagery(stored: Stored) -> bool:
    numeric = stored.dtype.kind in "iufc" or pair_fields(stored.dtype) is not None
    return numeric and sum(side > 4 for side in stored.shape) >= 2


def pair_fields(dtype: np.dtype[Any]) -> tuple[str, ...] | None:
    names = {name.lower(): name for name in dtype.names or ()}
    return next(
        (tuple(map(names.__getitem__, f)) for f in _PAIR_FIELDS if set(f) == set(names)), None
    )
