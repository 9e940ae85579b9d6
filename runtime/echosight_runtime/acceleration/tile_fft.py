"""Fourier transforms along the azimuth of a tile.

A search transforms the same few tiles hundreds of times, and a library call would cost more
than the transform.
"""

from typing import NamedTuple

import numpy as np

from echosight_runtime.acceleration.butterflies import early_pass, last_pass
from echosight_runtime.acceleration.compiled import inner, inner_no_alloc
from echosight_runtime.acceleration.tile import RUN, Tile, gather, power, read, write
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
    """An unscaled Stockham DFT of `tile`, in place. `roots` are a plan's forward or inverse.

    The length must be a `fast_length`. The last pass takes any factor of three or five, and
    leaves a power of two that passes of four and of eight can make up.
    """
    length = len(tile)
    last = 6 if length % 3 == 0 else 10 if length % 5 == 0 else 8
    last = last if length >= 4 * last else last // 2
    source, target, stride = tile, spare, 1
    while stride * last < length:
        radix = 4 if length in (4 * stride * last, 16 * stride * last) else 8
        early_pass(source, target, roots, radix, stride)
        source, target, stride = target, source, stride * radix
    last_pass(source, tile, roots, last, stride)
