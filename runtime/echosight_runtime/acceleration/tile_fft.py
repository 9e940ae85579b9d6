"""Fourier transforms along the azimuth of a tile.

A search transforms the same few tiles hundreds of times, and a library call would cost more
than the transform.
"""

from typing import Any, NamedTuple

import numpy as np

from echosight_runtime.acceleration.compiled import inner, inner_no_alloc, stage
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
        for fresh in range(row, row + RUN):  # at once, since a long tile outgrows the cache
            write(tile, fresh, read(tile, fresh) * phasors[left + fresh])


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
        radix = 4 if groups % 4 == 0 else 2 if groups == 2 else groups
        stride, groups = len(tile) // groups, groups // radix
        if groups == 1:  # the last stage writes the rows that it reads, so it needs no second tile
            target = tile
        if radix == 4:
            _radix_four(source, target, roots, groups, stride)
        elif radix == 2:
            _last_two(source, target, stride)
        elif radix == 3:
            _last_three(source, target, roots, stride)
        elif radix == 6:
            _last_six(source, target, roots, stride)
        elif radix == 5:
            _last_five(source, target, roots, stride)
        else:
            _last_ten(source, target, roots, stride)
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
def _last_two(source: Tile, target: Tile, stride: int) -> None:
    """Any factor but four is left to the last stage, which needs no twiddles."""
    for row in range(stride):
        a, b = read(source, row), read(source, row + stride)
        write(target, row, a + b)
        write(target, row + stride, a - b)


@inner_no_alloc
def _last_three(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    third = roots[stride]
    for row in range(stride):
        bins = _three(source, row, row + stride, row + 2 * stride, third)
        for index in range(3):
            write(target, row + index * stride, bins[index])


@inner_no_alloc
def _last_five(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    once, twice = roots[stride], roots[2 * stride]
    for row in range(stride):
        rows = row, row + stride, row + 2 * stride, row + 3 * stride, row + 4 * stride
        bins = _five(source, rows, once, twice)
        for index in range(5):
            write(target, row + index * stride, bins[index])


@inner_no_alloc
def _last_six(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    """Two and three share no factor, so they too join without twiddles (Good and Thomas)."""
    third = roots[2 * stride]
    for row in range(stride):
        even = _three(source, row, row + 2 * stride, row + 4 * stride, third)
        odd = _three(source, row + 3 * stride, row + 5 * stride, row + stride, third)
        for index in range(3):
            write(target, row + 4 * index % 6 * stride, even[index] + odd[index])
            write(target, row + (4 * index + 3) % 6 * stride, even[index] - odd[index])


@inner_no_alloc
def _last_ten(source: Tile, target: Tile, roots: ComplexArray, stride: int) -> None:
    once, twice = roots[2 * stride], roots[4 * stride]
    for row in range(stride):
        rows = row, row + 2 * stride, row + 4 * stride, row + 6 * stride, row + 8 * stride
        even = _five(source, rows, once, twice)
        rows = row + 5 * stride, row + 7 * stride, row + 9 * stride, row + stride, row + 3 * stride
        odd = _five(source, rows, once, twice)
        for index in range(5):
            write(target, row + 6 * index % 10 * stride, even[index] + odd[index])
            write(target, row + (6 * index + 5) % 10 * stride, even[index] - odd[index])


@stage
def _three(source: Tile, first: int, second: int, last: int, third: complex) -> tuple[Any, ...]:
    a, b, c = read(source, first), read(source, second), read(source, last)
    middle, side = a + (b + c) * third.real, times_i(b - c) * third.imag
    return a + (b + c), middle + side, middle - side


@stage
def _five(source: Tile, rows: tuple[int, ...], once: complex, twice: complex) -> tuple[Any, ...]:
    a, b, c = read(source, rows[0]), read(source, rows[1]), read(source, rows[2])
    d, e = read(source, rows[3]), read(source, rows[4])
    near = a + (b + e) * once.real + (c + d) * twice.real
    far = a + (b + e) * twice.real + (c + d) * once.real
    near_side = times_i((b - e) * once.imag + (c - d) * twice.imag)
    far_side = times_i((b - e) * twice.imag - (c - d) * once.imag)
    return a + (b + e) + (c + d), near + near_side, far + far_side, far - far_side, near - near_side
