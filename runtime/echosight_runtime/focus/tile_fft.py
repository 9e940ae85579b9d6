"""Fourier transforms along the azimuth of a tile: sixteen range lines side by side.

A search transforms the same few tiles hundreds of times, and a library call would cost more
than the transform. A `Tile` is float32, (azimuth, 2, 16): real parts, and then imaginary ones.
"""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from echosight_runtime.arrays import ComplexArray, FloatArray
from echosight_runtime.compiled import inner
from echosight_runtime.focus.vector import LANES, load, store

Tile: TypeAlias = FloatArray
ROW = 2 * LANES
LENGTHS = (16, 20, 24, 32, 40, 48, 64, 80, 96)


@lru_cache
def roots(length: int) -> ComplexArray:
    return np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)


@inner
def read(tile: Tile, row: int) -> tuple[Any, Any]:
    return load(tile, row * ROW), load(tile, row * ROW + LANES)


@inner
def _put(tile: Tile, row: int, re: Any, im: Any) -> None:
    store(tile, row * ROW, re)
    store(tile, row * ROW + LANES, im)


@inner
def write(tile: Tile, row: int, re: Any, im: Any, turn: Any) -> None:
    """Store (re + i im) * turn."""
    _put(tile, row, re * turn.real - im * turn.imag, re * turn.imag + im * turn.real)


@inner
def transform(tile: Tile, spare: Tile, twiddles: ComplexArray, sign: float) -> tuple[Tile, Tile]:
    """An unscaled Stockham DFT: forward if `sign` is 1, inverse if -1.

    Both buffers are overwritten. They come back with the one that holds the result first.
    """
    groups, stride = len(tile), 1
    while groups > 1:
        radix = 4 if groups % 4 == 0 else 2 if groups % 2 == 0 else groups
        groups //= radix
        if radix == 4:
            _radix_four(tile, spare, twiddles, groups, stride, sign)
        elif radix == 2:
            _radix_two(tile, spare, twiddles, groups, stride, sign)
        elif radix == 3:
            _last_three(tile, spare, stride, sign)
        else:
            _last_odd(tile, spare, twiddles, stride, sign, radix)
        tile, spare, stride = spare, tile, stride * radix
    return tile, spare


@inner
def _root(twiddles: ComplexArray, index: int, sign: float) -> Any:
    return twiddles[np.uint64(index)] if sign > 0 else np.conj(twiddles[np.uint64(index)])


@inner
def _radix_four(
    source: Tile, target: Tile, twiddles: ComplexArray, groups: int, stride: int, sign: float
) -> None:
    leap = groups * stride
    second, fourth = (leap, 3 * leap) if sign > 0 else (3 * leap, leap)
    for group in range(groups):
        once = _root(twiddles, group * stride, sign)
        twice = _root(twiddles, 2 * group * stride, sign)
        thrice = _root(twiddles, 3 * group * stride, sign)
        for offset in range(stride):
            row, out = group * stride + offset, 4 * group * stride + offset
            (ar, ai), (br, bi) = read(source, row), read(source, row + second)
            (cr, ci), (dr, di) = read(source, row + 2 * leap), read(source, row + fourth)
            _put(target, out, (ar + cr) + (br + dr), (ai + ci) + (bi + di))
            write(target, out + stride, (ar - cr) + (bi - di), (ai - ci) - (br - dr), once)
            write(target, out + 2 * stride, (ar + cr) - (br + dr), (ai + ci) - (bi + di), twice)
            write(target, out + 3 * stride, (ar - cr) - (bi - di), (ai - ci) + (br - dr), thrice)


@inner
def _radix_two(
    source: Tile, target: Tile, twiddles: ComplexArray, groups: int, stride: int, sign: float
) -> None:
    for group in range(groups):
        turn = _root(twiddles, group * stride, sign)
        for row in range(group * stride, (group + 1) * stride):
            (ar, ai), (br, bi) = read(source, row), read(source, row + groups * stride)
            _put(target, row + group * stride, ar + br, ai + bi)
            write(target, row + (group + 1) * stride, ar - br, ai - bi, turn)


@inner
def _last_three(source: Tile, target: Tile, stride: int, sign: float) -> None:
    """An odd factor is left to the last stage, which needs no twiddles."""
    height = np.float32(sign * np.sqrt(0.75))
    for row in range(stride):
        ar, ai = read(source, row)
        (br, bi), (cr, ci) = read(source, row + stride), read(source, row + 2 * stride)
        middle_re, middle_im = ar - (br + cr) * 0.5, ai - (bi + ci) * 0.5
        side_re, side_im = (bi - ci) * height, (cr - br) * height
        _put(target, row, ar + br + cr, ai + bi + ci)
        _put(target, row + stride, middle_re + side_re, middle_im + side_im)
        _put(target, row + 2 * stride, middle_re - side_re, middle_im - side_im)


@inner
def _last_odd(
    source: Tile, target: Tile, twiddles: ComplexArray, stride: int, sign: float, radix: int
) -> None:
    for output in range(radix):
        for row in range(stride):
            (re, im), power = read(source, row), output
            for term in range(1, radix):
                (xr, xi), root = (
                    read(source, row + term * stride),
                    _root(twiddles, power * stride, sign),
                )
                re, im = re + xr * root.real - xi * root.imag, im + xr * root.imag + xi * root.real
                power += output - radix * (power + output >= radix)
            _put(target, row + output * stride, re, im)


@inner
def unit_phasors(phase: FloatArray, turns: FloatArray) -> None:
    """Write the cosine and sine of -phase into `turns`, (2, bins), to about five places."""
    one = np.float32(1)
    for index in range(len(phase)):
        cycles = phase[index] * np.float32(-0.5 / np.pi)
        half = (cycles - np.rint(cycles)) * np.float32(np.pi)
        square, sin, cos = half * half, one, one
        for order in (10, 8, 6, 4, 2):
            sin = one - sin * square * np.float32(1 / (order * (order + 1)))
            cos = one - cos * square * np.float32(1 / (order * (order - 1)))
        sin *= half
        turns[0, index], turns[1, index] = cos * cos - sin * sin, (sin + sin) * cos


@inner
def refocus(
    spectrum: Tile, turns: FloatArray, twiddles: ComplexArray, tile: Tile, spare: Tile
) -> tuple[Tile, Tile]:
    """The image of `spectrum` with each bin turned by `turns`, and the buffer left over."""
    for row in range(len(spectrum)):
        re, im = read(spectrum, row)
        write(tile, row, re, im, np.complex64(complex(turns[0, row], turns[1, row])))
    return transform(tile, spare, twiddles, -1.0)
