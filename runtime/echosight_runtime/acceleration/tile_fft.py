"""Fourier transforms along the azimuth of a tile.

A search transforms the same few tiles hundreds of times, and a library call would cost more
than the transform.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc
from echosight_runtime.acceleration.tile import RUN, Tile, gather, power, read, times_i, write
from echosight_runtime.acceleration.vector import LANES, Vector, spread, zeros
from echosight_runtime.arrays import ComplexArray, FloatArray, IntArray


class Plan(NamedTuple):
    """The roots of unity and the buffers for transforms of one length."""

    forward: ComplexArray
    inverse: ComplexArray
    factors: ComplexArray
    """What `form_image` multiplies each bin by."""
    tile: Tile
    spare: Tile


@inner
def new_plan(length: int) -> Plan:
    roots, tiles = zeros((3, length), np.complex64), zeros((2, length, 2, LANES), np.float32)
    for index in range(length):
        roots[1, index] = root = phasor(np.float32(index / length))
        roots[0, index] = root.conjugate()
    return Plan(roots[0], roots[1], roots[2], tiles[0], tiles[1])


@inner_no_alloc
def fast_length(least: int) -> int:
    """The next length that `transform` takes: 4, 5 or 6 times a power of two."""
    unit = 4
    while 6 * unit < least:
        unit *= 2
    return unit * max(4, -(-least // unit))


@inner_no_alloc
def phasor(cycles: np.float32) -> np.complex64:
    """exp(2 pi i cycles) to about six places, in a form that vectorises."""
    half = (cycles - np.rint(cycles)) * np.float32(np.pi)
    square = half * half
    sin = cos = one = np.float32(1)
    for order in (10, 8, 6, 4, 2):
        sin = one - sin * square * np.float32(1 / (order * (order + 1)))
        cos = one - cos * square * np.float32(1 / (order * (order - 1)))
    sin *= half
    return np.complex64(complex(cos * cos - sin * sin, (sin + sin) * cos))


@inner_no_alloc
def set_factors(phase: FloatArray, factors: ComplexArray) -> None:
    """Write the factors that take `phase` out of a spectrum."""
    for index in range(len(phase)):
        factors[index] = phasor(phase[index] * np.float32(-0.5 / np.pi))


@inner_no_alloc
def fill_centred(
    tile: Tile, image: ComplexArray, lines: IntArray, left: int, phasors: ComplexArray
) -> None:
    """Fill a tile from image[lines, left:] * phasors[left:]."""
    for start in range(0, len(tile), RUN):
        row = min(start, len(tile) - RUN)
        gather(image, lines, left + row, tile, row)
    multiply_rows(tile, phasors[left:], tile)


@inner_no_alloc
def multiply_rows(source: Tile, factors: ComplexArray, target: Tile) -> None:
    for row in range(len(source)):
        write(target, row, read(source, row) * factors[row])


@inner_no_alloc
def line_energies(tile: Tile) -> Vector:
    sums = spread(0)
    for row in range(len(tile)):
        sums = sums + power(read(tile, row))
    return sums


@inner_no_alloc
def form_image(spectrum: Tile, plan: Plan) -> None:
    """Leave in `plan.tile` the inverse transform of `spectrum` times `plan.factors`."""
    multiply_rows(spectrum, plan.factors, plan.tile)
    transform(plan.tile, plan.spare, plan.inverse)


@inner_no_alloc
def transform(tile: Tile, spare: Tile, roots: ComplexArray) -> None:
    """An unscaled Stockham DFT of `tile`, in place. `roots` are a plan's forward or inverse."""
    source, target, groups = tile, spare, len(tile)
    while groups > 1:
        radix = 4 if groups % 4 == 0 else 2 if groups % 2 == 0 else groups
        stride, groups = len(tile) // groups, groups // radix
        if groups == 1:  # the last stage writes the rows that it reads, so it needs no second tile
            target = tile
        if radix == 4:
            _radix_four(source, target, roots, groups, stride)
        elif radix == 2:
            _radix_two(source, target, roots, groups, stride)
        elif radix == 3:
            _last_three(source, target, roots, stride)
        else:
            _last_five(source, target, roots, stride)
        source, target = target, source


@inner_no_alloc
def _radix_four(source: Tile, target: Tile, roots: ComplexArray, groups: int, stride: int) -> None:
    leap = groups * stride
    second, fourth = (leap, 3 * leap) if roots[1].imag < 0 else (3 * leap, leap)
    for group in range(groups):
        first = group * stride
        once, twice, thrice = roots[first], roots[2 * first], roots[3 * first]
        for row in range(first, first + stride):
            a, b = read(source, row), read(source, row + second)
            c, d = read(source, row + 2 * leap), read(source, row + fourth)
            out = row + 3 * first
            write(target, out, (a + c) + (b + d))
            write(target, out + stride, ((a - c) - times_i(b - d)) * once)
            write(target, out + 2 * stride, ((a + c) - (b + d)) * twice)
            write(target, out + 3 * stride, ((a - c) + times_i(b - d)) * thrice)


@inner_no_alloc
def _radix_two(source: Tile, target: Tile, roots: ComplexArray, groups: int, stride: int) -> None:
    for group in range(groups):
        first = group * stride
        once = roots[first]
        for row in range(first, first + stride):
            a, b = read(source, row), read(source, row + groups * stride)
            write(target, row + first, a + b)
            write(target, row + first + stride, (a - b) * once)


@inner_no_alloc
def _last_three(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    """An odd factor is left to the last stage, which needs no twiddles."""
    third = roots[stride]
    for row in range(stride):
        a, b, c = read(source, row), read(source, row + stride), read(source, row + 2 * stride)
        middle, side = a + (b + c) * third.real, times_i(b - c) * third.imag
        write(target, row, a + (b + c))
        write(target, row + stride, middle + side)
        write(target, row + 2 * stride, middle - side)


@inner_no_alloc
def _last_five(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    once, twice = roots[stride], roots[2 * stride]
    for row in range(stride):
        a, b, c = read(source, row), read(source, row + stride), read(source, row + 2 * stride)
        d, e = read(source, row + 3 * stride), read(source, row + 4 * stride)
        near = a + (b + e) * once.real + (c + d) * twice.real
        far = a + (b + e) * twice.real + (c + d) * once.real
        near_side = times_i((b - e) * once.imag + (c - d) * twice.imag)
        far_side = times_i((b - e) * twice.imag - (c - d) * once.imag)
        write(target, row, a + (b + e) + (c + d))
        write(target, row + stride, near + near_side)
        write(target, row + 2 * stride, far + far_side)
        write(target, row + 3 * stride, far - far_side)
        write(target, row + 4 * stride, near - near_side)
